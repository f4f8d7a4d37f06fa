"""The correction for the water on the glass, estimated from a network's outputs over time.

Drops stay where they are while the scene moves. So at each pixel, the true correction is about an
affine function of the rainy value, and the rest of the network's correction is its error.
"""

from typing import NamedTuple

import cv2
import numpy as np

LOOKAHEAD_FRAME_COUNT = 8
"""The frames that should be added after a frame before it is corrected, to centre the window."""

_UPDATE_RATE = 0.12
_INPUT_VARIANCE_FLOOR, _CORRECTION_VARIANCE_FLOOR = 10.0, 0.1  # in squared 8-bit levels
_HEAVY_RAIN_RANGE = (4.0, 8.0)  # the mean absolute correction of light rain, and of heavy rain
_HYSTERESIS_RANGE = (2.5, 0.75)  # in 8-bit levels, for light and for heavy rain
_MOVING_WATER_RANGE = (0.17, 0.3)  # see `_get_frame_weight`


class Correction(NamedTuple):
    values: np.ndarray
    """What to add to the frame."""
    mean_input: np.ndarray
    mean_values: np.ndarray
    heaviness: float
    """From 0 in light rain to 1 in heavy rain."""


class _MovingAverage:
    """Two exponential averages in series, whose weights rise and fall smoothly."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._stages = np.zeros((2, *shape), np.float32)
        self._weights = [0.0, 0.0]

    def add_value(self, value: np.ndarray | None) -> np.ndarray:
        """Advance by one frame, and return the average. None is a frame past the end."""
        (first, second), weights = self._stages, self._weights
        weights[0] += _UPDATE_RATE * ((value is not None) - weights[0])
        weights[1] += _UPDATE_RATE * (weights[0] - weights[1])
        if value is not None:
            cv2.accumulateWeighted(value, first, _UPDATE_RATE / weights[0])
        cv2.accumulateWeighted(first, second, _UPDATE_RATE * weights[0] / weights[1])
        return np.asarray(second)


class WaterEstimate:
    """A regression of the correction on the input at each pixel, over the frames of one shot."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._averages = [_MovingAverage(s) for s in (shape, shape, *[shape[:2]] * 3, (1, 1))]
        self._moments: list[np.ndarray] = []
        self._previous: np.ndarray | None = None

    def add_frame(self, image: np.ndarray, correction: np.ndarray) -> None:
        """Add a `float32` RGB frame, and the network's correction of it."""
        x, c = _convert_to_luma(image), _convert_to_luma(correction)
        magnitude = np.full((1, 1), cv2.norm(c, cv2.NORM_L1) / c.size, np.float32)
        self._advance([image, correction, x * x, x * c, c * c, magnitude])

    def skip_frame(self) -> None:
        """Move the window past the end of the shot."""
        self._advance([None] * len(self._averages))

    def estimate_correction(self, image: np.ndarray, frame_correction: np.ndarray) -> Correction:
        """Return the correction of the next frame, given the arguments that it was added with."""
        mean_input, mean_correction, xx, xc, cc, magnitude = self._moments
        x, c = _convert_to_luma(mean_input), _convert_to_luma(mean_correction)
        covariance, variance = xc - x * c, np.maximum(cc - c * c, 0)
        slope = covariance / (xx - x * x + _INPUT_VARIANCE_FLOOR)
        explained = slope * covariance
        # A slope near -1 that fits well is a drop that arrived or left. In light rain, any other
        # negative slope is mostly the network mistaking moving texture for water.
        fit = np.minimum(explained / (variance + _CORRECTION_VARIANCE_FLOOR), 1)
        heaviness = float(np.interp(magnitude.item(), _HEAVY_RAIN_RANGE, (0, 1)))
        trust = heaviness + (1 - heaviness) * fit * fit * fit * np.minimum(slope * slope, 1)
        slope = np.maximum(slope, slope * trust)
        values = mean_correction + cv2.merge([slope] * 3) * (image - mean_input)
        if weight := _get_frame_weight(float((variance - explained).mean()), float(cc.mean())):
            values += weight * (frame_correction - values)
        if self._previous is not None:  # a change that is too small to matter would only flicker
            margin = float(np.interp(heaviness, (0, 1), _HYSTERESIS_RANGE))
            values = cv2.min(cv2.max(self._previous, values - margin), values + margin)
        self._previous = values
        return Correction(values, mean_input.copy(), mean_correction.copy(), heaviness)

    def _advance(self, values: list[np.ndarray | None]) -> None:
        pairs = zip(self._averages, values, strict=True)
        self._moments = [average.add_value(value) for average, value in pairs]


def _get_frame_weight(unexplained: float, total: float) -> float:
    """Return the weight of a frame's own correction, from the mean squares of the regression.

    If the regression leaves much unexplained, the camera moves against the glass.
    """
    fraction = unexplained / (total + _INPUT_VARIANCE_FLOOR)
    return float(np.interp(fraction, _MOVING_WATER_RANGE, (0, 1)))


def _convert_to_luma(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
