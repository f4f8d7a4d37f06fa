"""Writing processed frames as H.264 in MP4, with their source's timing, colour and sound."""

import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Array, Image
from rainrig_core.media.video import colour
from rainrig_core.media.video.audio import AudioCopier
from rainrig_core.media.video.demuxer import Demuxer
from rainrig_core.media.video.reader import VideoFrame, VideoReader

# A constant quantizer bounds the error whatever the content. This one keeps 45 dB even of noise.
_QUANTIZER = 10
# With `psy`, x264 would quantize the chroma of 4:4:4 twice as coarsely.
_X264_PARAMETERS = "cabac=1:8x8dct=1:psy=0:chroma-qp-offset=-3"
_KEYFRAME_INTERVAL_S = 2
_MIN_MOVIE_TIMESCALE = 48_000  # start offsets are rounded to it, and its default is 1,000
_MAX_SDR_RESIDUAL, _MAX_HDR_RESIDUAL = 2, 12  # in 8-bit levels


class VideoWriter:
    """A context manager that writes `path`, which is complete if the block raises nothing.

    With `lossless`, an 8-bit result is stored as RGB, and a deeper one as unquantized YUV.
    """

    def __init__(self, path: Path, reader: VideoReader, *, lossless: bool = False) -> None:
        self._reader, self._colour_space = reader, reader.colour_space
        self._format_name = _select_format(reader, lossless=lossless)
        self._reformatters = colour.ThreadReformatter(), colour.ThreadReformatter()
        self._durations: dict[int | None, int] = {}
        timescale = reader.demuxer.time_base.denominator
        options = {
            "movflags": "+faststart+write_colr",
            "movie_timescale": str(timescale * math.ceil(_MIN_MOVIE_TIMESCALE / timescale)),
        }
        with ExitStack() as stack, self._translate_errors():
            audio_source = Demuxer(reader.path)
            stack.callback(audio_source.container.close)
            self._container = av.open(path.absolute(), "w", "mp4", container_options=options)
            stack.callback(self._discard_output)
            self._stream = self._add_video_stream(lossless=lossless)
            self._audio = AudioCopier(audio_source, self._container, reader.demuxer.damage)
            self._container.start_encoding()
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup, self._translate_errors():
            if error_type is None:
                self._encode_frame(None)
                self._audio.finish_tracks()
                self._container.close()

    def list_omissions(self) -> list[str]:
        """Describe the source's tracks and projection metadata that the result lacks."""
        demuxer = self._reader.demuxer
        side_data = demuxer.stream.cctx.coded_side_data
        return [
            *(f"audio track {index} (unknown codec)" for index in self._audio.omitted_indices),
            *(f"subtitle track {stream.index}" for stream in demuxer.container.streams.subtitles),
            *(f"{kind} metadata" for kind in ("spherical", "stereo_3d") if kind in side_data),
        ]

    def convert_result(self, frame: VideoFrame, result: Image) -> av.VideoFrame:
        """Return `result`, which replaces `frame`, for `write_frame`. It is thread-safe."""
        reformatters = [local.reformatter for local in self._reformatters]
        result = self._reader.orient_as_source(result)
        if self._format_name == "rgb24":
            output = av.VideoFrame.from_ndarray(np.ascontiguousarray(result), "rgb24")
        else:
            space, format_name = self._colour_space, self._format_name
            output = space.convert_frame(frame.source, format_name, reformatters[0])
            output.make_writable()  # the decoder may still use it as a reference
            before, after = (
                space.convert_image(image, format_name, reformatters[1])
                for image in (self._reader.orient_as_source(frame.image), result)
            )
            limit = _MAX_HDR_RESIDUAL if space.tone_mapper else _MAX_SDR_RESIDUAL
            limit <<= colour.get_bit_depth(output) - 8
            for planes in zip(*map(_get_planes, (output, before, after)), strict=True):
                _apply_change(planes[0], planes[1], planes[2], limit)
        output.pts, output.duration = frame.source.pts, frame.source.duration
        output.time_base, output.pict_type = self._reader.demuxer.time_base, PictureType.NONE
        return output

    def write_frame(self, frame: av.VideoFrame) -> None:
        """Encode the next frame. The encoder's own threads continue after this call returns."""
        self._durations[frame.pts] = frame.duration
        with self._translate_errors():
            self._encode_frame(frame)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts)
            self._audio.copy_packets(self._reader.demuxer.convert_to_seconds(packet.pts or 0))
            self._container.mux(packet)

    def _add_video_stream(self, *, lossless: bool) -> av.VideoStream:
        reader, space, is_rgb = self._reader, self._colour_space, self._format_name == "rgb24"
        parameters = [
            _X264_PARAMETERS,
            f"qp={0 if lossless else _QUANTIZER}",
            f"keyint={math.ceil(_KEYFRAME_INTERVAL_S * reader.demuxer.fps)}",
            *_list_hdr_parameters(reader.first_frame),
        ]
        options = {"preset": "ultrafast", "x264-params": ":".join(parameters)}
        if _is_interlaced(reader) and not is_rgb:
            options["flags"] = "+ildct"  # each frame carries its field order
        codec_name = "libx264rgb" if is_rgb else "libx264"
        stream = self._container.add_stream(codec_name, reader.demuxer.fps, options)
        assert isinstance(stream, av.VideoStream)
        context, geometry = stream.cctx, reader.source_geometry
        context.width, context.height = geometry.size
        context.pix_fmt, context.thread_type = self._format_name, "FRAME"
        context.time_base = stream.time_base = reader.demuxer.time_base
        context.sample_aspect_ratio = geometry.pixel_aspect
        stream.set_display_matrix(geometry.residual_matrix)
        context.color_primaries, context.color_trc = space.primaries, space.transfer
        if is_rgb:
            context.colorspace, context.color_range = colour.RGB_MATRIX, ColorRange.JPEG
            return stream
        # Players guess differently for untagged video. Left untagged, it matches its source in all.
        is_guessed = space.matrix == colour.guess_matrix(geometry.size)
        context.colorspace = (
            colour.UNSPECIFIED if is_guessed and not space.is_matrix_tagged else space.matrix
        )
        context.color_range = space.range
        if "420" in self._format_name:
            context.chroma_sample_location = reader.first_frame.chroma_location
        return stream

    def _discard_output(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror) from error
            message = f"Can't encode {self._reader.path} as H.264 in MP4: {error.strerror}."
            raise PictureError(message) from error


