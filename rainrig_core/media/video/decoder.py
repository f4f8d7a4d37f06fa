"""Decoding a video track past any damage, with strictly increasing timestamps."""

from collections.abc import Callable, Iterator
from itertools import chain

import av

from rainrig_core.errors import PictureError
from rainrig_core.media.codecs import MAX_PIXELS
from rainrig_core.media.video.demuxer import Demuxer, Packet

_MAX_PLACEHOLDER_BYTES = 19  # an MPEG-4 part 2 packet up to this size may hold no frame
_PROGRESSIVE = 1  # in `AVFieldOrder`, after "unknown"
_FORMATS_WITH_PTS = ("mov", "matroska", "mpegts", "flv")


class Decoder:
    """Decodes on one thread, because with more FFmpeg does not reliably flag damaged frames."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer, self._context = demuxer, demuxer.stream.cctx
        if self._context.width * self._context.height > MAX_PIXELS:
            raise PictureError(f"{demuxer.path} is past the limit of {MAX_PIXELS:,} pixels.")
        self._context.thread_count = 1
        self._context.options = {"max_pixels": str(2 * MAX_PIXELS)}
        if self._context.name == "hevc":  # it has no error concealment, and would flag nothing
            self._context.options["err_detect"] = "explode"
        self._has_pts = demuxer.format_name in _FORMATS_WITH_PTS or not self._context.has_b_frames
        self._is_h264 = self._context.name == "h264"
        # Each field of interlaced H.264 may have its own packet, and VP8 has invisible frames.
        self._has_frameless_packets = self._context.name == "vp8" or (
            self._is_h264 and self._context.field_order > _PROGRESSIVE
        )
        self.is_needed: Callable[[int], bool] | None = None
        """If set, frames whose timestamps it rejects may be skipped. They are logged as lost."""
        self._nominal_duration = max(1, round(1 / (demuxer.fps * demuxer.time_base)))
        self._start: int | None = None
        self.has_repeated_timestamps = False

    def is_shown(self, packet: Packet) -> bool:
        """Return False if an edit list hides `packet`, or it leads an open GOP at the start."""
        is_leading = self._start is not None and packet.pts is not None and packet.pts < self._start
        return not packet.is_discard and not is_leading

    def predict_timestamp(self, packet: Packet) -> int | None:
        """Return the timestamp of the one frame in `packet`, or None if only decoding can tell."""
        is_placeholder = self._context.name == "mpeg4" and packet.size <= _MAX_PLACEHOLDER_BYTES
        is_predictable = self._has_pts and not self._has_frameless_packets and not is_placeholder
        return packet.pts if is_predictable else None

    def iterate_packets(self) -> Iterator[Packet]:
        is_first = True
        for packet in self._demuxer.iterate_packets():
            if packet.stream_index == self._demuxer.stream.index:
                if is_first:
                    self._start, is_first = packet.pts if packet.is_keyframe else None, False
                yield packet

    def decode_frames(self, packets: Iterator[Packet]) -> Iterator[av.VideoFrame]:
        """Yield the frames of `packets`, with `pts` and `duration` set."""
        damage = self._demuxer.damage
        previous: tuple[int, int] | None = None  # the last frame's timestamp and duration
        for frame in self._decode_packets(packets):
            pts = frame.pts if self._has_pts else frame.best_effort_timestamp
            if pts is None:
                pts = sum(previous or ())
            elif previous and pts <= previous[0]:
                pts, self.has_repeated_timestamps = previous[0] + 1, True
            frame.pts, frame.duration = previous = pts, frame.duration or self._nominal_duration
            if frame.is_corrupt:
                damage.concealed_frames_s.add(self._demuxer.convert_to_seconds(pts))
            yield frame

    def _decode_packets(self, packets: Iterator[Packet]) -> Iterator[av.VideoFrame]:
        """Log the packets that raise an error, and those for which no frame is returned."""
        pending, latest = set[int](), 0
        for packet in chain(packets, [None]):
            if packet is not None:
                candidates = packet.pts, packet.dts, latest + self._nominal_duration
                latest = next(value for value in candidates if value is not None)
                if self.is_shown(packet) and self.predict_timestamp(packet) is not None:
                    pending.add(latest)
                if self.is_needed and self._is_h264:
                    is_skippable = latest in pending and not self.is_needed(latest)
                    self._context.skip_frame = "NONREF" if is_skippable else "DEFAULT"
            try:
                frames = self._context.decode(packet)
            except av.FFmpegError:
                frames = []
                # A failed H.264 packet may still return its frame, so a pending one is logged then.
                if packet is not None and self.is_shown(packet) and latest not in pending:
                    self._log_lost_frames({latest})
            for frame in frames:
                if frame.interlaced_frame and self._is_h264:
                    self._has_frameless_packets = True
                    pending.clear()
                if frame.pts is not None:
                    passed = {timestamp for timestamp in pending if timestamp <= frame.pts}
                    pending -= passed
                    self._log_lost_frames(passed - {frame.pts})
                yield frame
        self._log_lost_frames(pending)

    def _log_lost_frames(self, timestamps: set[int]) -> None:
        self._demuxer.damage.lost_frames_s.update(map(self._demuxer.convert_to_seconds, timestamps))
