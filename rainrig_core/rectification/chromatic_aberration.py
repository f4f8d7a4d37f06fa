"""Lateral chromatic aberration, as a smooth offset of each colour channel over the screen."""

import cv2
import numpy as np

from rainrig_core.media import Array, Size

MAX_FALSE_COLOUR = 0.12
"""Above this result of `measure_false_colour`, a camera's frames need `smooth_chroma`."""

_DEGREE = 3
_CHROMA_BLUR_PX = 1.8  # in photo pixels; 4:2:0 JPEG retains little chroma that is finer


def fit_channel_offsets(points: Array, offsets: Array, screen: Size) -> Array:
    """Return polynomial coefficients for `offsets`, of shape (points, 3 channels, 2)."""
    terms = _compute_terms(points, screen)
    return np.linalg.lstsq(terms, offsets.reshape(len(points), -1))[0].reshape(-1, 3, 2)


def compute_channel_offsets(coefficients: Array, points: Array, screen: Size) -> Array:
    """Return each channel's offset of `points` in screen pixels, of shape (3, ..., 2)."""
    return np.asarray(np.einsum("...t,tca->c...a", _compute_terms(points, screen), coefficients))


def smooth_chroma(image: Array, density: float) -> Array:
    """Low-pass filter the chroma of a float `image` with `density` photo pixels per pixel.

    Chroma subsampling stores fine detail once for all channels. Resampling each channel at its own
    offset therefore misaligns that detail, and creates false colour.
    """
    luma = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return np.asarray(luma + cv2.GaussianBlur(image - luma, (0, 0), _CHROMA_BLUR_PX / density))


def measure_false_colour(speckle: Array, density: float) -> float:
    """Return the RMS of the fine chroma in a resampled grey `speckle`, relative to its contrast."""
    speckle = speckle.astype(np.float32)
    return float(np.std(speckle - smooth_chroma(speckle, density)) / np.std(speckle[..., 1]))


def _compute_terms(points: Array, screen: Size) -> Array:
    x, y = np.moveaxis(2 * points / screen - 1, -1, 0)
    return np.stack([x**i * y**j for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)], -1)
