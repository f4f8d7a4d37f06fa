"""Photometric augmentation: a crop as another camera would have recorded it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from rainrig_core import Image

_LEVELS = np.arange(256) / 255
_STRONG = 0.5  # above this strength, crops can also be overexposed, rotated or channel-permuted


def apply_jitter(arrays: Sequence[Image], strength: float, rng: np.random.Generator) -> list[Image]:
    """Apply one random colour, tone and sharpness change to all `arrays`. Masks keep their ids."""
    saturation, gamma, exposure = np.exp(
        strength * rng.uniform((-0.5, -0.5, -0.45), (0.8, 0.5, 0.2))
    )
    white_balance = np.exp(rng.normal(0, 0.07 * strength, (3, 1)))
    colour_matrix = (saturation * np.eye(3) + (1 - saturation) / 3) * white_balance
    permutes, rotates, overexposes = rng.random(3) < (strength - _STRONG) * np.array(
        [0.6, 0.3, 0.3]
    )
    if permutes:
        colour_matrix = rng.permutation(colour_matrix)
    if rotates and arrays[0].shape[0] == arrays[0].shape[1]:
        rotation = int(rng.integers(3))
        arrays = [np.asarray(cv2.rotate(array, rotation)) for array in arrays]
    if overexposes:
        exposure, gamma = rng.uniform(1.1, 1.9), gamma * rng.uniform(1, 1.7)
    black_level = strength * rng.uniform(-0.03, 0.06)
    tones = exposure * np.clip((_LEVELS - black_level) / (1 - black_level), 0, 1) ** gamma
    table = np.rint(255 * np.minimum(tones, 1)).astype(np.uint8)
    sharpening, sigma = strength * rng.uniform(-0.5, 1.2), rng.uniform(0.6, 1.3)

    def transform_image(image: Image) -> Image:
        toned = cv2.LUT(cv2.transform(image, colour_matrix), table)
        blurred = cv2.GaussianBlur(toned, (5, 5), sigma)
        return np.asarray(cv2.addWeighted(toned, 1 + sharpening, blurred, -sharpening, 0))

    return [transform_image(array) if array.ndim == 3 else array for array in arrays]


def sample_scale(strength: float, rng: np.random.Generator) -> float:
    """Return the number of source pixels per crop pixel, along one side."""
    return math.exp(strength * rng.uniform(-0.1, 0.8))


def compress_jpeg(arrays: Sequence[Image], rng: np.random.Generator) -> list[Image]:
    """Pass the images among `arrays` through JPEG at one random quality."""
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
    return [
        np.asarray(cv2.imdecode(cv2.imencode(".jpg", array, options)[1], cv2.IMREAD_COLOR))
        if array.ndim == 3
        else array
        for array in arrays
    ]
