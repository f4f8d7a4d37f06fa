"""The drops on a pane as a function of time: they land, merge, run off and are wiped away."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain import water
from rainrig_core.rain.wiper import Wiper

MAX_DROP_COUNT = 12_000
_STEP_S = 1 / 30
_REFILL_S = 3.0
_MAX_SIMULATED_GAP_S = 10.0  # the water is in equilibrium by then


class DropPopulation(NamedTuple):
    """Drops that merge only with each other, and the rain that replenishes them."""

    drops: Array
    shower: water.Shower
    area_fraction: float
    """The fraction of the pane that new drops cover in `_REFILL_S`."""


class WaterEvolution:
    """A simulation in fixed time steps, so that the frame rate has no effect on the water."""

    def __init__(
        self,
        populations: Sequence[DropPopulation],
        pane: water.Pane,
        wiper: Wiper | None,
        seed: int,
    ) -> None:
        self._populations, self._pane, self._wiper, self._seed = populations, pane, wiper, seed
        self._drops = [population.drops for population in populations]
        self._start_s = wiper.first_sweep_s if wiper else 0.0
        self._max_gap_s = _MAX_SIMULATED_GAP_S + (2 * wiper.period_s if wiper else 0)
        self._step_index = 0

    def advance_drops(self, time_s: float) -> Array:
        """Return the drops at `time_s`, which starts at 0 and must not decrease between calls."""
        step_count, remainder_s = divmod(time_s - self._start_s, _STEP_S)
        first_index = max(self._step_index, int(step_count - self._max_gap_s / _STEP_S))
        for step_index in range(first_index, int(step_count)):
            self._drops = self._simulate_step(step_index, _STEP_S)
        self._step_index = int(step_count)
        drops = self._simulate_step(self._step_index, remainder_s) if remainder_s else self._drops
        return np.concatenate([water.create_no_drops(), *reversed(drops)])

    @cached_property
    def _target_areas(self) -> list[float]:
        return [_compute_area(population.drops) for population in self._populations]

    def _simulate_step(self, step_index: int, duration_s: float) -> list[Array]:
        """Return each population's drops `duration_s` into the step. The state is not modified."""
        results, end_s = [], self._start_s + step_index * _STEP_S + duration_s
        for index, (_, shower, area_fraction) in enumerate(self._populations):
            drops, rng = self._drops[index], np.random.default_rng([self._seed, index, step_index])
            if _compute_area(drops) <= self._target_areas[index]:
                added = deposit_area(shower, self._pane, area_fraction * _STEP_S / _REFILL_S, rng)
                drops = np.concatenate([drops, added])
            drops = water.advance_drops(drops, self._pane, duration_s, rng)
            if self._wiper:
                age_s = self._wiper.compute_age(drops[:, water.X], drops[:, water.Y], end_s)
                drops = drops[age_s > 2 * _STEP_S]  # a sliding drop can't jump the blade
            results.append(drops)
        return results


def deposit_area(
    shower: water.Shower, pane: water.Pane, area_fraction: float, rng: np.random.Generator
) -> Array:
    """Return new drops whose footprints add up to about `area_fraction` of the pane."""
    mean_area_mm2 = math.pi * shower.radius_mm**2 * math.exp(2 * shower.radius_sigma**2)
    max_density = MAX_DROP_COUNT / (pane.width_mm * pane.height_mm)
    seconds = 100 * min(area_fraction / mean_area_mm2, max_density) / shower.drops_per_cm2_s
    return water.deposit_drops(shower, pane, seconds, rng)


def _compute_area(drops: Array) -> float:
    return math.pi * float(np.sum(water.compute_radii(drops) ** 2))
