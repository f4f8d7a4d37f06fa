"""Cropping, rotating and mirroring decoded frames as their container prescribes."""

import struct
from fractions import Fraction
from typing import NamedTuple

import av
import av.filter
import numpy as np

from rainrig_core.media.arrays import Image, Size

type _Filters = list[tuple[str, str]]


class _FrameLayout(NamedTuple):
    size: Size
    pixel_aspect: Fraction
    format_name: str
    colorspace: int
    color_range: int


class Geometry:
    """Makes frames upright, and fits later frames of another size into that of the first.

    Rotations by 90 or 270 degrees are applied only with `applies_rotation`.
    """

    def __init__(
        self, stream: av.VideoStream, first_frame: av.VideoFrame, *, applies_rotation: bool = True
    ) -> None:
        self._context = stream.cctx
        # Top, bottom, left and right. The decoder applies only the codec's own cropping.
        margins = struct.unpack(
            "<4I", self._context.coded_side_data.get("frame_cropping", bytes(16))
        )
        self._margins: tuple[int, ...] = margins
        side_data = first_frame.side_data.get("DISPLAYMATRIX")
        matrix = struct.unpack("9i", bytes(side_data)) if side_data else (1, 0, 0, 0, 1)
        a, b, _, c, d = matrix[:5]  # the pixel (x, y) is displayed at (ax + cy, bx + dy)
        self.is_transposed = applies_rotation and a == d == 0 and b * c != 0
        is_axis_aligned = self.is_transposed or b == c == 0
        self._steps = (-1 if b + d < 0 else 1), (-1 if a + c < 0 else 1)
        self.residual_matrix = None if is_axis_aligned else matrix
        """The rotation that is not applied to the frames, and so is left to the player."""
        self._orientation_filters: _Filters = [
            (name, argument)
            for name, argument, is_needed in (
                ("transpose", "cclock_flip", self.is_transposed),
                ("hflip", "", a + c < 0),
                ("vflip", "", b + d < 0),
            )
            if is_needed and is_axis_aligned
        ]
        self.keeps_fields = not is_axis_aligned or (not self.is_transposed and d > 0)
        """Whether the even and odd rows of an interlaced frame stay what they are."""
        self._first_codec_aspect = self._get_codec_aspect()
        self._stored_aspect = Fraction(1) * (stream.sample_aspect_ratio or 1)
        self._layout = self._get_layout(first_frame)
        self.size, self.pixel_aspect = self._get_upright_layout(self._layout)
        """The size of every frame that `transform_frame` returns, and the shape of its pixels."""
        self.is_resized = False
        """Whether any frame so far had another size than the first."""
        self._graph = self._build_graph(self._layout)

    def transform_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        if (layout := self._get_layout(frame)) != self._layout:
            self._layout, self._graph = layout, self._build_graph(layout)
        if self._graph is None:
            return frame
        self._graph.vpush(frame)
        upright = self._graph.vpull()
        upright.pts, upright.duration = frame.pts, frame.duration
        return upright

    def undo_transposition(self, image: Image) -> Image:
        """Return an upright `image` of a transposed video in its stored orientation."""
        row_step, column_step = self._steps
        return np.ascontiguousarray(image[::row_step, ::column_step].swapaxes(0, 1))

    def _get_codec_aspect(self) -> Fraction:
        return Fraction(1) * (self._context.sample_aspect_ratio or 1)

    def _get_layout(self, frame: av.VideoFrame) -> _FrameLayout:
        size, aspect = (frame.width, frame.height), self._stored_aspect
        # The decoder's value runs ahead of its frames, so it is read only where their size changes.
        if previous := getattr(self, "_layout", None):
            codec_aspect = aspect * self._get_codec_aspect() / self._first_codec_aspect
            aspect = previous.pixel_aspect if size == previous.size else codec_aspect
        return _FrameLayout(size, aspect, frame.format.name, frame.colorspace, frame.color_range)

    def _get_cropped_size(self, size: Size) -> Size:
        top, bottom, left, right = self._margins
        width, height = size[0] - left - right, size[1] - top - bottom
        return (width, height) if width > 0 and height > 0 else size

    def _get_upright_layout(self, layout: _FrameLayout) -> tuple[Size, Fraction]:
        width, height = self._get_cropped_size(layout.size)
        if self.is_transposed:
            return (height, width), 1 / layout.pixel_aspect
        return (width, height), layout.pixel_aspect

    def _build_graph(self, layout: _FrameLayout) -> av.filter.Graph | None:
        filters = self._orientation_filters
        if (cropped := self._get_cropped_size(layout.size)) != layout.size:
            top, _, left, _ = self._margins
            filters = [("crop", f"{cropped[0]}:{cropped[1]}:{left}:{top}:exact=1"), *filters]
        (width, height), aspect = self._get_upright_layout(layout)
        if (width, height) != self.size:
            self.is_resized = True
            filters = filters + self._list_fit_filters(width * aspect / height / self.pixel_aspect)
        if not filters:
            return None
        graph = av.filter.Graph()
        graph.threads = 1  # threads would not survive a DataLoader's fork
        source = (
            f"video_size={layout.size[0]}x{layout.size[1]}:pix_fmt={layout.format_name}:"
            f"time_base=1/1:colorspace={layout.colorspace}:range={layout.color_range}"
        )
        nodes = [("buffer", source), *filters, ("buffersink", "")]
        graph.link_nodes(*(graph.add(name, argument or None) for name, argument in nodes))
        graph.configure()
        return graph

    def _list_fit_filters(self, frame_aspect: Fraction) -> _Filters:
        """Scale to `size`, between black bars if `frame_aspect` differs from it visibly."""
        width, height = self.size
        if abs(frame_aspect * height / width - 1) < 0.02:
            return [("scale", f"{width}:{height}:flags=bicubic")]
        fitted_width = max(1, min(width, round(height * frame_aspect)))
        fitted_height = max(1, min(height, round(width / frame_aspect)))
        # `pad` would round an odd size down in a subsampled format.
        return [
            ("scale", f"{fitted_width}:{fitted_height}:flags=bicubic"),
            ("format", "yuv444p|yuvj444p|yuv444p10le|gbrp"),
            ("pad", f"{width}:{height}:-1:-1"),
        ]
