"""The `gmm` segmenter."""

import warnings
from typing import Any

import numpy as np

from rainrig_plugins.segment.clustering.base import Clustering, ClusteringProblem

_MAX_SAMPLE_COUNT = 10_000
_INITIALIZATION_COUNT = 3
_CHUNK_PIXEL_COUNT = 65_536  # so that intermediate arrays fit in the CPU's cache


class Gmm(Clustering):
    """Clusters an image's pixels with a Gaussian mixture, fitted on a sample of them."""

    def create_problem(self, features: np.ndarray) -> ClusteringProblem:
        points, pixels = sample_pixels(features), features.reshape(-1, features.shape[2])

        def cluster_pixels(cluster_count: int) -> np.ndarray:
            mixture = fit_mixture(points, cluster_count)
            chunks = np.array_split(pixels, -(-len(pixels) // _CHUNK_PIXEL_COUNT))
            ids = [mixture.predict(chunk.astype(np.float64)).astype(np.uint8) for chunk in chunks]
            return np.concatenate(ids).reshape(features.shape[:2])

        return ClusteringProblem(
            points,
            lambda cluster_count: fit_mixture(points, cluster_count, 1).predict(points),
            cluster_pixels,
        )


def sample_pixels(features: np.ndarray) -> np.ndarray:
    pixels = features.reshape(-1, features.shape[2])
    indexes = np.random.default_rng(0).choice(
        len(pixels), min(len(pixels), _MAX_SAMPLE_COUNT), replace=False
    )
    return pixels[indexes].astype(np.float64)


def fit_mixture(
    points: np.ndarray, cluster_count: int, initialization_count: int = _INITIALIZATION_COUNT
) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # A uniform image has fewer colours than clusters, which leaves some of them empty.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianMixture(cluster_count, n_init=initialization_count, random_state=0).fit(
            points
        )
