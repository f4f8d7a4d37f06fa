"""Converts irradiance on the simulated sensor to pixel values."""

import cv2
import numpy as np

from rainrig_core.media import Array, Image, Size

_MAX_LEVEL = 16383
_NOISE_OFFSET_RANGE = 1 << 16
# Colour filter crosstalk, with a slightly warm white balance.
_CROSSTALK = np.array([[0.90, 0.08, 0.02], [0.05, 0.86, 0.06], [0.01, 0.09, 0.82]], np.float32)


class Sensor:
    def __init__(self, size: Size, *, noise: float, contrast: float, seed: int) -> None:
        light = np.linspace(0, 1, _MAX_LEVEL + 1)
        srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        s_curve = srgb * srgb * (3 - 2 * srgb)
        self._tone = (255 * (srgb + contrast * (s_curve - srgb))).astype(np.float32)
        # Sampling is slow, so each shot reads this noise buffer at a random offset.
        count = size[0] * size[1] * 3 + _NOISE_OFFSET_RANGE
        self._noise = np.random.default_rng(seed).standard_normal(count, np.float32) * noise

    def read_pixels(self, light: Array, rng: np.random.Generator) -> Image:
        """Add noise after the tone curve, where photon noise is almost constant."""
        levels = cv2.transform(light, _CROSSTALK * _MAX_LEVEL).astype(np.int32)
        values = self._tone.take(levels, mode="clip")
        offset = int(rng.integers(_NOISE_OFFSET_RANGE))
        noise = self._noise[offset : offset + values.size].reshape(values.shape)
        return np.asarray(cv2.add(values, noise, dtype=cv2.CV_8U), np.uint8)
