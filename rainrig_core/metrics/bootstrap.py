"""Seeded 95% bootstrap intervals, over images or over scenes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from rainrig_core.media import Array

type Statistic = Callable[[Array], Array]
"""Maps weights of shape (resample, image) to scores of shape (resample, score); NaN if undefined.
A weight is the number of times that the image is drawn."""

RESAMPLE_COUNT = 1000
MIN_UNIT_COUNT = 5
"""With fewer units, even their full range covers the true mean much less than 95% of the time."""
_BLOCK_COUNT = 10
_MAX_BATCH_WEIGHT_COUNT = 1 << 20
# A score that rests on k units is undefined in about exp(-k) of the resamples.
_MAX_UNDEFINED_FRACTION = 0.012


class Bootstrap:
    """Equal `scenes` give equal resamples, so the difference of two statistics is paired."""

    def __init__(self, scenes: Sequence[str]) -> None:
        """`scenes` has the scene of each image, with a scene's images in temporal order."""
        self.unit, unit_names = _assign_units(scenes)
        indices = {name: index for index, name in enumerate(dict.fromkeys(unit_names))}
        self.unit_count = len(indices)
        self._unit_indices = np.array([indices[name] for name in unit_names])

    def resample_statistic(self, statistic: Statistic) -> Array:
        """Return the scores of each resample. Only one batch of weights is in memory at a time."""
        rng, unit_count = np.random.default_rng(0), self.unit_count
        batch_size = max(1, _MAX_BATCH_WEIGHT_COUNT // len(self._unit_indices))
        batches = []
        for start in range(0, RESAMPLE_COUNT, batch_size):
            draws = rng.integers(
                unit_count, size=(min(batch_size, RESAMPLE_COUNT - start), unit_count)
            )
            draws += np.arange(len(draws))[:, None] * unit_count
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
            batches.append(statistic(counts.astype(np.float64).take(self._unit_indices, axis=1)))
        return np.concatenate(batches)

    def compute_interval(self, resampled_scores: Array) -> list[float] | None:
        """Return the bounds for one score, or None if it rests on too few units."""
        is_undefined = np.isnan(resampled_scores)
        if self.unit_count < MIN_UNIT_COUNT or is_undefined.mean() > _MAX_UNDEFINED_FRACTION:
            return None
        tail = _compute_tail_probability(self.unit_count)
        bounds = np.quantile(resampled_scores[~is_undefined], [tail, 1 - tail])
        return [float(bound) for bound in bounds]


def _assign_units(scenes: Sequence[str]) -> tuple[str, Sequence[object]]:
    """Return the kind of unit that is drawn, and the unit of each image."""
    scene_count = len(set(scenes))
    if scene_count == len(scenes):
        return "images", scenes
    if scene_count >= MIN_UNIT_COUNT:
        return "scenes", scenes
    # Too few scenes to draw from. Blocks of consecutive frames still keep neighbours together.
    block_size, frame_counts = math.ceil(len(scenes) / _BLOCK_COUNT), Counter[str]()
    blocks = []
    for scene in scenes:
        blocks.append((scene, frame_counts[scene] // block_size))
        frame_counts[scene] += 1
    return "blocks", blocks


def _compute_tail_probability(unit_count: int) -> float:
    """Return 0.025, reduced so that few units still give 95% coverage (expanded percentiles)."""
    z, freedom = NormalDist().inv_cdf(0.975), unit_count - 1
    # The series for Student's t quantile, since importing SciPy takes longer than a small job.
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-t * math.sqrt(unit_count / freedom))
