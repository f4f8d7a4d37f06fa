"""One sample of a weather: a pane, a camera, the surroundings, and the drops over time."""

import math
from dataclasses import replace
from itertools import count

import cv2
import numpy as np

from rainrig_core.media import Array, Image, Size
from rainrig_core.rain import water
from rainrig_core.rain.evolution import MAX_DROP_COUNT, DropPopulation, WaterEvolution, deposit_area
from rainrig_core.rain.layer import RainLayer
from rainrig_core.rain.lighting import (
    Lighting,
    Outdoors,
    create_indoor_lighting,
    estimate_lighting,
    restore_highlights,
)
from rainrig_core.rain.optics import Film, Surface, defocus_scene, render_layer
from rainrig_core.rain.parameters import RainParameters
from rainrig_core.rain.rasterization import SILT_ALBEDO
from rainrig_core.rain.tone import build_radiance_table, encode_image
from rainrig_core.rain.view import View
from rainrig_core.rain.wiper import Wiper

_MIN_ALPHA = 0.02  # fainter water is left out of the image and of the mask
_MIN_SCENE_BLUR_PX = 0.5
_MAX_ADDED_BRIGHTNESS = 0.4  # as a fraction of the image's mean level
_SETTLING_STEP_COUNT, _SETTLING_STEP_S = 2, 0.35
_COALESCED_ADDITION_COUNT, _MAX_ADDITION_COUNT = 4, 30
_OUTDOOR_EVAPORATION_FACTOR = 20.0
# The water that each severity level adds, as a fraction of the pane, and its factor on `drop_mm`.
_SEVERITY_INCREMENTS = ((0.05, 1.0), (0.08, 1.1), (0.15, 1.25), (0.33, 1.5), (0.9, 1.9))


