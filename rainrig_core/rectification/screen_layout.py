"""The placement of images on the screen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core.media import Image, Size, resize_image


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def from_margin(cls, size: Size, margin: int = 0) -> Rect:
        return cls(margin, margin, size[0] - 2 * margin, size[1] - 2 * margin)

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


class ScreenLayout:
    """Scales images to fill the screen inside its tags, in a grid if there are several."""

    def __init__(self, screen: Size, area: Rect, padding_px: int) -> None:
        self._screen, self.area, self._padding_px = screen, area, padding_px

    def arrange_images(self, sizes: Sequence[Size], slot_count: int = 1) -> list[Rect]:
        def get_cell_size(columns: int) -> Size:
            return self.area.width // columns, self.area.height // math.ceil(slot_count / columns)

        columns = max(
            range(1, slot_count + 1),
            key=lambda count: self._compute_scale(sizes[0], get_cell_size(count)),
        )
        cell_width, cell_height = get_cell_size(columns)
        rects = []
        for index, size in enumerate(sizes):
            scale = self._compute_scale(size, get_cell_size(columns))
            width, height = (max(1, math.floor(side * scale)) for side in size)
            x = self.area.x + index % columns * cell_width + (cell_width - width) // 2
            y = self.area.y + index // columns * cell_height + (cell_height - height) // 2
            rects.append(Rect(x, y, width, height))
        return rects

    def compose_screen(self, images: Sequence[Image], rects: Sequence[Rect]) -> Image:
        """Draw each image in its rectangle on a black screen, padded by edge replication.

        Without the padding, blur would darken the outermost pixels of every stored frame.
        """
        canvas = np.zeros((self._screen[1], self._screen[0], 3), np.uint8)
        for image, rect in zip(images, rects, strict=True):
            padding = self._padding_px + min(
                rect.width // image.shape[1], rect.height // image.shape[0]
            )
            outer = Rect(
                rect.x - padding,
                rect.y - padding,
                rect.width + 2 * padding,
                rect.height + 2 * padding,
            )
            scaled = resize_image(image, rect.size)
            cv2.copyMakeBorder(
                scaled,
                padding,
                padding,
                padding,
                padding,
                cv2.BORDER_REPLICATE,
                canvas[outer.slices],
            )
        return canvas

    def _compute_scale(self, size: Size, cell_size: Size) -> float:
        """Return the largest scale that fits with a border of `_padding_px` and one image pixel."""
        return min(
            (available - 2 * self._padding_px) / (side + 2)
            for available, side in zip(cell_size, size, strict=True)
        )
