"""Mask files as they are stored, before any value is interpreted as a class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from rainrig_core.media.arrays import Array, Image
from rainrig_core.media.codecs import open_image

VOID = 255
"""The id of pixels that belong to no class. They are neither trained on nor scored."""

Colour = tuple[int, int, int]
BLACK = (0, 0, 0)

_MAX_VALUE_COUNT = 256
_SAMPLED_LINE_COUNT = 32
_MAX_MASK_COLOUR_COUNT = 48
_MIN_MASK_UNIFORMITY = 0.6


class MaskValue(NamedTuple):
    """One distinct pixel value of a mask."""

    level: float | None
    """The grey level, or None if the colour is not grey."""
    colour: Colour | None
    """None if `level` is not an 8-bit integer."""
    alpha: int = 255
    palette_index: int | None = None

    @property
    def number(self) -> float | None:
        """The number that the file stores."""
        return self.level if self.palette_index is None else self.palette_index

    @property
    def brightness(self) -> float:
        """The highest channel, composited over black."""
        return (max(self.colour) if self.colour else self.level or 0) * self.alpha / 255


@dataclass(frozen=True, slots=True)
class MaskFormat:
    path: Path
    is_rgb: bool = False
    palette: tuple[Colour, ...] = ()
    inexact_reason: str | None = None
    """Why the file can't hold exact ids, as a predicate: "is a lossy JPEG file"."""


@dataclass(frozen=True, slots=True)
class MaskSummary:
    """Everything about one mask that determines its encoding."""

    format: MaskFormat
    values: dict[int, MaskValue]
    """The values in use, by code."""
    pixel_counts: dict[int, int]
    gradient_counts: tuple[int, int, int]
    """In a sample of lines: pixels, changes of value, and pixels on a monotonic ramp."""


@dataclass(frozen=True)
class Mask:
    """A mask of any format in indexed form: a pixel with code `c` has the value `values[c]`."""

    format: MaskFormat
    codes: Image
    values: Sequence[MaskValue]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def compute_summary(self, histogram: Array | None = None) -> MaskSummary:
        """`histogram` has the pixel count of each code, if the caller has already computed it."""
        if histogram is None:
            histogram = cv2.calcHist([self.codes], [0], None, [256], [0, 256]).ravel()
        counts = {code: int(histogram[code]) for code in np.flatnonzero(histogram).tolist()}
        values = {code: self.values[code] for code in counts}
        return MaskSummary(self.format, values, counts, _count_gradients(self.codes))


def load_mask(path: Path) -> Mask:
    """Read a mask file upright, without changing its values."""
    with open_image(path) as (data, image):
        reason = f"is a lossy {image.format} file" if _is_lossy(image, data) else None
        if image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", None)):
            # Pillow keeps only the high byte of these, which is 0 for every small id.
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
            pixels = np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))
            if (pixels == pixels[..., :1]).all():
                return _index_levels(pixels[..., 0], MaskFormat(path, inexact_reason=reason))
        PIL.ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("1", "P"):
            return _index_palette(image, path)
        if len(image.getbands()) == 1:
            return _index_levels(np.asarray(image), MaskFormat(path, inexact_reason=reason))
        mask_format = MaskFormat(path, is_rgb=image.mode != "LA", inexact_reason=reason)
        return _index_colours(np.asarray(image.convert("RGBA")), mask_format)


