"""Conversion between sRGB levels and linear radiance from 0 to 1, for compiled loops."""

import numba
import numpy as np

# The flags leave out `ninf`, because the sky's depth is infinite.
compile_kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp", "reassoc", "nnan"}
)

_levels = np.arange(256) / 255
RADIANCE_BY_LEVEL = np.where(
    _levels <= 0.04045, _levels / 12.92, ((_levels + 0.055) / 1.055) ** 2.4
).astype(np.float32)

MAX_RADIANCE_INDEX = np.float32(2**14 - 1)  # the darkest levels are five indices apart
LEVEL_BY_RADIANCE_INDEX = np.searchsorted(
    (RADIANCE_BY_LEVEL[1:] + RADIANCE_BY_LEVEL[:-1]) / 2,
    (np.arange(MAX_RADIANCE_INDEX + 1) + 0.5) / MAX_RADIANCE_INDEX,
).astype(np.uint8)
