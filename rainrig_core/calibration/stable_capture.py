"""Captures calibration patterns, which have no tags to validate a photo."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.calibration import quality_checks
from rainrig_core.devices.rig import LiveBench
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import Array, Image, Size, get_size, resize_image

_SETTLE_S = 0.4
_MAX_SHOT_COUNT = 10
_THUMBNAIL_SIDE = 480
_MIN_DECODED_SIDE = 1400  # patterns are decoded no smaller than this
_DIFFERENCE_THRESHOLD = 0.04  # as a fraction of the peak pixel value


@dataclass(frozen=True)
class PatternPhoto:
    photo: Photo
    pixels: Array
    grey: Array
    thumbnail: Array


class StableCamera:
    """Accepts two consecutive photos that match, and differ from the previous pattern's.

    This rejects stale, ghosted, torn and black photos without knowing the geometry.
    """

    def __init__(self, bench: LiveBench, advance: Callable[[], None]) -> None:
        self._bench, self._advance = bench, advance
        self._previous_thumbnail: Array | None = None
        self._reference: tuple[Image, Array] | None = None
        self._peak_value = 0.0
        self.sensor: Size = (0, 0)
        self.shrink = 1
        self.max_value = 255
        """The largest pixel value."""

    def capture_stable_pair(self, pattern: Image) -> tuple[PatternPhoto, PatternPhoto]:
        photos: list[PatternPhoto] = []
        while len(photos) < _MAX_SHOT_COUNT:
            pattern_photo = self._capture_pattern(pattern)
            has_changed = self._previous_thumbnail is None or not self._are_similar(
                pattern_photo.thumbnail, self._previous_thumbnail
            )
            if (
                has_changed
                and photos
                and self._are_similar(pattern_photo.thumbnail, photos[-1].thumbnail)
            ):
                self._previous_thumbnail, self._reference = (
                    pattern_photo.thumbnail,
                    self._reference or (pattern, pattern_photo.grey),
                )
                self._advance()
                return photos[-1], pattern_photo
            photos.append(pattern_photo)
        raise quality_checks.create_instability_error(
            [pattern_photo.thumbnail for pattern_photo in photos], changed=has_changed
        )

    def measure_displacement_px(self) -> float:
        """Return the image translation since the first pattern, in decoded pixels."""
        if self._reference is None:
            return 0.0
        pattern, reference = self._reference
        self._previous_thumbnail = None
        (x, y), _ = cv2.phaseCorrelate(
            *(
                _extract_edges(grey)
                for grey in (reference, self.capture_stable_pair(pattern)[1].grey)
            )
        )
        return math.hypot(x, y)

    def capture_samples(self, pattern: Image, stride: int) -> Array:
        """Return the luma, red, green and blue of every `stride`th decoded row and column."""
        first, second = (
            np.dstack([photo.grey[::stride, ::stride], photo.pixels[::stride, ::stride]])
            for photo in self.capture_stable_pair(pattern)
        )
        return np.asarray((first + second) / 2)

    def _capture_pattern(self, pattern: Image) -> PatternPhoto:
        while True:
            self._bench.show_image(pattern)
            self._bench.wait_seconds(_SETTLE_S)
            if pattern_photo := self._bench.capture_and_process(self._decode_photo):
                return pattern_photo

    def _decode_photo(self, photo: Photo) -> PatternPhoto:
        if not any(self.sensor):
            pixels = photo.decode_pixels()
            self.sensor, self.max_value = get_size(pixels), int(np.iinfo(pixels.dtype).max)
            self.shrink = max(
                s for s in (1, 2, 4, 8) if s == 1 or max(self.sensor) >= s * _MIN_DECODED_SIDE
            )
        pixels = photo.decode_pixels(self.shrink)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        quality_checks.require_size(grey, self.sensor, self.shrink)
        step = max(1, max(grey.shape) // _THUMBNAIL_SIDE)
        downscaled = resize_image(grey, (grey.shape[1] // step, grey.shape[0] // step))
        thumbnail = cv2.blur(downscaled, (3, 3))
        self._peak_value = max(self._peak_value, float(thumbnail.max()))
        return PatternPhoto(photo, pixels, grey, thumbnail)

    def _are_similar(self, first: Array, second: Array) -> bool:
        return bool(
            np.mean(cv2.absdiff(first, second) > _DIFFERENCE_THRESHOLD * self._peak_value) < 0.005
        )


def _extract_edges(grey: Array) -> Array:
    """Return strong edges only, so that noise and vignetting don't bias the correlation."""
    edges = cv2.morphologyEx(
        cv2.GaussianBlur(grey, (0, 0), 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)
    )
    return np.asarray(np.maximum(edges - 0.25 * edges.max(), 0), np.float32)
