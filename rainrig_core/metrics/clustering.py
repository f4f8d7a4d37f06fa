"""Internal and external validity measures of a pixel clustering."""

import math
from typing import NamedTuple, TypedDict, cast

import numpy as np

from rainrig_core.interfaces.labels import VOID
from rainrig_core.media import Array, Image, convert_to_rgb
from rainrig_core.metrics.aggregation import create_mean_aggregation
from rainrig_core.metrics.segmentation import confusion

SAMPLE_PIXEL_COUNT = 2000
"""The size of the seeded pixel sample for pairwise measures."""


class Measure(NamedTuple):
    title: str
    higher_is_better: bool
    is_sampled: bool = False


MEASURES = {
    "davies_bouldin": Measure("Davies-Bouldin", False),
    "silhouette": Measure("Silhouette", True, is_sampled=True),
    "beta_cv": Measure("Beta-CV", False, is_sampled=True),
    "jaccard": Measure("Jaccard", True),
    "rand": Measure("Rand", True),
    "fowlkes_mallows": Measure("Fowlkes-Mallows", True),
    "homogeneity": Measure("Homogeneity", True),
    "nmi": Measure("NMI", True),
}
MEASURE_AGGREGATION = create_mean_aggregation(list(MEASURES))


class InternalMeasures(TypedDict, total=False):
    """The result of `internal_measures`. A measure is None where it is undefined."""

    davies_bouldin: float | None
    silhouette: float | None
    beta_cv: float | None


class ExternalMeasures(TypedDict, total=False):
    """The result of `external_measures`. All are None if the ground truth is entirely void."""

    jaccard: float | None
    rand: float | None
    fowlkes_mallows: float | None
    homogeneity: float | None
    nmi: float | None


def internal_measures(image: Image, ids: Image) -> InternalMeasures:
    """Score a clustering of pixels by their RGB distances, without ground truth.

    Args:
        image: The clustered image, as an array, a PIL image or a torch tensor.
        ids: The cluster id of each pixel, with shape (height, width).

    Returns:
        The Davies-Bouldin index, and the silhouette and Beta-CV of a seeded sample of 2,000 pixels.

    Raises:
        ValueError: `image` and `ids` differ in size.
        PictureError: The layout or value range of `image` is ambiguous.
    """
    from scipy.spatial.distance import pdist, squareform
    from sklearn.metrics import silhouette_score

    image, ids = convert_to_rgb(image), np.asarray(ids)
    _require_equal_size(image, ids)
    colours, clusters = image.reshape(-1, 3), ids.ravel()
    sample_indices = np.random.default_rng(0).choice(
        ids.size, min(ids.size, SAMPLE_PIXEL_COUNT), replace=False
    )
    distances, sampled_ids = squareform(pdist(colours[sample_indices])), clusters[sample_indices]
    is_same_cluster = sampled_ids[:, None] == sampled_ids
    intra_count = is_same_cluster.sum() - len(sampled_ids)
    intra_distance = distances.sum(where=is_same_cluster)
    inter_count, inter_distance = (~is_same_cluster).sum(), distances.sum() - intra_distance
    is_defined = intra_count and inter_count
    return {
        "davies_bouldin": _compute_davies_bouldin(colours, clusters),
        "silhouette": float(silhouette_score(distances, sampled_ids, metric="precomputed"))
        if is_defined
        else None,
        "beta_cv": float(intra_distance / intra_count / (inter_distance / inter_count))
        if is_defined and inter_distance
        else None,
    }


def external_measures(truth: Image, ids: Image) -> ExternalMeasures:
    """Score a clustering of pixels against the ground truth, excluding void pixels.

    Args:
        truth: The true class id of each pixel.
        ids: The cluster id of each pixel.

    Returns:
        The Jaccard, Rand and Fowlkes-Mallows indices, the homogeneity and the normalized mutual
        information.

    Raises:
        ValueError: `truth` and `ids` differ in shape.
        PictureError: A mask contains non-integer values.
    """
    from scipy.stats import entropy
    from sklearn.metrics import mutual_info_score

    table = confusion(truth, ids, VOID)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if not table.size:
        return ExternalMeasures(
            jaccard=None, rand=None, fowlkes_mallows=None, homogeneity=None, nmi=None
        )
    class_sizes, cluster_sizes = table.sum(axis=1), table.sum(axis=0)
    same_both, same_class, same_cluster, pair_count = map(
        _count_pairs, (table, class_sizes, cluster_sizes, class_sizes.sum())
    )
    same_either = same_class + same_cluster - same_both
    mutual_information = mutual_info_score(None, None, contingency=table)
    class_entropy, cluster_entropy = entropy(class_sizes), entropy(cluster_sizes)
    return {
        "jaccard": same_both / same_either if same_either else 1.0,
        "rand": (pair_count - same_either + same_both) / pair_count if pair_count else 1.0,
        "fowlkes_mallows": same_both / math.sqrt(same_class * same_cluster) if same_both else 0.0,
        "homogeneity": float(mutual_information / class_entropy) if class_entropy else 1.0,
        "nmi": float(2 * mutual_information / (class_entropy + cluster_entropy))
        if table.size > 1
        else 1.0,
    }


def compute_all_measures(image: Image, ids: Image, truth: Image | None) -> dict[str, float | None]:
    measures = dict(internal_measures(image, ids))
    if truth is not None:
        measures.update(external_measures(truth, ids))
    return cast("dict[str, float | None]", measures)


def _count_pairs(counts: Array) -> int:
    return int(np.sum(counts * (counts - 1) // 2))


def _compute_davies_bouldin(colours: Array, clusters: Array) -> float | None:
    sizes = np.bincount(clusters)
    used_ids = np.flatnonzero(sizes)
    if len(used_ids) < 2:
        return None
    sums = np.column_stack([np.bincount(clusters, channel) for channel in colours.T])
    centres = sums / np.maximum(sizes, 1)[:, None]
    offsets = colours - centres.astype(np.float32).take(clusters, axis=0)
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    spreads = np.bincount(clusters, distances)[used_ids] / sizes[used_ids]
    centre_distances = np.linalg.norm(centres[used_ids, None] - centres[used_ids], axis=-1)
    centre_distances[centre_distances == 0] = np.inf
    return float(((spreads[:, None] + spreads) / centre_distances).max(axis=1).mean())


def _require_equal_size(image: Image, ids: Image) -> None:
    if image.shape != (*ids.shape, 3):
        raise ValueError(
            f"Expected an image and ids of one size, not {image.shape} and {ids.shape}."
        )