def is_mask(image: Image) -> bool:
    """Detect whether an image is a colour-coded mask rather than a photograph.

    Args:
        image: A `uint8` RGB array.

    Returns:
        True if it consists of uniform regions in 2 to 48 colours.
    """
    step = max(1, min(image.shape[:2]) // 64)
    colours = image[::step, ::step].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    is_uniform = (colours[1:, 1:] == colours[:-1, 1:]) & (colours[1:, 1:] == colours[1:, :-1])
    if is_uniform.sum() <= _MIN_MASK_UNIFORMITY * is_uniform.size:
        return False
    return 2 <= len(np.unique(colours)) <= _MAX_MASK_COLOUR_COUNT


def _is_lossy(image: PIL.Image.Image, data: bytes) -> bool:
    if image.format == "WEBP":
        return b"VP8L" not in data
    return image.format in ("JPEG", "MPO", "AVIF", "HEIF") or "jpeg" in str(
        image.info.get("compression")
    )


def _make_level_value(level: float) -> MaskValue:
    return MaskValue(level, (int(level),) * 3 if level in range(256) else None)


def _make_colour_value(rgba: Iterable[int], palette_index: int | None = None) -> MaskValue:
    red, green, blue, alpha = rgba
    return MaskValue(
        red if red == green == blue else None, (red, green, blue), alpha, palette_index
    )


_GREY_VALUES = tuple(map(_make_level_value, range(256)))


def _index_palette(image: PIL.Image.Image, path: Path) -> Mask:
    if image.mode == "1":
        codes, entries = (np.asarray(image) != 0).view(np.uint8), [*BLACK, 255, *[255] * 4]
    else:
        image.apply_transparency()
        codes, entries = np.asarray(image), image.getpalette("RGBA") or []
    palette, values = _parse_palette(bytes(entries))
    return Mask(MaskFormat(path, palette=palette), codes, values)


@lru_cache(64)
def _parse_palette(entries: bytes) -> tuple[tuple[Colour, ...], tuple[MaskValue, ...]]:
    """The identity palette is equivalent to none. Indices past the last entry have no colour."""
    values = [
        _make_colour_value(entries[4 * index : 4 * index + 4], index)
        for index in range(len(entries) // 4)
    ]
    if len(values) != 1 and all(value.level == value.palette_index for value in values):
        return (), _GREY_VALUES
    palette = tuple(value.colour or BLACK for value in values)
    values += [MaskValue(None, None, palette_index=index) for index in range(len(values), 256)]
    return palette, tuple(values)


def _index_levels(levels: Array, mask_format: MaskFormat) -> Mask:
    if levels.dtype == np.uint8:
        return Mask(mask_format, levels, _GREY_VALUES)
    distinct = _find_distinct_levels(levels)
    if len(distinct) > _MAX_VALUE_COUNT:
        full_scale = get_full_scale(float(np.nanmax(distinct)))
        return _quantize_levels(
            np.nan_to_num(levels) * (255 / full_scale), mask_format, len(distinct)
        )
    values = [
        _make_level_value(int(level) if level.is_integer() else level)
        for level in distinct.tolist()
    ]
    return Mask(mask_format, distinct.searchsorted(levels).astype(np.uint8), values)


def _index_colours(rgba: Image, mask_format: MaskFormat) -> Mask:
    packed = rgba.view("<u4").ravel()
    starts = _find_run_starts(packed)
    distinct, run_codes = np.unique(packed[starts], return_inverse=True)
    colours = distinct.view(np.uint8).reshape(-1, 4)
    if len(distinct) > _MAX_VALUE_COUNT:
        return _quantize_levels(
            rgba[..., :3].max(axis=2) * (rgba[..., 3] / 255), mask_format, len(distinct)
        )
    if len(colours) > 1 and not colours[:, 3].any():  # an alpha channel that was never filled
        colours[:, 3] = 255
    codes = run_codes.astype(np.uint8).repeat(np.diff(starts, append=packed.size))
    values = [_make_colour_value(colour) for colour in colours.tolist()]
    return Mask(mask_format, codes.reshape(rgba.shape[:2]), values)


def get_full_scale(max_level: float) -> int:
    """Return the level of white in a mask whose highest level is `max_level`."""
    return 1 if max_level <= 1 else 255 if max_level <= 255 else 65535


def _quantize_levels(levels: Array, mask_format: MaskFormat, value_count: int) -> Mask:
    """Reduce a mask with more values than codes to 8-bit brightness, which can be thresholded."""
    reason = mask_format.inexact_reason or f"has {value_count:,} distinct values"
    codes = levels.round().clip(0, 255).astype(np.uint8)
    return Mask(MaskFormat(mask_format.path, inexact_reason=reason), codes, _GREY_VALUES)


def _find_run_starts(pixels: Array) -> Array:
    """Masks have long runs of equal pixels, so their first pixels are a small, complete sample."""
    return np.flatnonzero(np.concatenate([[True], pixels[1:] != pixels[:-1]]))


def _find_distinct_levels(levels: Array) -> Array:
    pixels = levels.ravel()
    return np.unique(pixels[_find_run_starts(pixels)])


def _count_gradients(codes: Image) -> tuple[int, int, int]:
    pixel_count = edge_count = ramp_count = 0
    for lines in (codes, codes.T):
        sample = lines[:: max(1, len(lines) // _SAMPLED_LINE_COUNT)].astype(np.int16, order="C")
        signs = np.sign(np.diff(sample))
        pixel_count += sample.size
        edge_count += int(np.count_nonzero(signs))
        ramp_count += int(np.count_nonzero(signs[:, 1:] * signs[:, :-1] > 0))
    return pixel_count, edge_count, ramp_count
