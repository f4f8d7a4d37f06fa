"""Sequences and timestamps from the numbers in file names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from statistics import median

from rainrig_core import InputError

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_MAX_MEDIAN_INTERVAL_S = 60


def assign_timestamps(file_ids: Iterable[str], fps: float) -> dict[str, tuple[str, float]]:
    """Return each file's sequence, and its timestamp: its frame number divided by `fps`.

    Of several numbers in a name, as in `cam2_0041_8bit`, the frame number is the one that varies
    most. Files of one directory whose names differ only in that number are one sequence.
    """
    groups: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for file_id in file_ids:
        directory, slash, name = file_id.rpartition("/")
        tokens = _NUMBER.split(name.rpartition(".")[0])  # numbers are at the odd indices
        if len(tokens) == 1:
            raise InputError(f"`fps` is set, but the name of {file_id} has no frame number.")
        tokens[0] = directory + slash + tokens[0]
        groups[tuple(tokens[::2])][file_id] = tokens
    timestamps_s: dict[str, dict[str, float]] = defaultdict(dict)
    for texts, names in groups.items():
        _, index = max(
            (len({tokens[index] for tokens in names.values()}), index)
            for index in range(1, 2 * len(texts) - 1, 2)
        )
        for file_id, tokens in names.items():
            sequence = "".join([*tokens[:index], "#", *tokens[index + 1 :]])
            timestamps_s[sequence][file_id] = float(tokens[index]) / fps
    for sequence, frames in timestamps_s.items():
        intervals_s = [second - first for first, second in pairwise(sorted(frames.values()))]
        if intervals_s and median(intervals_s) > _MAX_MEDIAN_INTERVAL_S:
            raise InputError(
                f"With `fps: {fps:g}`, the frames of {sequence} are {median(intervals_s):,.0f} s "
                "apart. If their names are timestamps, set `fps` to the number of ticks per second."
            )
    return {
        file_id: (sequence, timestamp_s)
        for sequence, frames in timestamps_s.items()
        for file_id, timestamp_s in frames.items()
    }
