"""The timestamps and keyframes of a video, read from its packets where they suffice."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rainrig_core.errors import PictureError
from rainrig_core.media.video.decoder import Decoder
from rainrig_core.media.video.demuxer import Demuxer

_TOLERANCE_S = 1e-6
_MAX_CACHED_INDEX_COUNT = 1024


@dataclass(frozen=True, eq=False)
class FrameIndex:
    """It is compared by identity, which `get_frame_index` ties to one version of a file."""

    path: Path
    timestamps: list[int]
    """Sorted, in the video's time base."""
    timestamps_s: list[float]
    keyframe_indices: list[int]
    """The frames to which a decoder can seek, starting with 0."""
    is_from_packets: bool
    """Whether each timestamp is that of one packet."""
    damage: str | None

    def find_frame(self, time_s: float) -> int:
        """Return the index of the first frame at or after `time_s`."""
        return bisect_left(self.timestamps_s, time_s - _TOLERANCE_S)

    def list_keyframes(self, frame_index: int, count: int) -> list[int]:
        """Return the last `count` keyframes up to `frame_index`, latest first."""
        end = bisect_right(self.keyframe_indices, frame_index)
        return self.keyframe_indices[max(end - count, 0) : end][::-1]


def get_frame_index(path: Path) -> FrameIndex:
    """Return the index of `path`, which is cached until the file changes."""
    try:
        status = path.stat()
    except OSError as error:
        raise PictureError(f"Can't read {path}: {error.strerror}.") from error
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns
    return _build_frame_index(path, stamp)


@lru_cache(maxsize=_MAX_CACHED_INDEX_COUNT)
def _build_frame_index(path: Path, stamp: tuple[int, ...]) -> FrameIndex:
    for list_frames in (_predict_frames, _decode_frames):
        demuxer = Demuxer(path)
        with demuxer.container:
            decoder = Decoder(demuxer)
            if is_keyframe := list_frames(decoder):
                timestamps = sorted(is_keyframe)
                is_seekable = not (demuxer.has_discontinuity or decoder.has_repeated_timestamps)
                return FrameIndex(
                    path,
                    timestamps,
                    [demuxer.convert_to_seconds(timestamp) for timestamp in timestamps],
                    [i for i, t in enumerate(timestamps) if not i or is_seekable & is_keyframe[t]],
                    list_frames is _predict_frames,
                    demuxer.damage.describe_damage(path),
                )
    raise PictureError(f"Can't read {path}: none of its frames can be decoded.")


def _predict_frames(decoder: Decoder) -> dict[int, bool] | None:
    """Return whether each frame is a keyframe, by timestamp, or None if the packets cannot tell."""
    is_keyframe: dict[int, bool] = {}
    for packet in filter(decoder.is_shown, decoder.iterate_packets()):
        if (timestamp := decoder.predict_timestamp(packet)) is None or timestamp in is_keyframe:
            return None
        is_keyframe[timestamp] = packet.is_keyframe
    return is_keyframe


def _decode_frames(decoder: Decoder) -> dict[int, bool]:
    frames = decoder.decode_frames(decoder.iterate_packets())
    return {frame.pts or 0: frame.key_frame for frame in frames}
