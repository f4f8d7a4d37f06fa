"""Fits the geometry, the colour model, the flare and the line spread to photos of patterns."""

import math
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from rainrig_core.calibration import fringes, quality_checks, sensor_checks
from rainrig_core.calibration.stable_capture import PatternPhoto, StableCamera
from rainrig_core.digests import create_rng
from rainrig_core.errors import DeviceFault
from rainrig_core.media import Array, Image, Size, get_size, resize_image
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.chromatic_aberration import (
    compute_channel_offsets,
    fit_channel_offsets,
    measure_false_colour,
)
from rainrig_core.rectification.colour import (
    ColourModel,
    create_colour_chart,
    create_flare_charts,
    fit_colour_model,
)
from rainrig_core.rectification.flare import create_flare_basis, subtract_flare
from rainrig_core.rectification.geometry import ScreenMap, fit_screen_map
from rainrig_core.rectification.line_spread import (
    LineSpreadModel,
    create_speckle_pattern,
    fit_line_spread,
)
from rainrig_core.rectification.resampling import ScreenSampler
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.rectification.tags import TagRing

_CHART_COUNT = 3
PATTERN_COUNT = 5 + fringes.PATTERN_COUNT + _CHART_COUNT + 3

_MAX_SAMPLE_COUNT = 150_000
_MAX_POINT_COUNT = 30_000
_FIELD_CELL_PX = 16
_EDGE_PX = 6  # within this distance of the screen's edge, blur mixes in the bezel
_MOIRE_THRESHOLD = 0.003
# Noise limits the sharpening, which on a cleaner sensor would amplify aliasing instead.
_MIN_NOISE_LEVELS = 0.6
# Below these limits a correction would cost time and change nothing.
_MIN_FLARE = 0.001
_MIN_CHROMATIC_ABERRATION_PX = 0.1

PhotoPair = tuple[PatternPhoto, PatternPhoto]


def measure_calibration(camera: StableCamera, screen: Size) -> Calibration:
    lighting = _check_lighting(camera, screen)
    screen_map, metrics, maps = _measure_geometry(camera, screen)
    view = _ScreenView(screen_map, lighting.white)
    white, black = view.average_pair(lighting.white), view.average_pair(lighting.black)
    colour, flare, colour_error = _measure_colour(camera, view, white, black, lighting)
    white_field, black_field = (_compute_flat_field(colour, pixels) for pixels in (white, black))
    if flare.size:
        white_field, black_field = (
            subtract_flare(field, flare, screen) for field in (white_field, black_field)
        )

    displayed = create_speckle_pattern(screen, create_rng("speckle"))
    speckle = view.average_pair(camera.capture_stable_pair(displayed))
    light = colour.linearize_pixels(speckle)[..., 1]
    black_light, white_light = (
        cv2.resize(field[..., 1], screen) for field in (black_field, white_field)
    )
    displayed_light = colour.compute_screen_luminance(np.arange(256))[displayed[..., 1]]
    spread = fit_line_spread(
        displayed_light, (light - black_light) / (white_light - black_light), create_rng("spread")
    )
    noise = 255 * view.noise * lighting.gamma / 2.2
    line_spread_model = LineSpreadModel(spread, max(noise, _MIN_NOISE_LEVELS))
    quality_checks.require_focus(line_spread_model.blur_px, screen_map.density)

    metrics |= {
        "sensor_px_per_screen_px": screen_map.density,
        "blur_px": line_spread_model.blur_px,
        "noise_levels": noise,
        "moire": view.moire,
        "false_colour": measure_false_colour(speckle, screen_map.density / view.shrink),
        "colour_error_levels": colour_error,
        "flare": float(flare.sum()),
        "black_level": lighting.black_level,
        "vignetting": float(1 - white_field[..., 1].min() / white_field[..., 1].max()),
    }
    return Calibration(
        camera.sensor,
        view.shrink,
        screen_map,
        colour,
        line_spread_model,
        TagRing.create_decodable(
            screen, screen_map.density / view.shrink, line_spread_model.blur_px
        ),
        white_field,
        black_field,
        view.white_photo,
        figures=metrics,
        maps=maps,
        flare=flare if flare.size else None,
        is_monochrome=lighting.is_monochrome,
    )


@dataclass(frozen=True)
class _Lighting:
    white: PhotoPair
    black: PhotoPair
    gamma: float
    black_level: float
    is_monochrome: bool


