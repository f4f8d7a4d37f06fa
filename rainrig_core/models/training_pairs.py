"""Training pairs that are read, and rained on, when they are indexed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, overload

from filelock import FileLock

from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.models import Pair, RainOnCrop

_COUNTER_BYTES = 8


class LazyPairs(Sequence[Pair]):
    """Readable from any thread, and picklable if `items` and `read_pair` are."""

    def __init__(self, items: Sequence[Any], read_pair: Callable[[Any], Pair]) -> None:
        self._items, self._read_pair = items, read_pair

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Pair]: ...
    def __getitem__(self, index: int | slice) -> Pair | Sequence[Pair]:
        if isinstance(index, slice):
            return LazyPairs(self._items[index], self._read_pair)
        return self._read_pair(self._items[index])


@dataclass(frozen=True)
class ReadCounter:
    """Counts the reads of each index in a file, which all forked or pickled copies share."""

    path: Path

    def increment(self, index: int) -> int:
        """Return the number of earlier reads of `index`."""
        with FileLock(self.path.with_suffix(".lock")).acquire(poll_interval=0.001):
            self.path.touch()
            with self.path.open("r+b") as file:
                file.seek(index * _COUNTER_BYTES)
                read_count = int.from_bytes(file.read(_COUNTER_BYTES))
                file.seek(index * _COUNTER_BYTES)
                file.write((read_count + 1).to_bytes(_COUNTER_BYTES))
        return read_count


def add_rain(
    pairs: Sequence[Pair], rain: RainOnCrop, counter: ReadCounter | None = None
) -> LazyPairs:
    """Apply `rain` to each input: the same on every read or, with a `counter`, new on every read.

    The n-th read of an index gets the same rain whichever worker process performs it.
    """
    return LazyPairs(range(len(pairs)), partial(_read_with_rain, pairs, rain, counter))


def _read_with_rain(
    pairs: Sequence[Pair], rain: RainOnCrop, counter: ReadCounter | None, index: int
) -> Pair:
    image, target = pairs[index]
    rank = os.environ.get("RANK", "0")  # each torchrun process has its own counter
    key = (index, "held") if counter is None else (index, counter.increment(index), rank)
    if isinstance(target, Detections):
        return rain(image, key), target
    return rain.render_pair(image, target, key)
