"""A wiper that sweeps an arc of the pane at a fixed period. Units are mm and seconds."""

import math
from dataclasses import dataclass

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain.water import Pane

_SWEEP_S = 1.0  # out and back
_PIVOT_DEPTH = 1.15  # in pane heights from the top edge
_ARC_RADII = (0.2, 0.8)  # as fractions of the distance from the pivot to a top corner
_FILM_COVERAGE, _FILM_LIFETIME_S = 0.12, 0.2
_FILM_GRID_SIDE = 192
_STREAK_COUNT = 48


@dataclass(frozen=True)
class Wiper:
    pane: Pane
    period_s: float
    phase: float
    """The fraction of the period by which time 0 follows the end of a sweep."""

    @property
    def first_sweep_s(self) -> float:
        """The start time, which is negative, of the last sweep that is complete at time 0."""
        return -self._sweep_s - self.phase * self.period_s

    def compute_age(self, x: Array, y: Array, time_s: float) -> Array:
        """Return the time since the blade passed each point. It is infinite outside the arc."""
        radius, angle = self._convert_to_polar(x, y)
        # A crank drives the arm, so its angle is a cosine of time.
        outward_s = self._sweep_s / (2 * math.pi) * np.arccos(np.clip(-angle, -1, 1))
        elapsed_s = time_s - self.first_sweep_s
        age_s = np.minimum(
            (elapsed_s - outward_s) % self.period_s,
            (elapsed_s + outward_s - self._sweep_s) % self.period_s,
        )
        return np.where((radius >= _ARC_RADII[0]) & (radius <= _ARC_RADII[1]), age_s, np.inf)

    def compute_age_grid(self, extent_mm: tuple[float, float], time_s: float) -> Array:
        """Return `compute_age` on a grid over the central (width, height) of the pane."""
        return self.compute_age(*self._create_grid(extent_mm), time_s)

    def compute_film(self, extent_mm: tuple[float, float], time_s: float) -> Array:
        """Return the coverage, on that grid, of the streaked film that dries behind the blade."""
        x, y = self._create_grid(extent_mm)
        thickness = np.random.default_rng(0).uniform(0.3, 1, _STREAK_COUNT)  # the blade's wear
        radius = self._convert_to_polar(x, y)[0]
        streaks = np.interp(radius, np.linspace(*_ARC_RADII, _STREAK_COUNT), thickness)
        remainder = np.exp(-self.compute_age(x, y, time_s) / _FILM_LIFETIME_S)
        return np.asarray(_FILM_COVERAGE * streaks * remainder, np.float32)

    @property
    def _sweep_s(self) -> float:
        return min(_SWEEP_S, self.period_s)

    def _convert_to_polar(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the radius, 1 at the top corners, and the angle, from -1 (left) to 1 (right)."""
        pivot_x, pivot_y = self.pane.width_mm / 2, _PIVOT_DEPTH * self.pane.height_mm
        dx, dy = x - pivot_x, pivot_y - y
        return np.hypot(dx, dy) / math.hypot(pivot_x, pivot_y), np.arctan2(dx, dy) / (math.pi / 2)

    def _create_grid(self, extent_mm: tuple[float, float]) -> tuple[Array, Array]:
        x, y = (
            pane_mm / 2
            + side_mm * np.linspace(-0.5, 0.5, 2 + int(_FILM_GRID_SIDE * side_mm / max(extent_mm)))
            for side_mm, pane_mm in zip(
                extent_mm, (self.pane.width_mm, self.pane.height_mm), strict=True
            )
        )
        return x[None, :], y[:, None]
