"""Numba compilation settings for the simulator's inner loops."""

from collections.abc import Callable
from typing import cast

import numba


def compile_kernel[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Compile `function` on first use, cache it on disk, and release the GIL while it runs."""
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True, forceinline=True)
    return cast(Callable[Parameters, Result], jit(function))
