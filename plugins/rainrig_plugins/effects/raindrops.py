"""Sampling the falling drops that a camera resolves, and their paths during an exposure."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rainrig_core import InputError, Intrinsics

type Values = NDArray[np.float64]

_DROPS_PER_M3_MM = 8000  # Marshall and Palmer's N0
_MAX_DIAMETER_MM = 6  # larger drops break up
_MIN_DEPTH_M = 0.3  # the glass and the vehicle shelter the space before the lens
_MAX_DROP_COUNT = 2_000_000


class Drops(NamedTuple):
    """One column for each drop. Coordinates are in the camera's frame: right, down, forward."""

    diameter_m: Values
    position_m: Values
    """At the middle of the exposure."""


def sample_drops(
    rate_mm_h: float,
    size: tuple[int, int],
    margin_px: float,
    intrinsics: Intrinsics,
    rng: np.random.Generator,
) -> Drops:
    """Sample the drops that are at least one pixel wide, from N(D) = N0 exp(-slope D).

    A drop of diameter D is that wide up to the depth fx D. The frustum's volume up to there grows
    as D^3, so the diameters of the resolved drops have a gamma distribution of shape 4.
    Drops are sampled `margin_px` beyond each side of the image, since their streaks may enter it.
    """
    fx, fy, cx, cy = intrinsics
    slope_per_mm = 4.1 * rate_mm_h**-0.21
    area_px = (size[0] + 2 * margin_px) * (size[1] + 2 * margin_px)
    volume_m3_per_mm3 = area_px / (fx * fy) * (fx / 1000) ** 3 / 3
    expected_count = _DROPS_PER_M3_MM * volume_m3_per_mm3 * 6 / slope_per_mm**4
    if expected_count > _MAX_DROP_COUNT:
        raise InputError(
            f"falling_rain: {expected_count:.3g} drops are in view with fx={fx:g} px, and the "
            f"limit is {_MAX_DROP_COUNT:,}. Check the intrinsics, or lower rate_mm_h."
        )
    count = rng.poisson(expected_count)
    diameter_m = rng.gamma(4, 1 / slope_per_mm, count) / 1000
    z = fx * diameter_m * np.cbrt(rng.random(count))
    x, y = (rng.uniform(-margin_px, side + margin_px, count) for side in size)
    is_kept = (diameter_m <= _MAX_DIAMETER_MM / 1000) & (z >= _MIN_DEPTH_M)
    position_m = np.stack([(x - cx) * z / fx, (y - cy) * z / fy, z])
    return Drops(diameter_m[is_kept], position_m[:, is_kept])


def compute_terminal_velocity(diameter_m: Values) -> Values:
    """Return the speed of fall in m/s, by the fit of Atlas, Srivastava and Sekhon."""
    return np.maximum(9.65 - 10.3 * np.exp(-600 * diameter_m), 0)


def project_paths(drops: Drops, path_m: Values, intrinsics: Intrinsics) -> tuple[Values, Values]:
    """Return the column, row and depth at the start and the end of each drop's `path_m`."""
    fx, fy, cx, cy = intrinsics
    # A path is cut where it would come nearer than half the sheltered depth.
    max_fraction = (drops.position_m[2] - _MIN_DEPTH_M / 2) / np.maximum(abs(path_m[2]), 1e-9)

    def project_point(sign: int) -> Values:
        is_nearer = sign * path_m[2] < 0
        fraction = np.where(is_nearer, np.minimum(max_fraction, 0.5), 0.5)
        x, y, z = drops.position_m + sign * fraction * path_m
        return np.stack([cx + fx * x / z, cy + fy * y / z, z])

    return project_point(-1), project_point(1)
