"""The simulated display."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rainrig_core.interfaces.devices import Bench, Display
from rainrig_core.media import Image, Size
from rainrig_core.simulation.faults import DeviceFaults

Side = Annotated[int, Field(ge=160, le=8192)]


class SimulatedDisplay(Display):
    """A display with no output. The simulated camera reads its `Shown` events."""

    simulated = True
    incidental = ("faults",)

    def __init__(
        self, *, width: Side = 2560, height: Side = 1440, faults: DeviceFaults = DeviceFaults()
    ) -> None:
        self._size, self._faults = (width, height), faults
        self._seed = self._call_count = 0

    def attach(self, bench: Bench) -> None:
        self._seed = bench.seed

    @property
    def size(self) -> Size:
        return self._size

    def show(self, image: Image) -> None:
        width, height = self._size
        if image.shape != (height, width, 3) or image.dtype != np.uint8:
            raise ValueError(
                f"Expected {width}x{height} uint8 RGB, not {image.dtype} {image.shape}."
            )
        self._call_count += 1
        self._faults.inject_fault(self._seed, "display", self._call_count)
