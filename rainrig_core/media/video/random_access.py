"""Reading frames by index from any thread. Requests in about file order share one decoding pass."""

import os
import threading
from itertools import chain

import av

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Image
from rainrig_core.media.video.frame_index import FrameIndex
from rainrig_core.media.video.reader import VideoReader

_MAX_CURSOR_COUNT = min(os.process_cpu_count() or 1, 16)
_CACHED_FRAME_COUNT = 2 * _MAX_CURSOR_COUNT  # how far out of order a pool's threads may ask
_MAX_SEEK_COUNT = 3
_MIN_SEEK_FRAME_COUNT = 8  # decoding fewer frames costs less than a seek


class _Cursor:
    """A decoder at some frame, with the last frames that it passed at multiples of `stride`."""

    def __init__(self, index: FrameIndex, stride: int) -> None:
        self.index, self.stride = index, stride
        self.target = 0
        """The furthest frame that has been requested since the last jump."""
        self._lock = threading.Lock()
        self._reader: VideoReader | None = None
        self._position = -1  # the last decoded frame
        self._frames: dict[int, av.VideoFrame] = {}

    def is_near(self, frame_index: int) -> bool:
        window = _CACHED_FRAME_COUNT * self.stride
        keyframe = self.index.list_keyframes(frame_index, 1)[0]
        return frame_index > self.target - window and keyframe < self.target + window

    def read_image(self, frame_index: int) -> Image:
        with self._lock:
            if frame_index not in self._frames:
                self._decode_until(frame_index)
            reader, frame = self._get_reader(), self._frames.get(frame_index)
        if frame is None or frame.is_corrupt:
            time_s = self.index.timestamps_s[frame_index]
            raise PictureError(f"{self.index.path} is damaged at {time_s:.2f} s.")
        # The lock is released, so another thread decodes while this one converts.
        return reader.stretch_image(reader.convert_frame(frame).image)

    def _get_reader(self) -> VideoReader:
        if self._reader is None:
            self._reader = VideoReader(self.index.path)
            if self.stride > 1 and self.index.is_from_packets:
                needed_timestamps = frozenset(self.index.timestamps[:: self.stride])
                self._reader.decoder.is_needed = needed_timestamps.__contains__
        return self._reader

    def _decode_until(self, frame_index: int) -> None:
        keyframe = self.index.list_keyframes(frame_index, 1)[0]
        if frame_index <= self._position or keyframe > self._position + _MIN_SEEK_FRAME_COUNT:
            self._seek_before(frame_index)
        reader = self._get_reader()
        for frame in reader.decoded_frames:
            self._position = self.index.find_frame(
                reader.demuxer.convert_to_seconds(frame.pts or 0)
            )
            if self._position % self.stride == 0:
                self._frames[self._position] = frame
                if len(self._frames) > _CACHED_FRAME_COUNT:
                    del self._frames[next(iter(self._frames))]
            if self._position >= frame_index:
                return
        self._position = len(self.index.timestamps)

    def _seek_before(self, frame_index: int) -> None:
        """Seeking is inexact in some formats, so try earlier keyframes, and lastly the start."""
        self._position = -1
        keyframes = self.index.list_keyframes(frame_index, _MAX_SEEK_COUNT)
        timestamps = [self.index.timestamps[keyframe] for keyframe in keyframes if keyframe]
        for timestamp in timestamps:
            reader = self._get_reader()
            reader.seek_to(timestamp)
            if (frame := next(reader.decoded_frames, None)) and frame.pts in timestamps:
                reader.decoded_frames = chain([frame], reader.decoded_frames)
                return
        self._reader = None


class _CursorPool:
    def __init__(self) -> None:
        self.reset_cursors()

    def reset_cursors(self) -> None:
        self._lock = threading.Lock()
        self._cursors: list[_Cursor] = []  # the least recently used comes first

    def select_cursor(self, index: FrameIndex, stride: int, frame_index: int) -> _Cursor:
        with self._lock:
            matches = [c for c in self._cursors if c.index is index and c.stride == stride]
            if cursor := next((c for c in reversed(matches) if c.is_near(frame_index)), None):
                self._cursors.remove(cursor)
                cursor.target = max(cursor.target, frame_index)
            else:
                is_full = len(self._cursors) == _MAX_CURSOR_COUNT
                oldest = self._cursors.pop(0) if is_full else None
                cursor = oldest if oldest and oldest in matches else _Cursor(index, stride)
                cursor.target = frame_index
            self._cursors.append(cursor)
            return cursor


_pool = _CursorPool()
if hasattr(os, "register_at_fork"):  # a child must not share its parent's file offsets and locks
    os.register_at_fork(after_in_child=_pool.reset_cursors)


def read_frame(index: FrameIndex, frame_index: int, stride: int) -> Image:
    """Return a frame with square pixels. Most requests should be at multiples of `stride`."""
    stride = 1 if frame_index % stride else stride
    return _pool.select_cursor(index, stride, frame_index).read_image(frame_index)
