"""Detects water from the difference between a rectified photo and its source image."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from rainrig_core.digests import create_rng
from rainrig_core.media import Array, Image, Size, get_size, resize_image

DRY_COVERAGE = 0.003
"""Glass with a lower coverage counts as dry."""
MIN_WET_COVERAGE = 0.02
"""A lower coverage could be a rectification artefact of the image."""

_MAX_SIDE = 512
_MIN_SOURCE_LEVEL = 24  # over darker source pixels, a drop may be undetectable
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Wetness:
    mask: Image
    """255 where there is water, at a lower resolution than the image."""
    coverage: float

    @classmethod
    def from_mask(cls, mask: Image) -> Wetness:
        return cls(mask, cv2.countNonZero(mask) / mask.size)

    @property
    def is_wet(self) -> bool:
        return self.coverage >= DRY_COVERAGE

    def resize_mask(self, size: Size) -> Image:
        return np.asarray(cv2.compare(cv2.resize(self.mask, size), 127, cv2.CMP_GT), np.uint8)  # type: ignore[call-overload]


def measure_water(image: Image, source: Image, threshold: float) -> Wetness:
    """Return the water mask, and its coverage of the pixels on which water is detectable."""
    excess, coarse_source = _compute_excess_error(image, source)
    differing: Array = (excess > threshold).astype(np.uint8) * 255
    # Opening removes isolated noise, and closing fills drop centres that match the source.
    opened = cv2.morphologyEx(differing, cv2.MORPH_OPEN, _SQUARE[:2, :2], anchor=(0, 0))
    differing &= cv2.dilate(opened, _SQUARE)
    mask = np.asarray(cv2.morphologyEx(differing, cv2.MORPH_CLOSE, _DISC), np.uint8)
    observable = (_compute_channel_max(coarse_source) > _MIN_SOURCE_LEVEL) | (mask > 0)
    return Wetness(mask, cv2.countNonZero(mask) / max(int(observable.sum()), mask.size // 2, 1))


def compute_dry_threshold(image: Image, source: Image) -> float:
    """Return a rig's water threshold, from its `image` of the probe through dry glass."""
    return float(np.clip(2 * np.quantile(_compute_excess_error(image, source)[0], 0.9) + 6, 7, 24))


def create_probe_image(area: Size) -> Image:
    """Return a bright, high-contrast texture, on which every drop is detectable."""
    shrink = max(1, max(area) // _MAX_SIDE)
    size = (area[0] // shrink, area[1] // shrink)
    blobs = create_rng("probe").choice(
        np.array([70, 225], np.uint8), (size[1] // 4, size[0] // 4, 1)
    )
    return np.asarray(cv2.resize(blobs.repeat(3, 2), size), np.uint8)


def _compute_excess_error(image: Image, source: Image) -> tuple[Array, Array]:
    """Return the error above the dry-glass tolerance, and `source`, both downscaled."""
    shrink = -(-max(get_size(source)) // _MAX_SIDE)
    observed, displayed = (
        cv2.blur(_downscale_image(array, shrink), (2, 2), anchor=(0, 0))
        for array in (image, source)
    )
    edges = _compute_channel_max(cv2.morphologyEx(displayed, cv2.MORPH_GRADIENT, _SQUARE))
    difference = _compute_channel_max(cv2.absdiff(observed, displayed))
    # Near black, the tone curve amplifies noise and flare.
    darkness = cv2.subtract(np.full_like(edges, 50), _compute_channel_min(displayed))
    tolerance = cv2.addWeighted(edges, 0.12, darkness, 0.2, 0)
    return cv2.subtract(difference, tolerance), displayed


def _downscale_image(image: Image, shrink: int) -> Array:
    # Integer factors are several times faster, and crop less than one output pixel.
    width, height = (max(1, side // shrink) for side in get_size(image))
    return resize_image(image[: height * shrink, : width * shrink], (width, height))


def _compute_channel_max(image: Array) -> Array:
    return reduce(cv2.max, cv2.split(image))


def _compute_channel_min(image: Array) -> Array:
    return reduce(cv2.min, cv2.split(image))
