"""An invertible mapping between HDR video and the 8-bit SDR images that models expect."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

from rainrig_core.media.arrays import Array, Image

_WHITE_NITS = 203  # diffuse white, by ITU-R BT.2408
_PEAK = 1000 / _WHITE_NITS  # linear light is in units of diffuse white
_KNEE = 0.5  # light below this level is not compressed
_SDR_GAMMA = 2.2
_TABLE_SIZE = 65_536
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


class ToneMapper:
    """Maps each channel through lookup tables, with a change of primaries in linear light."""

    def __init__(self, light_by_signal: Array, matrix: Array) -> None:
        self._light_by_signal, self._matrix = light_by_signal.astype(np.float32), matrix
        light = _PEAK * np.linspace(0, 1, _TABLE_SIZE) ** 2  # see `_get_table_indices`
        levels = 255 * _compress_highlights(light) ** (1 / _SDR_GAMMA)
        self._level_by_index = levels.round().astype(np.uint8)
        self._light_by_level = np.interp(np.arange(256), levels, light).astype(np.float32)
        signals = np.interp(light, light_by_signal, np.arange(_TABLE_SIZE))
        self._signal_by_index = signals.round().astype(np.uint16)

    def convert_to_sdr(self, signal: Array) -> Image:
        """Convert `uint16` RGB in the video's transfer function."""
        indices = _get_table_indices(self._light_by_signal[signal], self._matrix)
        return self._level_by_index[indices]

    def convert_to_hdr(self, image: Image) -> Array:
        indices = _get_table_indices(self._light_by_level[image], np.linalg.inv(self._matrix))
        return self._signal_by_index[indices]


@cache
def get_tone_mapper(transfer: int, primaries: int) -> ToneMapper | None:
    """Return the mapper for a PQ or HLG `transfer`, or None for any other."""
    if transfer not in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
        return None
    signal = np.linspace(0, 1, _TABLE_SIZE)
    nits = _decode_pq(signal) if transfer == ColorTrc.SMPTE2084 else _decode_hlg(signal)
    matrix = np.eye(3) if primaries == ColorPrimaries.BT709 else _BT2020_TO_BT709
    return ToneMapper(nits / _WHITE_NITS, matrix)


def _get_table_indices(light: Array, matrix: Array) -> Array:
    """Apply `matrix`, and quantize the square root, whose steps are fine near black."""
    relative_light = cv2.transform(light, matrix / _PEAK).clip(0, 1)
    return np.asarray(np.sqrt(relative_light) * (_TABLE_SIZE - 1) + 0.5, np.uint16)


def _compress_highlights(light: Array) -> Array:
    """Map the range from `_KNEE` to `_PEAK` below 1, by Reinhard's curve with a white point."""
    excess, max_excess = ((value - _KNEE) / (1 - _KNEE) for value in (light.clip(_KNEE), _PEAK))
    shoulder = excess * (1 + excess / max_excess**2) / (1 + excess)
    return np.asarray(np.minimum(light, _KNEE) + (1 - _KNEE) * shoulder)


def _decode_pq(signal: Array) -> Array:
    """Return nits, by ITU-R BT.2100."""
    power = signal ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _decode_hlg(signal: Array) -> Array:
    """Return nits on a display of 1,000, by ITU-R BT.2100, with its gamma applied per channel."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(1000 * np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2)
