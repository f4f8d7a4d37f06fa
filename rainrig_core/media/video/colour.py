"""The colour description of a video, and conversion between its frames and 8-bit RGB."""

import threading
from dataclasses import dataclass
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from rainrig_core.media.arrays import Image, Size
from rainrig_core.media.video.tone_mapping import ToneMapper, get_tone_mapper

# The code points of ITU-T H.273
RGB_MATRIX, BT709, UNSPECIFIED, BT601_MATRIX, BT2020 = 0, 1, 2, 6, 9
_UNTAGGED = (0, UNSPECIFIED, 3)  # 0 and 3 are reserved, except that 0 is the matrix of RGB


def guess_matrix(size: Size) -> int:
    """Return the matrix that players assume for an untagged video of `size`."""
    return BT709 if size[0] >= 1280 or size[1] > 576 else BT601_MATRIX


def is_rgb(frame: av.VideoFrame) -> bool:
    return frame.format.is_rgb or frame.format.has_palette


def get_bit_depth(frame: av.VideoFrame) -> int:
    return max(component.bits for component in frame.format.components)


class ThreadReformatter(threading.local):
    """A reformatter for each thread. It caches the setup of one conversion."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


@dataclass(frozen=True)
class ColourSpace:
    matrix: int
    """The YUV matrix: the tagged one, or else a guess."""
    is_matrix_tagged: bool
    is_full_range: bool
    primaries: int
    transfer: int

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, codec_name: str, size: Size) -> Self:
        """Read the tags of `frame`. `size` is the stored size of the video's first frame."""
        primaries, transfer = (
            UNSPECIFIED if value in _UNTAGGED else value
            for value in (frame.color_primaries, frame.color_trc)
        )
        if is_rgb(frame):  # the matrix and range describe the frame once it is converted to YUV
            return cls(BT709, True, False, primaries, transfer)
        is_tagged = frame.colorspace not in _UNTAGGED
        if is_tagged:
            matrix = frame.colorspace
        elif primaries == BT2020:
            matrix = BT2020
        else:  # OpenCV and Xvid write MPEG-4 part 2 in BT.601 at any size
            matrix = BT601_MATRIX if codec_name == "mpeg4" else guess_matrix(size)
        is_full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        return cls(matrix, is_tagged, is_full_range, primaries, transfer)

    @property
    def range(self) -> ColorRange:
        return ColorRange.JPEG if self.is_full_range else ColorRange.MPEG

    @property
    def tone_mapper(self) -> ToneMapper | None:
        return get_tone_mapper(self.transfer, self.primaries)

    def apply_tags(self, frame: av.VideoFrame) -> None:
        """Replace what is unspecified in `frame`, for which FFmpeg would assume BT.601."""
        frame.color_primaries, frame.color_trc = self.primaries, self.transfer
        if not is_rgb(frame):
            frame.colorspace, frame.color_range = self.matrix, self.range

    def convert_to_image(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
        """Return the pixels of a tagged `frame` as RGB. HDR is tone-mapped."""
        tone_mapper = self.tone_mapper
        rgb = reformatter.reformat(
            frame,
            format="rgb48le" if tone_mapper else "rgb24",
            interpolation=Interpolation.BICUBIC,
            src_color_range=frame.color_range,
            threads=1,
        )
        pixels = rgb.to_ndarray(copy=True if rgb is frame else None)
        if tone_mapper:
            return tone_mapper.convert_to_sdr(pixels)
        return np.ascontiguousarray(pixels, np.uint8)

    def convert_image(
        self, image: Image, format_name: str, reformatter: VideoReformatter
    ) -> av.VideoFrame:
        """Invert `convert_to_image`, into the YUV format `format_name`."""
        if tone_mapper := self.tone_mapper:
            frame = av.VideoFrame.from_numpy_buffer(tone_mapper.convert_to_hdr(image), "rgb48le")
        else:
            frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), "rgb24")
        return self.convert_frame(frame, format_name, reformatter, Interpolation.AREA)

    def convert_frame(
        self,
        frame: av.VideoFrame,
        format_name: str,
        reformatter: VideoReformatter,
        interpolation: Interpolation = Interpolation.BICUBIC,
    ) -> av.VideoFrame:
        """Return a tagged `frame` in this colour space and in the YUV format `format_name`."""
        return reformatter.reformat(
            frame,
            format=format_name,
            dst_colorspace=self.matrix,
            interpolation=interpolation,
            src_color_range=frame.color_range,
            dst_color_range=self.range,
            threads=1,
        )
