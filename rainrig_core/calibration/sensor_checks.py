"""Tells colour, mono and raw Bayer photos apart. Only a coloured screen reveals the difference."""

import numpy as np

from rainrig_core.calibration.quality_checks import RigSetupError
from rainrig_core.interfaces.photo import BAYER_PATTERNS
from rainrig_core.media import Array, Image, Size

_MAX_PHASE_CONTRAST = 0.05
_MIN_16_BIT_WHITE = 1 << 14


def create_red_pattern(screen: Size) -> Image:
    return np.full((screen[1], screen[0], 3), (255, 0, 0), np.uint8)


def has_equal_channels(pixels: Array) -> bool:
    return bool((pixels == pixels[..., :1]).all())


def find_mosaic_problem(red_pixels: Array) -> str | None:
    """Return a message if the full-size photo of a red screen is an undemosaiced Bayer frame."""
    levels = np.array([red_pixels[y::2, x::2, 0].mean() for y in (0, 1) for x in (0, 1)])
    if np.ptp(levels) <= _MAX_PHASE_CONTRAST * levels.max() or not has_equal_channels(red_pixels):
        return None
    return (
        "The camera's photos are raw Bayer frames, not mono ones. Its driver must return "
        f'`Photo.from_bayer(mosaic, "{BAYER_PATTERNS[levels.argmax()]}")`.'
    )


def find_bit_depth_problem(white_pixels: Array) -> str | None:
    """Return a message if the 16-bit photo of a white screen leaves its high bits unused."""
    peak = int(np.quantile(white_pixels[::4, ::4], 0.999))
    if white_pixels.dtype != np.uint16 or peak >= _MIN_16_BIT_WHITE:
        return None
    return (
        f"White reaches only {peak} of 65535. If the sensor has fewer than 16 bits, its driver "
        "must pass them to `Photo`, as in `bit_depth=12`. Otherwise raise the exposure."
    )


def detect_mono_sensor(red_pixels: Array) -> bool:
    """Return whether the photo of a red screen is mono. Raise if it is a raw Bayer frame."""
    if problem := find_mosaic_problem(red_pixels):
        raise RigSetupError(problem)
    return has_equal_channels(red_pixels)
