"""Deraining a downscaled image, and applying the upscaled correction to the original."""

from collections.abc import Callable

import cv2
import numpy as np

from rainrig_core import Image

_WINDOW_SIZE = (5, 5)
_REGULARIZATION = 25.0  # a window with a much lower variance keeps a gain of 1


def derain_downscaled(derain: Callable[[Image], Image], image: Image, long_side: int) -> Image:
    """Call `derain` on `image` downscaled to `long_side`, and return a result of the full size.

    The correction is fitted as a local gain and offset, so the original's detail is preserved.
    """
    small = downscale_image(image, long_side)
    guide = small.astype(np.float32)
    correction = derain(small) - guide
    return apply_correction(image, guide, correction, fit_slope(guide, correction))


def downscale_image(image: Image, long_side: int) -> Image:
    size = image.shape[1::-1]
    small_size = [max(1, round(side * long_side / max(size))) for side in size]
    return np.asarray(cv2.resize(image, small_size, interpolation=cv2.INTER_AREA), np.uint8)


def fit_slope(guide: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """Return the slope of `correction` against `guide` around each pixel."""
    guide_mean = _compute_local_mean(guide)
    covariance = _compute_local_mean(guide * correction) - guide_mean * _compute_local_mean(
        correction
    )
    variance = _compute_local_mean(guide * guide) - guide_mean**2
    return _compute_local_mean(covariance / (variance + _REGULARIZATION))


def apply_correction(
    image: Image, guide: np.ndarray, correction: np.ndarray, slope: np.ndarray
) -> Image:
    """Add `correction` to `image`, and scale the detail that its downscaled `guide` lacks."""
    size, gains, offsets = image.shape[1::-1], 1 + slope, correction - slope * guide
    channels = []
    for channel, gain, offset in zip(*map(cv2.split, (image, gains, offsets)), strict=True):
        scaled = cv2.multiply(channel, cv2.resize(gain, size), dtype=cv2.CV_32F)
        channels.append(cv2.add(scaled, cv2.resize(offset, size), dtype=cv2.CV_8U))
    return np.asarray(cv2.merge(channels), np.uint8)


def _compute_local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, _WINDOW_SIZE)
