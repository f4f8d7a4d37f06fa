"""Phase-shifted sinusoidal fringes, which map each camera pixel to a screen position.

The decoding is invariant to blur, and to rotation or mirroring of the camera.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.media import Array, Image, Size

_PHASE_STEP_COUNTS = (4, 4, 5)  # coarse to fine; more steps cancel more tone-curve harmonics
PATTERN_COUNT = 2 * sum(_PHASE_STEP_COUNTS)


@dataclass(frozen=True)
class DecodedFringes:
    """Arrays with one entry for each sample of a photo."""

    screen_xy: Array
    consistent: Array
    """Whether each finer fringe agreed with the coarser one."""
    coarse_contrast: Array
    fine_contrast: Array


def scan_fringes(screen: Size, capture_pattern: Callable[[Image], Array]) -> DecodedFringes:
    """Decode both axes. `capture_pattern` returns the same samples of each pattern's photo."""
    (x, *x_metrics), (y, *y_metrics) = (
        _scan_axis(screen, axis, capture_pattern) for axis in (0, 1)
    )
    return DecodedFringes(np.stack([x, y], -1), *map(np.minimum, x_metrics, y_metrics, strict=True))


def _scan_axis(
    screen: Size, axis: int, capture_pattern: Callable[[Image], Array]
) -> tuple[Array, Array, Array, Array]:
    length = screen[axis]
    periods = np.geomspace(1.25 * length, max(16, max(screen) / 48), len(_PHASE_STEP_COUNTS))
    position: Array = np.full(1, length / 2, np.float32)
    consistent: Array = np.ones(1, bool)
    contrasts: list[Array] = []
    for period, step_count in zip(periods.tolist(), _PHASE_STEP_COUNTS, strict=True):
        shifts = [2 * math.pi * step / step_count for step in range(step_count)]
        photos = [
            capture_pattern(_create_fringe_pattern(screen, axis, period, shift)) for shift in shifts
        ]
        sine, cosine = (
            np.sum([photo * wave(shift) for photo, shift in zip(photos, shifts, strict=True)], 0)
            for wave in (math.sin, math.cos)
        )
        turns = np.arctan2(sine, cosine) / (2 * math.pi) - position / period
        correction = turns - np.round(turns)
        position = position + correction * period
        if contrasts:
            consistent = consistent & (np.abs(correction) < 0.3)
        contrasts.append(np.hypot(sine, cosine) * 2 / step_count)
    return position, consistent, contrasts[0], contrasts[-1]


def _create_fringe_pattern(screen: Size, axis: int, period: float, shift: float) -> Image:
    wave = 135 + 95 * np.cos(2 * math.pi * np.arange(screen[axis]) / period - shift)
    line = np.expand_dims(np.rint(wave).astype(np.uint8), axis)
    return np.asarray(cv2.merge([np.broadcast_to(line, screen[::-1]).copy()] * 3), np.uint8)
