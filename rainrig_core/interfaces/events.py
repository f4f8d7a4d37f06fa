"""Bench events, which are published to devices and other plugins."""

from dataclasses import dataclass
from pathlib import Path

from rainrig_core.media import Image

MAX_BURST_S = 10.0


@dataclass(frozen=True)
class Burst:
    """A time-limited spray command. The sprayer must stop by itself when it expires.

    Args:
        pressure: The fraction of the maximum pressure, from 0 to 1.
        seconds: The duration, above 0 and at most 10.
        nozzles: The zero-based indices of the nozzles to open.

    Raises:
        ValueError: An argument is out of range, or `nozzles` is empty.
    """

    pressure: float
    seconds: float
    nozzles: tuple[int, ...] = (0,)

    def __post_init__(self) -> None:
        if not 0 <= self.pressure <= 1:
            raise ValueError(f"`pressure` must be from 0 to 1, not {self.pressure}.")
        if not 0 < self.seconds <= MAX_BURST_S:
            raise ValueError(f"`seconds` must be in (0, {MAX_BURST_S:g}], not {self.seconds}.")
        if not self.nozzles or min(self.nozzles) < 0:
            raise ValueError(f"`nozzles` must be one or more indices from 0, not {self.nozzles}.")


@dataclass(frozen=True)
class Event:
    """The base class of bench events.

    Args:
        time_s: The time on the bench clock, in seconds.
    """

    time_s: float


@dataclass(frozen=True, eq=False)
class Shown(Event):
    """An image was sent to the display.

    Args:
        time_s: The time on the bench clock, in seconds.
        image: The RGB image, at the size of the display.
    """

    image: Image


@dataclass(frozen=True)
class Sprayed(Event):
    """A command was sent to the sprayer.

    Args:
        time_s: The time on the bench clock, in seconds.
        burst: The burst that was started, or None for a stop.
    """

    burst: Burst | None


@dataclass(frozen=True)
class Wiped(Event):
    """A wipe was requested, and the glass is assumed to be dry.

    Args:
        time_s: The time on the bench clock, in seconds.
    """


@dataclass(frozen=True)
class Stored(Event):
    """A frame was written to disk.

    Args:
        time_s: The time on the bench clock, in seconds.
        pass_name: The name of the pass.
        dataset: The name of the dataset.
        id: The sample id.
        path: The path of the frame file.
    """

    pass_name: str
    dataset: str
    id: str
    path: Path
