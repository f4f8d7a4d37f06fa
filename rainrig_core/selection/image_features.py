"""Image features for selection: day or dusk classification, and scene grouping."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from rainrig_core.errors import PictureError
from rainrig_core.interfaces.datasets import Sample
from rainrig_core.media import Array, Image, read_image, resize_image

LightMethod = Literal["sky", "mean", "kmeans"]

_MIN_SIDE_PX = 128
_THUMBNAIL_SIZE = (16, 10)
_BIN_COUNT = 16
_SEARCH_AXIS_COUNT = 10
_NEIGHBOUR_COUNT = 12
_MIN_CONTRAST = 4.0  # the minimum standard deviation, in grey levels, used for normalization


class ImageFeatures(NamedTuple):
    sky_brightness: float
    """The mean of HSV's V over the top quarter of the middle third."""
    mean_brightness: float
    levels: list[float]
    """The cumulative histogram of V in 16 bins, as fractions of the pixel count."""
    thumbnail: str
    """The grey levels of a 16x10 thumbnail, in hexadecimal."""

    @classmethod
    def from_sample(cls, sample: Sample) -> ImageFeatures:
        thumbnail = read_thumbnail(sample)
        value = np.maximum.reduce(cv2.split(thumbnail))
        height, width = value.shape
        sky = value[: -(-height // 4), width // 3 : width - width // 3]
        counts = np.bincount(value.ravel() // (256 // _BIN_COUNT), minlength=_BIN_COUNT)
        grey = resize_image(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), _THUMBNAIL_SIZE)
        levels = (counts.cumsum() / value.size).round(3).tolist()
        return cls(float(sky.mean()), float(value.mean()), levels, grey.tobytes().hex())


def read_thumbnail(sample: Sample) -> Image:
    """Return the sample's image, downscaled to a shorter side of about 128 to 256 pixels."""
    uses_default_loader = type(sample).image is Sample.image
    image = (
        read_image(sample.files["image"], _MIN_SIDE_PX) if uses_default_loader else sample.image()
    )
    if getattr(image, "dtype", None) != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise PictureError(f"{sample.id}: a dataset's images must be uint8 RGB arrays.")
    step = max(1, min(image.shape[:2]) // _MIN_SIDE_PX)
    return np.ascontiguousarray(image[::step, ::step])


def classify_daytime(
    features: Sequence[ImageFeatures],
    method: LightMethod,
    threshold: float | Literal["dataset_mean"] | None,
) -> tuple[list[bool], float | None]:
    """Return whether each image was taken by day, and the threshold. K-means has none."""
    brightness = np.array(
        [
            image_features.sky_brightness if method == "sky" else image_features.mean_brightness
            for image_features in features
        ]
    )
    if method != "kmeans":
        assert threshold is not None
        level = float(brightness.mean()) if threshold == "dataset_mean" else threshold
        return (brightness >= level - 1e-9).tolist(), level
    from sklearn.cluster import KMeans

    levels = np.array([image_features.levels for image_features in features])
    if len(np.unique(levels, axis=0)) < 2:
        return [True] * len(features), None
    groups = KMeans(2, n_init=4, random_state=0).fit_predict(levels)
    day_group = np.argmax([brightness[groups == group].mean() for group in (0, 1)])
    return (groups == day_group).tolist(), None


def group_scenes(
    features: Sequence[ImageFeatures], scenes: Sequence[str], distance: float
) -> list[str]:
    """Return the scene of each image, merging scenes that have images within `distance`.

    The distance is one minus the correlation of the thumbnails. A merged scene takes the first of
    its names.
    """
    names, scene_indices = np.unique(scenes, return_inverse=True)
    sources, targets = (scene_indices[indices] for indices in _find_close_pairs(features, distance))
    groups = label_components(len(names), sources, targets)
    first_indices = np.unique(groups, return_index=True)[1]
    return [str(name) for name in names[first_indices[groups[scene_indices]]]]


def stack_thumbnails(features: Sequence[ImageFeatures]) -> Array:
    """Return float32 grey levels with shape (image count, height, width)."""
    levels = np.frombuffer(
        bytes.fromhex("".join(image_features.thumbnail for image_features in features)), np.uint8
    )
    return levels.reshape(-1, *_THUMBNAIL_SIZE[::-1]).astype(np.float32)


def label_components(node_count: int, sources: Array, targets: Array) -> Array:
    """Return the connected component of each node, for edges from `sources` to `targets`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1])


def find_neighbours(points: Array, radius: float, tolerance: float = 0.5) -> Array:
    """Return a row of candidate indices for each point: its nearest along the principal axes.

    The search is approximate: a candidate may be `1 + tolerance` times as far as the nearest. Of
    equal points, only the first is a candidate.
    """
    from scipy.spatial import KDTree

    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_SEARCH_AXIS_COUNT:]
    projected = centred @ axes
    # A tree can't split equal points, so searching among them would take quadratic time.
    distinct_indices = np.sort(np.unique(projected, axis=0, return_index=True)[1])
    _, indices = KDTree(projected[distinct_indices]).query(
        projected, _NEIGHBOUR_COUNT, eps=tolerance, distance_upper_bound=radius + 1e-6
    )
    return np.asarray(distinct_indices.take(indices, mode="clip"))


def _find_close_pairs(features: Sequence[ImageFeatures], distance: float) -> tuple[Array, Array]:
    """Return the index pairs within `distance`, among nearest neighbours and consecutive images."""
    points = stack_thumbnails(features).reshape(len(features), -1)
    points -= points.mean(axis=1, keepdims=True)
    points /= np.maximum(points.std(axis=1, keepdims=True), _MIN_CONTRAST) * np.sqrt(
        2 * points.shape[1]
    )
    points, first_indices, unique_indices = np.unique(
        points, axis=0, return_index=True, return_inverse=True
    )
    neighbours = find_neighbours(points, np.sqrt(distance))
    all_indices = np.arange(len(features))
    pairs = [(all_indices, first_indices[unique_indices])]
    candidates = [(np.arange(len(points)), column) for column in neighbours.T]
    for sources, targets in [*candidates, (unique_indices[:-1], unique_indices[1:])]:
        is_close = np.square(points[sources] - points[targets]).sum(axis=1) <= distance
        pairs.append((first_indices[sources[is_close]], first_indices[targets[is_close]]))
    sources, targets = np.concatenate(pairs, axis=1)
    return sources, targets
