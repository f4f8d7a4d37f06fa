"""Which of a dataset's classes a detector is scored on."""

from collections.abc import Mapping

from rainrig_core.interfaces.datasets import Dataset
from rainrig_core.metrics.detection import BoxMatcher
from rainrig_core.models.prediction_cache import PredictionCache


def create_box_matcher(
    detector: PredictionCache, dataset: Dataset, renames: Mapping[str, str] | None = None
) -> BoxMatcher | None:
    """Return None if `dataset` has no boxes."""
    if not dataset.box_classes:
        return None
    return BoxMatcher(detector.model.class_names, dataset.box_classes, renames)
