"""Frames as OpenCV decodes them, which is what the first stored runs recorded checksums of."""

import math
import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Image
from rainrig_core.media.video.frame_index import FrameIndex

_TOLERANCE_S = 1e-4
_MAX_READ_AHEAD_S = 4.0  # decoding this far ahead costs no more than a seek
_SEEK_MARGIN_S = 0.1
_thread_state = threading.local()


def read_legacy_frame(index: FrameIndex, frame_index: int) -> Image:
    """Return a frame by its index in OpenCV's own listing. `index` only identifies the file."""
    path, timestamps = index.path, _list_timestamps(index)
    if frame_index >= len(timestamps):
        raise PictureError(f"{path} has no frame {frame_index}.")
    time_s, key = timestamps[frame_index], (index, os.getpid())
    if getattr(_thread_state, "key", None) != key:
        _thread_state.decoder, _thread_state.key = _OpenCvDecoder(path), key
    decoder: _OpenCvDecoder = _thread_state.decoder
    target_s, margin_s = time_s - _TOLERANCE_S, _SEEK_MARGIN_S
    if not target_s - _MAX_READ_AHEAD_S <= decoder.time_s <= time_s + _TOLERANCE_S:
        # Seeking is inexact, so increase the margin until the position precedes the frame.
        while margin_s < time_s:
            if decoder.seek_to(time_s - margin_s) and 0 < decoder.time_s < target_s:
                break
            margin_s *= 4
        else:
            decoder = _thread_state.decoder = _OpenCvDecoder(path)
    if not any(timestamp_s >= target_s for timestamp_s in decoder.iterate_timestamps()):
        _thread_state.key = None
        raise PictureError(f"Can't read {path} at {time_s:.2f} s.")
    return np.asarray(cv2.cvtColor(decoder.capture.retrieve()[1], cv2.COLOR_BGR2RGB))


@lru_cache(maxsize=1024)
def _list_timestamps(index: FrameIndex) -> list[float]:
    return list(_OpenCvDecoder(index.path).iterate_timestamps())


class _OpenCvDecoder:
    """An open video decoder, initially at the first frame."""

    def __init__(self, path: Path) -> None:
        name: Any = os.fsencode(path.absolute())  # OpenCV crashes on an undecodable `str`
        # Decoder threads would not survive a DataLoader's fork.
        self.capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, 1))
        self.time_s = -math.inf
        if not self._grab_frame():
            raise PictureError(f"Can't read {path}: it is not a video, or is damaged.")

    def iterate_timestamps(self) -> Iterator[float]:
        """Yield the timestamp of the current frame, and of each later frame while advancing."""
        yield self.time_s
        while self._grab_frame():
            yield self.time_s

    def seek_to(self, time_s: float) -> bool:
        self.capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * time_s)
        self.time_s = -math.inf
        return self._grab_frame()

    def _grab_frame(self) -> bool:
        if not self.capture.grab():
            return False
        # The last frames of an AVI file may report the timestamp 0.
        reported_s = self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        next_s = self.time_s + 1 / self.capture.get(cv2.CAP_PROP_FPS)
        self.time_s = reported_s if reported_s > self.time_s else next_s
        return True
