"""Carrying a video's audio tracks over to its result."""

import errno
import math
from collections.abc import Iterator
from typing import cast

import av
from av.container import OutputContainer

from rainrig_core.media.video.damage import DamageLog
from rainrig_core.media.video.demuxer import Demuxer, Packet

_MP4_CODECS = ("aac", "mp3", "mp2", "ac3", "eac3", "dts", "opus", "flac", "alac")
_MAX_FLAC_CHANNEL_COUNT = 8


class AudioCopier:
    """Copies each track's packets. A codec that MP4 players lack is converted without loss."""

    def __init__(self, demuxer: Demuxer, output: OutputContainer, damage: DamageLog) -> None:
        self._output, self._damage = output, damage
        self._streams: dict[int, av.AudioStream] = {}
        self._transcoded_indices: set[int] = set()
        self._last_dts: dict[int, int] = {}
        self.omitted_indices: list[int] = []
        for source in demuxer.container.streams.audio:
            if source.cctx is None or not source.cctx.sample_rate or not source.cctx.channels:
                self.omitted_indices.append(source.index)
                continue
            stream = self._streams[source.index] = self._add_stream(source)
            stream.disposition = source.disposition
            stream.metadata.update(
                {key: value for key, value in source.metadata.items() if key == "language"}
            )
            if title := source.metadata.get("title") or source.metadata.get("name"):
                stream.metadata["title"] = title
        self._packets: Iterator[Packet] = demuxer.iterate_packets() if self._streams else iter(())
        self._time_s = -math.inf

    def copy_packets(self, end_s: float) -> None:
        """Continue until any track, video included, reaches `end_s`."""
        while self._time_s <= end_s and (packet := next(self._packets, None)) is not None:
            if packet.dts is not None and packet.stream and packet.stream.type != "subtitle":
                self._time_s = packet.dts * float(packet.time_base)
            if packet.stream_index in self._streams:
                try:
                    self._copy_packet(packet)
                except (av.FFmpegError, ValueError) as error:
                    # Some decoders return -1 for bad data, which reads as EPERM.
                    if isinstance(error, OSError) and error.errno != errno.EPERM:
                        raise
                    self._damage.lost_audio_s.add(max(self._time_s, 0))

    def finish_tracks(self) -> None:
        self.copy_packets(math.inf)
        for index in self._transcoded_indices:
            self._output.mux(self._streams[index].encode(None))

    def _add_stream(self, source: av.AudioStream) -> av.AudioStream:
        context = source.cctx
        if context.codec.canonical_name in _MP4_CODECS:
            return self._output.add_stream_from_template(source)
        self._transcoded_indices.add(source.index)
        is_16_bit = context.format is not None and context.format.bits <= 16
        fits_flac = context.channels <= _MAX_FLAC_CHANNEL_COUNT
        stream = self._output.add_stream("flac" if fits_flac else "pcm_s32le", context.sample_rate)
        assert isinstance(stream, av.AudioStream)
        is_unnamed = context.layout.name.endswith("channels")
        stream.cctx.layout = f"{context.channels}c" if is_unnamed and fits_flac else context.layout
        stream.cctx.format = "s16" if is_16_bit and fits_flac else "s32"
        return stream

    def _copy_packet(self, packet: Packet) -> None:
        index = packet.stream_index
        if index in self._transcoded_indices:
            for frame in cast("av.Packet[av.AudioStream]", packet).decode():
                for encoded_packet in self._streams[index].encode(frame):
                    self._write_packet(index, encoded_packet)
        else:
            packet.stream = self._streams[index]
            self._write_packet(index, packet)

    def _write_packet(self, index: int, packet: Packet) -> None:
        """Write `packet`, unless it repeats earlier audio, as the pre-roll of an edit does."""
        if packet.dts is None:
            packet.pts = packet.dts = self._last_dts.get(index, 0) + (packet.duration or 1)
        if packet.dts > self._last_dts.get(index, -math.inf):
            self._last_dts[index] = packet.dts
            self._output.mux(packet)
