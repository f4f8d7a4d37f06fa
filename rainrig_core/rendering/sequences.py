"""The rain of a pass: one weather for each sequence, and separate water for each of its views."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from rainrig_core.digests import hash_to_fraction
from rainrig_core.errors import InputError
from rainrig_core.interfaces.datasets import Sample
from rainrig_core.media import Image, Size
from rainrig_core.rain.augmenter import Rain
from rainrig_core.rain.parameters import RainParameters
from rainrig_core.rain.state import RainState
from rainrig_core.selection import SampleRecord

type ImageRenderer = Callable[[Image], tuple[Image, Image]]
"""A picklable function from a dry image to the wet image and its mask."""
type _TrackKey = tuple[str, str, str]
"""The dataset, the sequence and the view."""


class PassRain:
    """A frame's rain depends on the dataset's timestamps, not on which frames are rendered."""

    def __init__(self, rain: Rain, key_prefix: str, timestamps: SequenceTimestamps) -> None:
        self._rain, self._key_prefix, self._timestamps = rain, key_prefix, timestamps
        self._track_key: _TrackKey | None = None
        self._tracks: dict[Size, _Track] = {}

    def create_renderer(self, record: SampleRecord, size: Size) -> ImageRenderer:
        """Call this for the records in the order of `get_render_order`, from one thread."""
        parameters = self._sample_parameters(record, size)
        time_s = self._timestamps.get_elapsed_time(record)
        if time_s == 0 or parameters.severity == 0:
            return partial(self._rain, parameters=parameters)
        if self._track_key != (key := _get_track_key(record)):
            self._track_key, self._tracks = key, {}
        if size not in self._tracks:
            self._tracks[size] = _Track(parameters, self._timestamps.list_elapsed_times(record))
        return self._tracks[size].create_renderer(time_s)

    def _sample_parameters(self, record: SampleRecord, size: Size) -> RainParameters:
        sample = record.sample
        name = sample.id if sample.sequence is None else sample.sequence
        parameters = self._rain.sample_parameters(
            size, key=f"{self._key_prefix}/{record.dataset}/{name}"
        )
        if sample.view != "right":
            return parameters
        water_seed = int(hash_to_fraction(parameters.water_seed, sample.view) * 2**52)
        return replace(parameters, water_seed=water_seed)


class SequenceTimestamps:
    """The frame times of each sequence, from all of its samples, selected or not."""

    def __init__(self, records: Iterable[SampleRecord]) -> None:
        timestamps = defaultdict(set)
        for record in records:
            if record.sample.sequence is not None:
                timestamps[record.dataset, record.sample.sequence].add(
                    _get_timestamp(record.sample)
                )
        self._timestamps = {key: sorted(values) for key, values in timestamps.items()}

    def get_elapsed_time(self, record: SampleRecord) -> float:
        """Return the seconds since the first frame of the sequence, or 0 for a still image."""
        if (sequence := record.sample.sequence) is None:
            return 0.0
        return _get_timestamp(record.sample) - self._timestamps[record.dataset, sequence][0]

    def list_elapsed_times(self, record: SampleRecord) -> list[float]:
        timestamps = self._timestamps[record.dataset, str(record.sample.sequence)]
        return [timestamp_s - timestamps[0] for timestamp_s in timestamps]


class _Track:
    """The water of one view of one sequence."""

    def __init__(self, parameters: RainParameters, times_s: list[float]) -> None:
        self._state, self._pending_times_s = RainState(parameters), deque(times_s)
        self._evolution = self._state.create_evolution()

    def create_renderer(self, time_s: float) -> ImageRenderer:
        # Frames that are not rendered are simulated too, or they would count as a gap.
        while self._pending_times_s[0] < time_s:
            self._evolution.advance_drops(self._pending_times_s.popleft())
        drops = self._evolution.advance_drops(time_s)
        return partial(self._state.render, drops=drops, time_s=time_s)


def get_render_order(record: SampleRecord) -> tuple[_TrackKey, float]:
    """Return the sort key that puts each view's frames together, in time order."""
    is_still = record.sample.sequence is None
    return _get_track_key(record), 0.0 if is_still else _get_timestamp(record.sample)


def _get_track_key(record: SampleRecord) -> _TrackKey:
    return record.dataset, record.sample.sequence or "", record.sample.view or ""


def _get_timestamp(sample: Sample) -> float:
    if not math.isfinite(timestamp_s := sample.timestamp_s or 0.0):
        raise InputError(f"{sample.id}: timestamp_s must be finite, not {timestamp_s}.")
    return timestamp_s
