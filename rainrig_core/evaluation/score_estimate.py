"""The scores of a set of images, with their intervals and paired differences."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rainrig_core.evaluation.results import Difference
from rainrig_core.media import Array
from rainrig_core.metrics.aggregation import Aggregation
from rainrig_core.metrics.bootstrap import Bootstrap


class ScoreEstimate[Value]:
    def __init__(
        self,
        aggregation: Aggregation[Value],
        values: Mapping[str, Value],
        scenes: Mapping[str, str],
    ) -> None:
        """Both mappings are by image name. An image that `scenes` lacks is its own scene."""
        self.aggregation, self.values, self._scenes = aggregation, values, scenes
        self._statistic = aggregation.create_statistic(list(values.values()))
        self._scores = self._statistic(np.ones((1, len(values))))[0]
        self._key_count = len(aggregation.keys)

    def select_images(self, names: Collection[str]) -> ScoreEstimate[Value]:
        if list(names) == list(self.values):
            return self
        values = {name: self.values[name] for name in names}
        return ScoreEstimate(self.aggregation, values, self._scenes)

    def get_scores(self, *, with_classes: bool = True) -> dict[str, Any]:
        values = [_to_optional_float(score) for score in self._scores]
        scores: dict[str, Any] = dict(zip(self.aggregation.keys, values, strict=False))
        if with_classes and (class_key := self.aggregation.class_key):
            class_values = values[self._key_count :]
            scores[class_key] = dict(zip(self.aggregation.classes, class_values, strict=True))
        return scores

    def compute_image_scores(self) -> dict[str, dict[str, Any]]:
        """Return the scores of each image alone, by name."""
        return {
            name: self.select_images([name]).get_scores(with_classes=False) for name in self.values
        }

    def compute_intervals(self) -> dict[str, Any]:
        """Return the result keys `intervals` and `resampled`."""
        bootstrap = self._bootstrap
        return {
            "intervals": {
                key: bootstrap.compute_interval(self._resampled_scores[:, column])
                for column, key in enumerate(self.aggregation.keys)
            },
            "resampled": {"unit": bootstrap.unit, "count": bootstrap.unit_count},
        }

    def compute_differences(
        self, baseline: ScoreEstimate[Value], *, by_class: bool = False
    ) -> dict[str, Difference]:
        """Subtract the scores of `baseline`, which must have the same images in the same order."""
        differences = self._scores - baseline._scores
        resampled = self._resampled_scores - baseline._resampled_scores
        names = self.aggregation.classes if by_class else self.aggregation.keys
        return {
            name: {
                "value": float(differences[column]),
                "interval": self._bootstrap.compute_interval(resampled[:, column]),
            }
            for column, name in enumerate(names, self._key_count if by_class else 0)
            if not np.isnan(differences[column])
        }

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap([self._scenes.get(name, name) for name in self.values])

    @cached_property
    def _resampled_scores(self) -> Array:
        return self._bootstrap.resample_statistic(self._statistic)


def _to_optional_float(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
