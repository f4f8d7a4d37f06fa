"""Small random binary codes along the screen's edge, regenerated for every shot.

They identify the screen in a photo for any image content, and they track the camera. They lie
outside the images, and are sparse and dim, because drops refract light from a wide angle.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rainrig_core.digests import create_rng
from rainrig_core.media import Array, Image, Size
from rainrig_core.rectification.screen_layout import Rect, ScreenLayout

ROWS, COLUMNS = 2, 10
TAG_LEVEL = 170

_PITCH_CELLS = 14
_MAX_TAG_COUNT = 88


@dataclass(frozen=True)
class TagRing:
    screen: Size
    cell: int
    """The side of one cell of a code, in screen pixels."""

    @classmethod
    def create_decodable(cls, screen: Size, density: float, blur_px: float) -> TagRing:
        """Return the smallest decodable tags for a camera's `density` and `blur_px`."""
        return cls(screen, math.ceil(max(3, min(screen) / 360, 2.5 / density, 3 * blur_px)))

    @property
    def padding_px(self) -> int:
        """The width of a tag's black border."""
        return math.ceil(self.cell / 2)

    @property
    def layout(self) -> ScreenLayout:
        margin = ROWS * self.cell + 2 * self.padding_px + self.cell
        return ScreenLayout(
            self.screen, Rect.from_margin(self.screen, margin), padding_px=self.cell
        )

    @cached_property
    def tag_rects(self) -> list[tuple[int, Rect]]:
        """Each tag's side of the screen (top, bottom, left, right) and its rectangle."""
        (width, height), long, short = self.screen, COLUMNS * self.cell, ROWS * self.cell
        pitch = max(_PITCH_CELLS * self.cell, 2 * (width + height) / _MAX_TAG_COUNT)

        def list_offsets(side: int, corner: int) -> list[int]:
            available = side - 2 * corner - long
            return [
                round(corner + x)
                for x in np.linspace(0, available, max(2, int(available / pitch) + 1))
            ]

        margin, corner = self.padding_px, short + 4 * self.padding_px
        rects = []
        for side, y in enumerate((margin, height - margin - short)):
            rects += [(side, Rect(x, y, long, short)) for x in list_offsets(width, margin)]
        for side, x in enumerate((margin, width - margin - short), start=2):
            rects += [(side, Rect(x, y, short, long)) for y in list_offsets(height, corner)]
        return rects

    def generate_code(self, *key: object) -> Array:
        """Return the code that is seeded by `key`. Half of each tag's cells are lit."""
        squares = np.tile(np.arange(ROWS * COLUMNS) % 2, (len(self.tag_rects), 1)).astype(np.uint8)
        return create_rng("tags", *key).permuted(squares, axis=1).reshape(-1, ROWS, COLUMNS)

    def draw_tags(self, canvas: Image, code: Array) -> Image:
        upscaled = (code * TAG_LEVEL).repeat(self.cell, 1).repeat(self.cell, 2)
        for (side, rect), tag in zip(self.tag_rects, upscaled, strict=True):
            canvas[rect.slices] = (tag if side < 2 else tag.T)[..., None]
        return canvas

    def get_pixel_coordinates(self, pad: int, step: int = 1) -> Array:
        """Return screen (x, y) of each tag and a border of `pad`, with vertical tags transposed."""
        along, across = np.meshgrid(
            np.arange(-pad, COLUMNS * self.cell + pad, step),
            np.arange(-pad, ROWS * self.cell + pad, step),
        )
        horizontal, vertical = np.dstack([along, across]), np.dstack([across, along])
        patches = [
            (horizontal if side < 2 else vertical) + rect[:2] for side, rect in self.tag_rects
        ]
        return np.array(patches, float)
