"""How per-image values combine into the scores of a set of images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rainrig_core.media import Array
from rainrig_core.metrics.bootstrap import Statistic


@dataclass(frozen=True)
class Aggregation[Value]:
    """The statistic has one column for each of `keys`, and then one for each of `classes`."""

    create_statistic: Callable[[Sequence[Value]], Statistic]
    keys: Sequence[str]
    class_key: str | None = None
    """The key under which results hold the scores by class."""
    classes: Sequence[str] = ()


def create_mean_aggregation(keys: Sequence[str]) -> Aggregation[Mapping[str, Any]]:
    """Average each of `keys` over the images for which it is present and not None."""

    def create_statistic(images: Sequence[Mapping[str, Any]]) -> Statistic:
        values = np.array([[image.get(key) for key in keys] for image in images], np.float64)
        is_defined, terms = 1.0 - np.isnan(values), np.nan_to_num(values)
        return lambda weights: divide_or_nan(weights @ terms, weights @ is_defined)

    return Aggregation(create_statistic, keys)


def average_classes(class_scores: Array) -> Array:
    """Return the mean along the last axis, without the classes whose score is NaN."""
    return divide_or_nan(np.nansum(class_scores, -1), (~np.isnan(class_scores)).sum(-1))


def divide_or_nan(numerators: Array, denominators: Array) -> Array:
    return numerators / np.where(denominators > 0, denominators, np.nan)