class RainState:
    def __init__(
        self, parameters: RainParameters, size: Size | None = None, crop_fraction: float = 1.0
    ) -> None:
        """Place the water, for images of `size`, which defaults to `parameters.image_size`.

        `crop_fraction` is the longer side of `size` over that of the image it is cut from.
        """
        self._rng = np.random.default_rng(parameters.water_seed)
        self._view = _create_view(parameters, parameters.image_size, crop_fraction)
        self._pane = self._view.create_pane(parameters.tilt_deg, _OUTDOOR_EVAPORATION_FACTOR)
        self._outdoors = _create_outdoors(parameters) if parameters.is_outdoors else None
        self._contrast = np.float32(parameters.contrast)
        # The rest of the image lights a crop's drops too, so a dark crop can brighten further.
        self._max_brightening = 1 + _MAX_ADDED_BRIGHTNESS / min(crop_fraction, 1) ** 2
        self._shower = self._sample_shower(parameters)
        self._surface = self._sample_surface(parameters)
        self._water, self._min_alpha = parameters.water, _MIN_ALPHA
        self._smears = water.create_smears(round(parameters.smears), self._pane, self._rng)
        self._max_severity_drops: Array | None = None
        self._wiper: Wiper | None = None
        self._water_seed = parameters.water_seed
        if parameters.severity is not None:
            self._populations = self._create_severity_populations()[: parameters.severity]
        else:
            if parameters.coverage:
                drops = self._fit_coverage(parameters.coverage)
            else:
                drops = self._create_settled_drops(self._shower, self._water)
            self._populations = [DropPopulation(drops, self._shower, self._water)]
        if parameters.wiper_period_s:
            self._add_wiper(Wiper(self._pane, parameters.wiper_period_s, parameters.wiper_phase))
        self.drops = self.create_evolution().advance_drops(0)
        if size and size != self._view.size:
            self._view = _create_view(parameters, size, crop_fraction)

    def render(self, image: Image, drops: Array, time_s: float = 0.0) -> tuple[Image, Image]:
        """Return `image` seen through the `drops` of `time_s`, and their mask. Thread-safe."""
        return self.render_water(image, self.defocus(image), drops, time_s)

    def render_water(
        self, image: Image, background: Image, drops: Array, time_s: float = 0.0
    ) -> tuple[Image, Image]:
        """Return `drops`, lit by `image`, over `background`, and their mask."""
        lighting = estimate_lighting(image, self._contrast, self._outdoors)
        layers = [self._render_layer(drops, lighting, time_s)]
        # If each severity level had its own gain, more water could mean dimmer drops and less harm.
        max_drops = self._max_severity_drops
        if max_drops is not None and len(drops) and not np.array_equal(drops, max_drops):
            layers.append(self._render_layer(max_drops, lighting))
        gain = min(
            layer.limit_gain(background, self._contrast, self._max_brightening) for layer in layers
        )
        return layers[0].composite_image(background, self._contrast, self._min_alpha, gain)

    def defocus(self, image: Image) -> Image:
        """Return `image` as the camera records it through dry glass."""
        if self._view.scene_blur_px < _MIN_SCENE_BLUR_PX:
            return image
        radiance = cv2.LUT(image, build_radiance_table(self._contrast))
        restore_highlights(radiance, self._outdoors)
        return encode_image(defocus_scene(radiance, self._view), self._contrast)

    def create_evolution(self) -> WaterEvolution:
        return WaterEvolution(self._populations, self._pane, self._wiper, self._water_seed)

    def _render_layer(self, drops: Array, lighting: Lighting, time_s: float = 0.0) -> RainLayer:
        drops, surface = np.concatenate([self._smears, drops]), self._surface
        if self._wiper:
            film = Film(self._wiper.compute_film(self._view.extent_mm, time_s))
            surface = replace(surface, films=[*surface.films, film])
        return render_layer(drops, self._pane, self._view, lighting, surface)

    def _add_wiper(self, wiper: Wiper) -> None:
        """Set the wiper, and clear its arc of the smears, mist and dust, which never return."""
        self._wiper, smears = wiper, self._smears
        self._smears = smears[
            np.isinf(wiper.compute_age(smears[:, water.X], smears[:, water.Y], 0))
        ]
        is_unwiped = np.isinf(wiper.compute_age_grid(self._view.extent_mm, 0))
        films = [
            replace(film, coverage=is_unwiped * cv2.resize(film.coverage, is_unwiped.shape[::-1]))
            for film in self._surface.films
        ]
        self._surface = replace(self._surface, films=films)

    def _sample_shower(self, parameters: RainParameters) -> water.Shower:
        cycles_x, cycles_y, phase = self._rng.uniform(-1, 1, 3).tolist()
        return water.Shower(
            drops_per_cm2_s=1,
            radius_mm=parameters.drop_mm,
            mud=parameters.mud,
            radius_sigma=parameters.size_spread,
            contact_angle_deg=parameters.contact_deg,
            density_wave=water.DensityWave(
                parameters.unevenness, 1.2 * cycles_x, 1.2 * cycles_y, math.pi * phase
            ),
        )

    def _sample_surface(self, parameters: RainParameters) -> Surface:
        amounts = {(1.0, 1.0, 1.0): parameters.mist, SILT_ALBEDO: parameters.dust}
        films = [
            Film(self._sample_patches(amount), albedo)
            for albedo, amount in amounts.items()
            if amount
        ]
        return Surface(films, parameters.fine_spray, parameters.irregularity)

    def _sample_patches(self, amount: float) -> Array:
        grid = [max(2, round(48 * side / max(self._view.size))) for side in self._view.size]
        coarse, fine = (
            cv2.resize(
                self._rng.standard_normal((side, side), np.float32),
                grid,
                interpolation=cv2.INTER_CUBIC,
            )
            for side in (4, 14)
        )
        return np.asarray(amount * np.clip(0.6 * coarse + 0.2 * fine - 0.1, 0, 1), np.float32)

    def _create_settled_drops(self, shower: water.Shower, area_fraction: float) -> Array:
        """Return drops that have had time to coalesce and slide, at least one of them in view."""
        drops = deposit_area(shower, self._pane, area_fraction, self._rng)
        pane = replace(self._pane, evaporation_factor=1.0)
        for _ in range(_SETTLING_STEP_COUNT):
            drops = water.advance_drops(drops, pane, _SETTLING_STEP_S, self._rng)
        return np.concatenate([drops, self._create_visible_drops(shower, 1)])

    def _create_severity_populations(self) -> list[DropPopulation]:
        """Return the drops that each level adds. Those of the lower levels never change."""
        populations = []
        for area_fraction, radius_factor in _SEVERITY_INCREMENTS:
            shower = replace(self._shower, radius_mm=self._shower.radius_mm * radius_factor)
            drops = self._create_settled_drops(shower, area_fraction)
            populations.append(DropPopulation(drops, shower, area_fraction))
        self._max_severity_drops = np.concatenate([added.drops for added in populations[::-1]])
        return populations

    def _create_visible_drops(self, shower: water.Shower, drop_count: int) -> Array:
        (width_mm, height_mm), pane = self._view.extent_mm, self._pane
        left, top = (pane.width_mm - width_mm) / 2, (pane.height_mm - height_mm) / 2
        bounds = left, top, pane.width_mm - left, pane.height_mm - top
        return water.scatter_drops(drop_count, bounds, shower, self._rng)

    def _fit_coverage(self, coverage: float) -> Array:
        """Return just enough drops for a mask of `coverage`, and trim their edges to fit it."""
        self._water = coverage / 12
        # No single drop may exceed the coverage, since only its faint edge can be trimmed.
        (width, height), shower = self._view.size, self._shower
        max_radius_mm = math.sqrt(coverage * width * height / math.pi) / self._view.px_per_mm
        max_median_mm = 0.8 * max_radius_mm / math.exp(3 * shower.radius_sigma)
        self._shower = replace(shower, radius_mm=min(shower.radius_mm, max_median_mm))
        if coverage < 0.5:  # a smear or a film alone could exceed it
            self._smears, self._surface = water.create_no_drops(), replace(self._surface, films=())
        drops = self._create_settled_drops(self._shower, self._water)
        for attempt in count():
            alpha = self._sample_alpha(drops)
            reached = float(np.mean(alpha > _MIN_ALPHA))
            if reached >= coverage or attempt == _MAX_ADDITION_COUNT:
                break
            # Drops overlap at random, so the dry fraction falls exponentially with their number.
            ratio = math.log(1 - coverage) / math.log(1 - max(reached, 0.2 * coverage))
            added_count = max(1, round(len(drops) * (1.05 * ratio - 1)))
            self._water *= 1 + added_count / len(drops)
            if added_count > MAX_DROP_COUNT:
                radius_mm = self._shower.radius_mm * math.sqrt(added_count / MAX_DROP_COUNT)
                self._shower = replace(self._shower, radius_mm=radius_mm)
                added_count = MAX_DROP_COUNT
            drops = np.concatenate([drops, self._create_visible_drops(self._shower, added_count)])
            # Above a coverage of about 0.5, coalescence frees glass as fast as drops wet it.
            if attempt < _COALESCED_ADDITION_COUNT:
                drops = water.advance_drops(drops, self._pane, 0, self._rng)
        if reached > 1.15 * coverage:
            drops = self._select_subset(drops, reached, coverage)
            alpha = self._sample_alpha(drops)
        self._min_alpha = float(np.clip(np.quantile(alpha, 1 - coverage), _MIN_ALPHA, 0.9))
        return drops

    def _select_subset(self, drops: Array, reached: float, coverage: float) -> Array:
        """Return a subset that barely reaches `coverage`, where large drops far exceeded it."""
        accepted = water.create_no_drops()
        for group in np.array_split(drops, min(len(drops), 12)):
            candidate = np.concatenate([accepted, group])
            fraction = float(np.mean(self._sample_alpha(candidate) > _MIN_ALPHA))
            if fraction < coverage:
                accepted = candidate
            elif fraction <= reached:
                reached, drops = fraction, candidate
        return drops

    def _sample_alpha(self, drops: Array) -> Array:
        lighting = create_indoor_lighting(np.zeros((2, 2, 3), np.float32))
        return self._render_layer(drops, lighting).sample_alpha(self._view.size)


def _create_view(parameters: RainParameters, size: Size, crop_fraction: float) -> View:
    return View(
        size,
        px_per_mm=max(size) / (crop_fraction * parameters.pane_mm),
        focal_px=max(size) / 2 / math.tan(math.radians(parameters.field_of_view_deg) / 2),
        depth_fraction=1.0,
        pupil_mm=parameters.pupil_mm,
        blade_count=round(parameters.blades),
        blade_angle=parameters.blade_angle_rad,
        focus=parameters.focus,
    )


def _create_outdoors(parameters: RainParameters) -> Outdoors:
    return Outdoors(
        sky_gain=parameters.sky,
        sky_blueness=parameters.sky_blueness,
        sun=1.2 * parameters.sun**2,
        sun_angle=parameters.sun_angle_rad,
        highlight_gain=parameters.highlight_gain,
        ground_gain=parameters.ground_gain,
        rim_reflectance=parameters.rim_reflectance,
    )
