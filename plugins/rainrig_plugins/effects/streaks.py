"""Rasterizing the motion blur of falling drops, with a depth test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rainrig_core import Image
from rainrig_plugins.effects.radiance import (
    LEVEL_BY_RADIANCE_INDEX,
    MAX_RADIANCE_INDEX,
    RADIANCE_BY_LEVEL,
    compile_kernel,
)
from rainrig_plugins.effects.raindrops import Values

_BAND_HEIGHT_PX = 64
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_MIN_BRIGHTNESS, _BRIGHTNESS_SLOPE = np.float32(0.3), np.float32(2.8)  # their wave's mean is 1


class Streaks(NamedTuple):
    """The last axis of each array is the drop."""

    starts: Values
    """The column, row and depth at the start of the exposure."""
    ends: Values
    areas_px: Values
    """The area of the drop's sharp image."""
    widths_px: Values
    phases: Values
    """The first and last phase of the drop's oscillation, in cycles."""
    radiances: Values
    """Red, green and blue."""


def draw_streaks(image: Image, depth_m: NDArray[np.float32], streaks: Streaks) -> None:
    """Blend the streaks into `image`, in place and in linear light.

    A drop covers a pixel for only part of the exposure, so a streak's opacities sum to its area.
    """
    (x0, y0, z0), (x1, y1, z1) = streaks.starts, streaks.ends
    # `u` is the axis along which a streak is longer, and `v` is the other.
    is_steep = abs(y1 - y0) >= abs(x1 - x0)
    u0, u1, v0, v1 = np.where(is_steep, (y0, y1, x0, x1), (x0, x1, y0, y1))
    extent = np.copysign(np.maximum(abs(u1 - u0), 0.01), u1 - u0)
    slope, half_width = (v1 - v0) / extent, streaks.widths_px / 2
    # The cross-section is a triangle with the variance of a disc of the streak's width.
    radius = np.maximum(1.22 * half_width * np.sqrt(1 + slope**2), 1)
    peak = streaks.areas_px / (abs(extent) * 2 * half_width * radius)
    geometry = (is_steep, u0, extent, v0, slope, half_width, radius)
    rows = np.stack([*geometry, peak, 1 / z0, 1 / z1, *streaks.phases, *streaks.radiances], 1)
    # Drawing band by band, from left to right, keeps the pixels in the processor's cache.
    order = np.argsort(y0 // _BAND_HEIGHT_PX * 2 * image.shape[1] + x0)
    _rasterize_streaks(image, depth_m, depth_m.min(axis=1), rows.astype(np.float32)[order])


@compile_kernel
def _rasterize_streaks(
    image: Image,
    depth_m: NDArray[np.float32],
    row_min_depths_m: NDArray[np.float32],
    rows: NDArray[np.float32],
) -> None:
    height, width = depth_m.shape
    levels, depths_m = image.reshape(-1), depth_m.reshape(-1)

    def blend_level(index: int, radiance: np.float32, alpha: np.float32) -> None:
        value = RADIANCE_BY_LEVEL[levels[np.uint64(index)]]
        value = min(value + alpha * (radiance - value), _ONE)
        levels[np.uint64(index)] = LEVEL_BY_RADIANCE_INDEX[np.uint16(value * MAX_RADIANCE_INDEX)]

    for row in rows:
        is_steep, u0, extent, v0, slope, half_width, radius = row[:7]
        peak, inverse_z0, inverse_z1, phase0, phase1, red, green, blue = row[7:]
        u_size, v_size = (height, width) if is_steep else (width, height)
        u_stride, v_stride = (width, 1) if is_steep else (1, width)
        u_min, u_max = min(u0, u0 + extent), max(u0, u0 + extent)
        for u in _list_pixels(u_min - half_width, u_max + half_width, u_size):
            position = np.float32(u)
            centre = v0 + slope * (position - u0)
            fraction = min(max((position - u0) / extent, _ZERO), _ONE)
            inverse_z = inverse_z0 + fraction * (inverse_z1 - inverse_z0)
            phase = phase0 + fraction * (phase1 - phase0)
            brightness = _MIN_BRIGHTNESS + _BRIGHTNESS_SLOPE * abs(phase - np.floor(phase) - _HALF)
            overlap = min(position + half_width, u_max) - max(position - half_width, u_min)
            opacity = min(peak * overlap * brightness, _ONE)
            is_unoccluded = is_steep != 0 and row_min_depths_m[u] * inverse_z > _ONE
            for v in _list_pixels(centre - radius, centre + radius, v_size):
                pixel = u * u_stride + v * v_stride
                if is_unoccluded or depths_m[np.uint64(pixel)] * inverse_z > _ONE:
                    alpha = max(opacity * (_ONE - abs(np.float32(v) - centre) / radius), _ZERO)
                    blend_level(3 * pixel, red, alpha)
                    blend_level(3 * pixel + 1, green, alpha)
                    blend_level(3 * pixel + 2, blue, alpha)


@compile_kernel
def _list_pixels(start: np.float32, stop: np.float32, size: int) -> range:
    return range(max(0, int(np.ceil(start))), min(size, int(np.ceil(stop))))
