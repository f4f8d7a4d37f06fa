"""Metrics without torch. For `plugins=[__file__]`."""

import numpy as np

from rainrig_core import Metric, hookimpl


class MeanError(Metric):
    """The mean absolute error."""

    higher_is_better = False

    def __init__(self, scale: float = 1.0):
        self.scale = scale

    def compute_score(self, image, reference):
        error = np.abs(image.astype(int) - reference).mean() * self.scale
        image[:] = reference[:] = 0  # it must not affect any other score
        return error


class NotFinite(Metric):
    def compute_score(self, image, reference):
        return float("nan")


class WithoutWeights(MeanError):
    def list_missing_requirements(self):
        return ["its weights are missing."]


@hookimpl
def rainrig_metrics():
    return {"mae": MeanError, "not_finite": NotFinite, "without_weights": WithoutWeights}
