"""The base class of `gmm` and `hierarchical`, with preprocessing and the elbow method."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from rainrig_core import Elbow, Image, Segmenter
from rainrig_plugins.segment.clustering.preprocessing import Step, extract_features

_CLUSTER_COUNTS = range(1, 11)


class ClusteringProblem(NamedTuple):
    """One image's features, with functions that take a cluster count."""

    points: np.ndarray
    """A small set of feature vectors that represents all pixels."""
    cluster_points: Callable[[int], np.ndarray]
    """Returns each point's cluster id."""
    cluster_pixels: Callable[[int], np.ndarray]
    """Returns each pixel's cluster id."""


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Steps = Annotated[
    tuple[Step, ...], BeforeValidator(_wrap_in_list, json_schema_input_type=Step | list[Step])
]


class Clustering(Segmenter):
    def __init__(
        self,
        *,
        clusters: Annotated[int, Field(ge=1, le=64)] | Literal["elbow"] = "elbow",
        preprocess: Steps = (),
    ) -> None:
        self._clusters, self._steps = clusters, preprocess

    @abstractmethod
    def create_problem(self, features: np.ndarray) -> ClusteringProblem: ...

    def segment(self, image: Image) -> Image:
        problem = self.create_problem(extract_features(image, self._steps))
        if len(problem.points) < 2:
            return np.zeros(image.shape[:2], np.uint8)
        cluster_count = _find_elbow(problem).chosen if self._clusters == "elbow" else self._clusters
        return problem.cluster_pixels(min(cluster_count, len(problem.points))).astype(np.uint8)

    def elbow(self, image: Image) -> Elbow | None:
        if self._clusters != "elbow" or image.size < 6:
            return None
        return _find_elbow(self.create_problem(extract_features(image, self._steps)))


def _find_elbow(problem: ClusteringProblem) -> Elbow:
    """Choose the count whose distortion is farthest below the chord of the curve."""
    counts = np.array(_CLUSTER_COUNTS[: len(problem.points)])
    distortions = np.array(
        [_compute_distortion(problem.points, problem.cluster_points(int(n))) for n in counts]
    )
    gaps = np.linspace(distortions[0], distortions[-1], len(counts)) - distortions
    curve = dict(zip(counts.tolist(), distortions.tolist(), strict=True))
    return Elbow(curve, int(counts[gaps.argmax()]))


def _compute_distortion(points: np.ndarray, ids: np.ndarray) -> float:
    groups = (points[ids == cluster_id] for cluster_id in np.unique(ids))
    return float(sum(len(group) * group.var(axis=0).sum() for group in groups) / len(points))