def _check_lighting(camera: StableCamera, screen: Size) -> _Lighting:
    def capture_flat_field(level: int, patch: int | None = None) -> PhotoPair:
        width, height = screen
        pattern = np.full((height, width, 3), level, np.uint8)
        if patch is not None:
            pattern[height // 3 : -height // 3, width // 3 : -width // 3] = patch
        return camera.capture_stable_pair(pattern)

    # In this order consecutive patterns differ clearly, as `StableCamera` requires.
    patch_on_white = capture_flat_field(255, quality_checks.PATCH_LEVEL)
    # An ideal colour camera also gives equal channels for a grey pattern.
    is_monochrome = sensor_checks.has_equal_channels(patch_on_white[1].pixels)
    if is_monochrome:
        _, red = camera.capture_stable_pair(sensor_checks.create_red_pattern(screen))
        is_monochrome = sensor_checks.detect_mono_sensor(red.photo.decode_pixels())
    patch_on_black = capture_flat_field(0, quality_checks.PATCH_LEVEL)
    white, black, near_white = (
        capture_flat_field(255),
        capture_flat_field(0),
        capture_flat_field(quality_checks.NEAR_WHITE_LEVEL),
    )

    def average_thumbnails(pair: PhotoPair) -> Array:
        return np.asarray(np.mean([pattern_photo.thumbnail for pattern_photo in pair], axis=0))

    def create_colour_thumbnail(pair: PhotoPair) -> Array:
        pixels = pair[1].pixels.astype(np.float32)
        return cv2.blur(resize_image(pixels, get_size(pair[1].thumbnail)), (7, 7))

    gamma = quality_checks.estimate_camera_gamma(
        *map(average_thumbnails, (patch_on_black, patch_on_white, white, black))
    )
    region = quality_checks.find_screen_region(average_thumbnails(white), average_thumbnails(black))
    quality_checks.require_no_flicker(
        [(a.thumbnail, b.thumbnail) for a, b in (patch_on_white, white, near_white)]
    )
    quality_checks.require_clear_glass(average_thumbnails(white), region)
    quality_checks.require_exposure(
        create_colour_thumbnail(white), create_colour_thumbnail(near_white), region
    )
    black_level = quality_checks.require_darkness(
        average_thumbnails(white), average_thumbnails(black), region, gamma
    )
    return _Lighting(white, black, gamma, black_level, is_monochrome)


def _measure_geometry(
    camera: StableCamera, screen: Size
) -> tuple[ScreenMap, dict[str, float], dict[str, Array]]:
    stride = math.ceil(math.sqrt(math.prod(camera.sensor) / _MAX_SAMPLE_COUNT) / camera.shrink)
    channels = fringes.scan_fringes(screen, partial(camera.capture_samples, stride=stride))
    decoded = fringes.DecodedFringes(*(array[:, :, 0] for array in vars(channels).values()))
    lit = decoded.coarse_contrast > 0.25 * np.quantile(decoded.coarse_contrast, 0.99)
    quality_checks.require_fringes(decoded.fine_contrast[lit], decoded.coarse_contrast[lit])
    inside = (decoded.screen_xy > _EDGE_PX) & (decoded.screen_xy < np.array(screen) - 1 - _EDGE_PX)
    sharp = decoded.fine_contrast > 0.25 * decoded.coarse_contrast
    candidate_indices = np.flatnonzero(lit & sharp & decoded.consistent & inside.all(-1))
    sampled_indices = create_rng("points").choice(
        candidate_indices, min(_MAX_POINT_COUNT, len(candidate_indices)), replace=False
    )
    rows, columns = np.unravel_index(sampled_indices, lit.shape)
    screen_points = decoded.screen_xy[rows, columns].astype(float)
    sensor_points = (np.column_stack([columns, rows]) * stride + 0.5) * camera.shrink - 0.5
    try:
        screen_map = fit_screen_map(screen_points, sensor_points, screen)
    except ValueError as error:
        raise DeviceFault(f"The camera doesn't see enough of the screen: {error}.") from error
    quality_checks.require_in_frame(screen_map, camera.sensor)

    errors = {
        "dense": screen_map.compute_error_px(screen_points, sensor_points),
        "homography": screen_map.compute_error_px(
            screen_points, sensor_points, homography_only=True
        ),
    }
    if np.quantile(errors["dense"], 0.9) > 2 * max(1, 1 / screen_map.density):
        raise quality_checks.GlassNotDryError(
            "The screen looks warped: the glass is wet, or the camera moved."
        )
    metrics = {f"{name}_error_px": float(np.median(error_px)) for name, error_px in errors.items()}
    maps = {
        f"{name}_error_px": _average_in_bins(screen_points, error_px, screen)
        for name, error_px in errors.items()
    }
    # A channel that sees a screen position later than the luma does must be sampled earlier.
    is_valid = channels.consistent[rows, columns].all(-1)
    offsets = screen_points[:, None] - channels.screen_xy[rows, columns, 1:]
    coefficients = fit_channel_offsets(screen_points[is_valid], offsets[is_valid], screen)
    fitted_offsets = compute_channel_offsets(coefficients, screen_points, screen)
    aberration_px = float(np.linalg.norm(np.ptp(fitted_offsets, axis=0), axis=-1).max())
    if aberration_px >= _MIN_CHROMATIC_ABERRATION_PX:
        screen_map = replace(screen_map, channel_offsets=coefficients)
    return screen_map, metrics | {"chromatic_aberration_px": aberration_px}, maps


def _average_in_bins(points: Array, values: Array, screen: Size) -> Array:
    bins = [round(32 * side / max(screen)) + 1 for side in screen]
    ranges = [(0, side) for side in screen]
    total, count = (np.histogramdd(points, bins, ranges, weights=w)[0] for w in (values, None))
    return np.asarray((total / np.maximum(count, 1)).T, np.float32)


class _ScreenView:
    """Resamples photos to the screen's pixel grid, at the smallest adequate decoding size."""

    def __init__(self, screen_map: ScreenMap, white: PhotoPair) -> None:
        self.screen = screen = screen_map.screen
        shrink_factors = [s for s in (8, 4, 2, 1) if s == 1 or screen_map.density >= s]
        patterns = {}
        for shrink in shrink_factors[:2]:
            sampler = ScreenSampler(screen_map, shrink, Rect.from_margin(screen), screen)
            patterns[shrink] = _measure_fixed_pattern(
                [sampler(pattern_photo.photo.decode_pixels(shrink)) for pattern_photo in white]
            )
            if patterns[shrink][0] < _MOIRE_THRESHOLD:
                break
        # Decoding at a higher resolution is slower, so it must at least halve the moiré.
        self.shrink = min(
            patterns, key=lambda s: patterns[s][0] * (1 if s == shrink_factors[0] else 2)
        )
        self.moire, self.noise = patterns[self.shrink]
        self._sampler = ScreenSampler(
            screen_map, self.shrink, Rect.from_margin(screen), screen, smooth=False
        )
        self.white_photo = None
        if self.moire > max(_MOIRE_THRESHOLD, self.noise):
            first, second = (
                pattern_photo.photo.decode_pixels(self.shrink) for pattern_photo in white
            )
            self.white_photo = cv2.addWeighted(first, 0.5, second, 0.5, 0)

    def average_pair(self, pair: PhotoPair) -> Array:
        first, second = (
            self._sampler(pattern_photo.photo.decode_pixels(self.shrink)) for pattern_photo in pair
        )
        return cv2.addWeighted(first, 0.5, second, 0.5, 0)


def _measure_fixed_pattern(whites: list[Array]) -> tuple[float, float]:
    """Return the relative fixed-pattern amplitude and temporal noise of two white photos."""
    inner = (slice(4 * _EDGE_PX, -4 * _EDGE_PX),) * 2
    greys = [cv2.cvtColor(white[inner], cv2.COLOR_RGB2GRAY).astype(np.float32) for white in whites]
    first_ripple, second_ripple = (grey / cv2.blur(grey, (31, 31)) - 1 for grey in greys)
    return math.sqrt(max(float(np.mean(first_ripple * second_ripple)), 0)), float(
        np.std(first_ripple - second_ripple)
    ) / math.sqrt(2)


def _measure_colour(
    camera: StableCamera, view: _ScreenView, white: Array, black: Array, lighting: _Lighting
) -> tuple[ColourModel, Array, float]:
    """Return the colour model, the weights of the flare if there is any, and the median error."""
    rng = create_rng("charts")
    charts = [
        create_colour_chart(view.screen, rng, grey=lighting.is_monochrome)
        for _ in range(_CHART_COUNT)
    ]
    charts += create_flare_charts(charts[0], rng)
    grid = get_size(charts[0])

    def average_patches(pixels: Array) -> Array:
        """Return the mean of the central 3/5 of each patch."""
        subpatches = resize_image(pixels.astype(np.float32), (5 * grid[0], 5 * grid[1]))
        centres = subpatches.reshape(grid[1], 5, grid[0], 5, 3)[:, 1:4, :, 1:4]
        return np.asarray(centres.mean((1, 3), dtype=float).reshape(-1, 3))

    def upscale_chart(chart: Image) -> Image:
        return np.asarray(
            cv2.resize(chart, view.screen, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8
        )

    observed = np.array(
        [
            average_patches(view.average_pair(camera.capture_stable_pair(upscale_chart(image))))
            for image in charts
        ]
    )

    def fit_charts(chart_count: int, flare_basis: Array) -> tuple[ColourModel, Array, Array]:
        return fit_colour_model(
            np.reshape(charts, observed.shape)[:chart_count],
            observed[:chart_count],
            average_patches(white),
            average_patches(black),
            flare_basis,
            gamma=lighting.gamma,
            max_value=camera.max_value,
        )

    flare_basis = create_flare_basis(view.screen, grid)
    model, flare, errors = fit_charts(len(charts), flare_basis)
    if flare.sum() < _MIN_FLARE:
        # The flare charts' many dark patches would only bias the colour model.
        model, flare, errors = fit_charts(_CHART_COUNT, flare_basis[:0])
    return model, flare, float(np.median(np.abs(errors)))


def _compute_flat_field(colour: ColourModel, pixels: Array) -> Array:
    """Return the linear light of a uniform screen on a coarse grid."""
    edge = _EDGE_PX
    inner = colour.linearize_pixels(pixels)[edge:-edge, edge:-edge]
    padded = cv2.copyMakeBorder(inner, edge, edge, edge, edge, cv2.BORDER_REFLECT)
    cell = min(_FIELD_CELL_PX, max(get_size(pixels)) // 48)
    return resize_image(padded, (padded.shape[1] // cell, padded.shape[0] // cell))
