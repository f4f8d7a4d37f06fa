"""Sequential reading of a video's frames, as a player shows them."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple, Self

import av

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Image, resize_image
from rainrig_core.media.codecs import MAX_PIXELS
from rainrig_core.media.video.colour import ColourSpace, ThreadReformatter
from rainrig_core.media.video.decoder import Decoder
from rainrig_core.media.video.demuxer import Demuxer
from rainrig_core.media.video.geometry import Geometry


class VideoFrame(NamedTuple):
    image: Image
    """Upright, cropped RGB. Its pixels are not square if the video's are not."""
    timestamp_s: float
    source: av.VideoFrame
    """The same pixels before conversion to RGB, in the reader's `source_geometry`."""


class VideoReader:
    """An open video, as a context manager. Only `convert_frame` is thread-safe.

    Raises:
        PictureError: The file is unreadable, or has no decodable frame.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.demuxer = path, Demuxer(path)
        self._local, self._geometry_lock = ThreadReformatter(), threading.Lock()
        with ExitStack() as stack, self._translate_errors():
            stack.callback(self.close)
            self.decoder = Decoder(self.demuxer)
            frames = self.decoder.decode_frames(self.decoder.iterate_packets())
            if (first_frame := next(frames, None)) is None:
                raise PictureError(f"Can't read {path}: none of its frames can be decoded.")
            self.first_frame = first_frame
            self.decoded_frames: Iterator[av.VideoFrame] = chain([first_frame], frames)
            """The remaining frames, for `convert_frame`."""
            self.colour_space = self._get_colour_space(first_frame)
            self.colour_space.apply_tags(first_frame)
            self.geometry = self.source_geometry = Geometry(self.demuxer.stream, first_frame)
            # Transposing 4:2:2 would resample its chroma, so such a result keeps the rotation.
            is_422 = first_frame.format.chroma_width(4) < first_frame.format.chroma_height(4)
            if self.geometry.is_transposed and is_422:
                self.source_geometry = Geometry(
                    self.demuxer.stream, first_frame, applies_rotation=False
                )
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[VideoFrame]:
        return map(self.convert_frame, self.decoded_frames)

    def close(self) -> None:
        self.demuxer.container.close()

    def seek_to(self, timestamp: int) -> None:
        """Restart `decoded_frames` at about the last keyframe before `timestamp`, or end it."""
        try:
            self.demuxer.seek_to(timestamp)
        except av.FFmpegError:  # a raw stream is not seekable
            self.decoded_frames = iter(())
            return
        packets = dropwhile(lambda packet: not packet.is_keyframe, self.decoder.iterate_packets())
        self.decoded_frames = self.decoder.decode_frames(packets)

    def convert_frame(self, frame: av.VideoFrame) -> VideoFrame:
        assert frame.pts is not None
        timestamp_s = self.demuxer.convert_to_seconds(frame.pts)
        with self._translate_errors():
            colour_space = self._get_colour_space(frame)
            colour_space.apply_tags(frame)
            with self._geometry_lock:
                source = upright = self.geometry.transform_frame(frame)
                if self.source_geometry is not self.geometry:
                    source = self.source_geometry.transform_frame(frame)
            image = colour_space.convert_to_image(upright, self._local.reformatter)
        return VideoFrame(image, timestamp_s, source)

    def orient_as_source(self, image: Image) -> Image:
        """Return an upright `image` in the orientation of a frame's `source`."""
        is_upright = self.source_geometry is self.geometry
        return image if is_upright else self.geometry.undo_transposition(image)

    def stretch_image(self, image: Image) -> Image:
        """Return a frame's `image` with square pixels. Neither side shrinks."""
        (width, height), aspect = self.geometry.size, float(self.geometry.pixel_aspect)
        size = round(width * max(aspect, 1)), round(height / min(aspect, 1))
        if size[0] * size[1] > MAX_PIXELS:
            raise PictureError(f"{self.path} is past the limit of {MAX_PIXELS:,} pixels.")
        return image if size == (width, height) else resize_image(image, size)

    def describe_damage(self) -> str | None:
        """Return an error message for the damage in the part that has been read, if any."""
        return self.demuxer.damage.describe_damage(self.path)

    def _get_colour_space(self, frame: av.VideoFrame) -> ColourSpace:
        size = self.first_frame.width, self.first_frame.height
        return ColourSpace.from_frame(frame, self.demuxer.stream.cctx.name, size)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise PictureError(f"Can't decode {self.path}: {error.strerror}.") from error
