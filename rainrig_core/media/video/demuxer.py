"""Reading a video file's packets on one continuous timeline, and detecting missing data."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from rainrig_core.errors import PictureError
from rainrig_core.media.video.damage import DamageLog

type Packet = av.Packet[Any]

_DEFAULT_FPS = 25
_MAX_FPS = 1000  # some headers hold the inverse of the time base in place of a frame rate
_MAX_CONSECUTIVE_ERROR_COUNT = 100
_MAX_FORWARD_JUMP_S, _MAX_BACKWARD_JUMP_S = 10, 0.1  # FFmpeg's limits for a discontinuity
_MAX_MATROSKA_OVERHEAD_BYTES = 80  # the headers of a cluster and of a block
_MAX_GAP_DELAY = 4  # the frames by which a gap in the timestamps may follow its cause
_DURATION_TOLERANCE_S = 0.08  # a declared duration may include the padding of its audio


class Demuxer:
    """An open video file. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, DamageLog()
        options = {"protocol_whitelist": "file", "fflags": "-genpts"}
        try:
            self.container = av.open(path.absolute(), container_options=options)
        except OSError as error:
            raise PictureError(f"Can't read {path}: {error.strerror}.") from error
        except av.FFmpegError as error:
            raise PictureError(f"Can't read {path}: it is not a video, or is damaged.") from error
        self.format_name = self.container.format.name.split(",")[0]
        self.video_streams = [
            stream
            for stream in self.container.streams.video
            if stream.cctx is not None and Disposition.attached_pic not in stream.disposition
        ]
        if not self.video_streams:
            self.container.close()
            raise PictureError(f"Can't read {path}: it has no video track in a supported codec.")
        self.stream = max(self.video_streams, key=lambda s: Disposition.default in s.disposition)
        self.time_base = Fraction(1) * self.stream.time_base
        rates = self.stream.average_rate, self.stream.guessed_rate
        self.fps = next(
            (Fraction(1) * rate for rate in rates if rate and rate < _MAX_FPS),
            Fraction(_DEFAULT_FPS),
        )
        """The nominal frame rate."""
        self.has_discontinuity = False
        # Other formats start at an arbitrary clock value, which players do not show.
        has_timeline = self.format_name in ("mov", "matroska")
        self.offset_s = 0.0 if has_timeline else -(self.container.start_time or 0) / av.time_base

    def convert_to_seconds(self, timestamp: int) -> float:
        return timestamp * self.time_base.numerator / self.time_base.denominator

    def seek_to(self, timestamp: int) -> None:
        """Move to about the last keyframe before `timestamp`, if there is no discontinuity."""
        self.container.seek(timestamp - round(self.offset_s / self.time_base), stream=self.stream)

    def estimate_frame_count(self) -> int:
        return self.stream.frames or round((self.container.duration or 0) / av.time_base * self.fps)

    def iterate_packets(self) -> Iterator[Packet]:
        """Yield the packets of all tracks in file order, and log what is missing between them."""
        gap_detector, next_dts_s = _GapDetector(self), dict[int, float]()
        for packet in self._read_packets():
            tick_s = float(packet.time_base)
            if packet.dts is not None and self.format_name in ("mpegts", "mpeg"):
                self._remove_discontinuity(packet, packet.dts * tick_s, next_dts_s)
            if offset := round(self.offset_s / tick_s):
                packet.pts, packet.dts = (
                    None if timestamp is None else timestamp + offset
                    for timestamp in (packet.pts, packet.dts)
                )
            gap_detector.add_packet(packet)
            yield packet
        gap_detector.check_end()

    def _read_packets(self) -> Iterator[Packet]:
        error_count = 0
        while True:
            try:
                for packet in self.container.demux():
                    if packet.size:
                        error_count = 0
                        yield packet
            except av.FFmpegError as error:
                if (error_count := error_count + 1) < _MAX_CONSECUTIVE_ERROR_COUNT:
                    continue
                self.damage.read_error = error.strerror
            return

    def _remove_discontinuity(
        self, packet: Packet, dts_s: float, next_dts_s: dict[int, float]
    ) -> None:
        """Update the offset where the clock jumps, as it does between concatenated recordings."""
        if packet.stream is None or packet.stream.type not in ("video", "audio"):
            return
        dts_s += self.offset_s
        jump_s = dts_s - next_dts_s.get(packet.stream_index, dts_s)
        duration_s = (packet.duration or 0) * float(packet.time_base)
        if not -_MAX_BACKWARD_JUMP_S - duration_s <= jump_s <= _MAX_FORWARD_JUMP_S:
            self.offset_s -= jump_s
            dts_s -= jump_s
            self.has_discontinuity = True
        next_dts_s[packet.stream_index] = dts_s + duration_s


class _GapDetector:
    """FFmpeg skips unparsable data and stops at a premature end without returning an error."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer, self._interval_s = demuxer, float(1 / demuxer.fps)
        self._end_s = self._max_gap_s = 0.0
        self._next_dts_s: float | None = None
        self._next_position: int | None = None
        self._suspect_frame_count = 0

    def add_packet(self, packet: Packet) -> None:
        if self._follows_skipped_bytes(packet) or packet.is_corrupt:
            self._suspect_frame_count = _MAX_GAP_DELAY
        tick_s = float(packet.time_base)
        duration_s = (packet.duration or 0) * tick_s or self._interval_s
        self._end_s = max(self._end_s, (packet.pts or packet.dts or 0) * tick_s + duration_s)
        if packet.stream_index != self._demuxer.stream.index or packet.dts is None:
            return
        dts_s = packet.dts * tick_s
        expected_s = dts_s if self._next_dts_s is None else self._next_dts_s
        # A gap alone is no damage, since the frame rate may vary.
        if self._suspect_frame_count and dts_s - expected_s > self._interval_s / 2:
            self._demuxer.damage.gaps_s.append((expected_s, dts_s))
        else:
            self._max_gap_s = max(self._max_gap_s, dts_s - expected_s)
        self._suspect_frame_count = max(self._suspect_frame_count - 1, 0)
        self._next_dts_s = dts_s + duration_s

    def check_end(self) -> None:
        container, stream = self._demuxer.container, self._demuxer.stream
        declared_s = (container.duration or 0) / av.time_base + self._demuxer.offset_s
        end_s = self._next_dts_s or 0
        match self._demuxer.format_name:
            case "mov":
                entry = stream.index_entries[-1] if len(stream.index_entries) else None
                is_truncated = entry is not None and entry.pos + entry.size > (container.size or 0)
            case "avi":
                declared_s = self._demuxer.convert_to_seconds(stream.frames)
                is_truncated = declared_s - end_s > self._max_gap_s + self._interval_s / 2
            case _:
                is_truncated = (
                    container.duration_estimation_method == "stream"
                    and declared_s - self._end_s > self._max_gap_s + _DURATION_TOLERANCE_S
                )
        if is_truncated:
            self._demuxer.damage.truncation_s = end_s, declared_s

    def _follows_skipped_bytes(self, packet: Packet) -> bool:
        if self._demuxer.format_name != "matroska" or packet.pos is None:
            return False
        expected = self._next_position or packet.pos
        size = packet.size + sum(side_data.data_size for side_data in packet.iter_sidedata())
        self._next_position = max(packet.pos, expected) + size  # laced packets share a position
        return packet.pos - expected > _MAX_MATROSKA_OVERHEAD_BYTES