def _is_interlaced(reader: VideoReader) -> bool:
    geometry = reader.source_geometry
    return (
        reader.first_frame.interlaced_frame and geometry.keeps_fields and not geometry.size[1] % 2
    )


def _select_format(reader: VideoReader, *, lossless: bool) -> str:
    """Return the smallest pixel format that holds the source's chroma and fits its size."""
    frame, (width, height) = reader.first_frame, reader.source_geometry.size
    is_deep = colour.get_bit_depth(frame) > 8 or reader.colour_space.tone_mapper
    if lossless and not is_deep:
        return "rgb24"
    is_grey = len(frame.format.components) < 3 and not colour.is_rgb(frame)
    has_half_width, has_half_height = (
        is_grey or get_chroma_side(4) < 4
        for get_chroma_side in (frame.format.chroma_width, frame.format.chroma_height)
    )
    if width % 2 or not has_half_width:
        subsampling = "444"
    elif height % (4 if _is_interlaced(reader) else 2) or not has_half_height:
        subsampling = "422"
    else:
        subsampling = "420"
    return f"yuv{subsampling}p10le" if is_deep else f"yuv{subsampling}p"


def _list_hdr_parameters(frame: av.VideoFrame) -> Iterator[str]:
    """Yield x264's parameters for the static HDR metadata, by which players tone-map."""
    if display := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        *fractions, has_primaries, has_luminance = struct.unpack_from("22i", bytes(display))
        if has_primaries and has_luminance:
            values = list(map(Fraction, fractions[::2], fractions[1::2], strict=True))
            red, green, blue, white = (
                f"({round(50_000 * x)},{round(50_000 * y)})"
                for x, y in zip(values[:8:2], values[1:8:2], strict=True)
            )
            luminance = f"({round(10_000 * values[9])},{round(10_000 * values[8])})"
            yield f"mastering-display=G{green}B{blue}R{red}WP{white}L{luminance}"
    if light_level := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        yield "cll={},{}".format(*struct.unpack_from("2I", bytes(light_level)))


def _get_planes(frame: av.VideoFrame) -> list[Array]:
    dtype = np.uint16 if colour.get_bit_depth(frame) > 8 else np.uint8
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def _apply_change(source: Array, before: Array, after: Array, max_residual: int) -> None:
    """Add the change from `before` to `after` to the plane `source`, in place.

    `before` is `source` after a round trip through 8-bit RGB, which rounds it and clips its gamut.
    So an unchanged sample stays exact. A changed one keeps at most `max_residual` of what was lost,
    lest clipped highlights show through a drop.
    """
    gain, loss = (
        cv2.threshold(cv2.subtract(*pair), max_residual, 0, cv2.THRESH_TRUNC)[1]
        for pair in ((source, before), (before, source))
    )
    changed = cv2.subtract(cv2.add(after, gain), loss)
    if source.dtype == np.uint16:
        np.minimum(changed, 1023, out=changed)
    cv2.copyTo(changed, cv2.compare(before, after, cv2.CMP_NE), source)
