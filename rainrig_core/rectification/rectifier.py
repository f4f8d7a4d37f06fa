"""Converts a photo of the screen to an image with its source's pixel grid and colours."""

import threading
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import cv2
import numpy as np

from rainrig_core.media import Array, Image, Size, get_size, resize_image
from rainrig_core.recipe.schema import Rectify
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.chromatic_aberration import MAX_FALSE_COLOUR, smooth_chroma
from rainrig_core.rectification.flare import FlareEstimator, get_flare_grid
from rainrig_core.rectification.resampling import ScreenSampler
from rainrig_core.rectification.screen_layout import Rect

# A displacement of one screen pixel shifts the moiré by a period, invalidating its correction.
_MAX_MOIRE_DISPLACEMENT_PX = 0.12
_STRIP_PIXELS = 65_536  # the intermediates for this many pixels stay in the CPU's cache


class Rectifier:
    def __init__(
        self, calibration: Calibration, options: Rectify = Rectify(), slot_count: int = 1
    ) -> None:
        """`slot_count` is the number of images per screen."""
        self._calibration, self._options = calibration, options
        self._get_plan = lru_cache(maxsize=slot_count + 3)(self._create_plan)
        self._plan_lock = threading.Lock()

    def __call__(
        self,
        pixels: Array,
        rect: Rect,
        size: Size,
        pose_coefficients: Array | None = None,
        displacement_px: float = 0,
    ) -> Image:
        """Return the image that was displayed in `rect`, resampled to `size`."""
        if size[0] > rect.width and size[1] > rect.height:
            # The image was downscaled for display, so deconvolve on the screen's grid.
            return resize_image(
                self(pixels, rect, rect.size, pose_coefficients, displacement_px), size
            )
        with self._plan_lock:
            plan = self._get_plan(rect, size)
        sampled = plan.sample_pixels(pixels, pose_coefficients)
        if not self._options.colour:
            raw = cv2.convertScaleAbs(sampled, alpha=255 / np.iinfo(sampled.dtype).max)
            return np.asarray(raw, np.uint8)
        gain = (
            plan.gain_without_moire if displacement_px < _MAX_MOIRE_DISPLACEMENT_PX else plan.gain
        )
        black = plan.compute_black_level(pixels, pose_coefficients)
        colour, image = self._calibration.colour, np.empty(sampled.shape, np.uint8)
        strip_height, radius = max(64, _STRIP_PIXELS // size[0]), len(plan.light_taps) // 2
        for top in range(0, size[1], strip_height):
            overlap = min(top, radius)
            strip = slice(top - overlap, top + strip_height + radius)
            light = colour.linearize_pixels(sampled[strip])
            light -= black[strip]
            light *= gain[strip]
            light = _apply_filter(light, plan.light_taps)
            image[top : top + strip_height] = colour.convert_to_screen_values(
                light[overlap : overlap + strip_height]
            )
        return image

    def _create_plan(self, rect: Rect, size: Size) -> _Plan:
        return _Plan(self._calibration, self._options, rect, size)


class _Plan:
    """The precomputed sampler, filter and flat fields for one `rect` and `size`."""

    def __init__(self, calibration: Calibration, options: Rectify, rect: Rect, size: Size) -> None:
        self._calibration = calibration
        homography_only = options.geometry == "homography"
        # Chromatic aberration blurs the luma. The stronger deconvolution that it needs would
        # amplify rounding errors, so these photos are resampled in floating point, which is slower.
        has_aberration = (
            calibration.screen_map.channel_offsets is not None
            and options.colour
            and not homography_only
        )
        self._has_false_colour = (
            has_aberration and calibration.figures.get("false_colour", 0) > MAX_FALSE_COLOUR
        )
        self._sampler = ScreenSampler(
            calibration.screen_map,
            calibration.shrink,
            rect,
            size,
            homography_only=homography_only,
            as_float=has_aberration,
        )
        self._pixel_taps = self.light_taps = np.empty(0, np.float32)
        if options.sharpen:
            scale = max(rect.size) / max(size)
            resampling_blur_px = self._sampler.blur_px * scale / self._sampler.density
            softness = calibration.softness
            compute_taps = partial(softness.compute_deconvolution_kernel, scale, resampling_blur_px)
            # The lens blurs linear light, and resampling blurs pixel values. Deconvolve each in its
            # own domain or, to save a filter, both in the domain of the larger blur.
            if has_aberration:
                self.light_taps = softness.compute_lens_kernel(scale)
                self._pixel_taps = compute_taps(self.light_taps)
            elif options.colour and softness.blur_px > resampling_blur_px:
                self.light_taps = compute_taps()
            else:
                self._pixel_taps = compute_taps()
        # The flat fields are smooth, so they are sampled coarsely and upscaled.
        x, y = (
            start + (np.arange(count) + 0.5) * length / count - 0.5
            for start, length, count in zip(rect[:2], rect.size, np.minimum(size, 512), strict=True)
        )
        black, white = calibration.sample_flat_fields(np.stack(np.meshgrid(x, y), -1))
        self._black, self.gain = (cv2.resize(field, size) for field in (black, 1 / (white - black)))
        if calibration.flare is not None:
            screen, grid = calibration.screen, get_flare_grid(calibration.screen)
            self._flare_sampler = ScreenSampler(
                replace(calibration.screen_map, channel_offsets=None),
                calibration.shrink,
                Rect.from_margin(screen),
                grid,
                smooth=False,
            )
            self._coarse_black = resize_image(black, get_flare_grid(rect.size))
            self._flare_estimator = FlareEstimator(
                calibration.flare, screen, grid, rect, get_size(self._coarse_black)
            )

    def compute_black_level(self, pixels: Array, pose_coefficients: Array | None = None) -> Array:
        """Return the light that a black pixel would have in this photo, flare included."""
        if self._calibration.flare is None:
            return self._black
        sampled = self._flare_sampler(pixels, pose_coefficients)
        flare = self._flare_estimator.estimate_flare(
            self._calibration.colour.linearize_pixels(sampled)
        )
        return cv2.resize(self._coarse_black + flare, get_size(self._black))

    def sample_pixels(self, pixels: Array, pose_coefficients: Array | None = None) -> Array:
        sampled = self._sampler(pixels, pose_coefficients)
        if self._has_false_colour:
            sampled = smooth_chroma(sampled, self._sampler.density)
        return _apply_filter(sampled, self._pixel_taps)

    @cached_property
    def gain_without_moire(self) -> Array:
        photo = self._calibration.white_photo
        if photo is None:
            return self.gain
        white = self._calibration.colour.linearize_pixels(self.sample_pixels(photo))
        return np.asarray(1 / np.maximum(white - self.compute_black_level(photo), 0.2 / self.gain))


def _apply_filter(image: Array, taps: Array) -> Array:
    if not len(taps):
        return image
    return cv2.sepFilter2D(image, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)
