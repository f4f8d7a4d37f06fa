"""Memory that worker processes inherit when they start.

`RawArray` is used instead of torch's shared tensors because it falls back to a temporary file
where /dev/shm is small, as it is in Docker, and leaves no file behind after a kill.
"""

import ctypes
import math
from collections.abc import Sequence
from itertools import accumulate
from multiprocessing.sharedctypes import RawArray

import numpy as np

from rainrig_core import Image


class SharedBuffer:
    """`byte_count` bytes of shared memory."""

    def __init__(self, byte_count: int) -> None:
        self._memory = RawArray(ctypes.c_uint8, byte_count)

    def get_view(self, offset: int, shape: tuple[int, ...]) -> Image:
        """Return the bytes from `offset` on as a writable uint8 array of `shape`."""
        return np.frombuffer(self._memory, np.uint8, math.prod(shape), offset).reshape(shape)


class SharedArrays:
    """Copies of uint8 arrays in one `SharedBuffer`."""

    def __init__(self, arrays: Sequence[Image]) -> None:
        self._shapes = [array.shape for array in arrays]
        self._offsets = [0, *accumulate(array.size for array in arrays)]
        self._buffer = SharedBuffer(self._offsets[-1])
        for index, array in enumerate(arrays):
            self[index][...] = array

    def __getitem__(self, index: int) -> Image:
        return self._buffer.get_view(self._offsets[index], self._shapes[index])
