"""A camera's tone curve, which maps radiance from 0 to 1 to 8-bit levels.

The square root of the radiance is two parabolas in the level, which meet at an inflection. Unlike a
lookup table, that is vectorized in both directions. At a `contrast` of 0 the curve is within 3
levels of sRGB above the deep shadows, and at 1 it is a strong S-curve.
"""

from typing import Any

import numpy as np

from rainrig_core.media import Array, Image
from rainrig_core.rain.compilation import compile_kernel

_HALF, _ONE, _MAX_LEVEL = np.float32(0.5), np.float32(1), np.float32(255)


@compile_kernel
def _get_coefficients(contrast: np.float32) -> tuple[np.float32, ...]:
    """Return the value and the root of the radiance at the inflection, the slope and curvature."""
    value, curvature = 0.42 * np.sqrt(np.sqrt(contrast)), 0.15 + 0.75 * contrast
    slope = 1 - curvature * ((1 - value) ** 2 + value**2)
    root = value * (slope + curvature * value)
    return np.float32(value), np.float32(root), np.float32(slope), np.float32(curvature)


@compile_kernel
def encode_radiance(radiance: np.float32, contrast: np.float32) -> np.float32:
    """Return the level, not yet rounded."""
    return encode_root(compute_root(radiance), contrast)


@compile_kernel
def compute_root(radiance: np.float32) -> np.float32:
    return np.float32(np.sqrt(min(max(radiance, np.float32(0)), _ONE)))


@compile_kernel
def encode_root(radiance_root: np.float32, contrast: np.float32) -> np.float32:
    inflection, root, slope, curvature = _get_coefficients(contrast)
    offset, vertex = radiance_root - root, _HALF * slope / curvature
    distance = np.sqrt(vertex * vertex + abs(offset) * (_ONE / curvature)) - vertex
    return np.float32(_MAX_LEVEL * (inflection + np.copysign(distance, offset)))


@compile_kernel
def decode_level(level: Any, contrast: np.float32) -> Any:
    inflection, root, slope, curvature = _get_coefficients(contrast)
    offset = np.float32(level) * (_ONE / _MAX_LEVEL) - inflection
    root += offset * (slope + curvature * abs(offset))
    return root * root


@compile_kernel
def round_level(level: np.float32) -> np.uint8:
    return np.uint8(np.int32(level + _HALF))


@compile_kernel
def build_radiance_table(contrast: np.float32) -> Array:
    """Return the radiance of each of the 256 levels."""
    table = np.empty(256, np.float32)
    for level in range(256):
        table[level] = decode_level(level, contrast)
    return table


@compile_kernel
def encode_image(radiance: Array, contrast: np.float32) -> Image:
    values, levels = radiance.ravel(), np.empty(radiance.size, np.uint8)
    for i in range(len(values)):
        levels[i] = round_level(encode_radiance(values[i], contrast))
    return levels.reshape(radiance.shape)
