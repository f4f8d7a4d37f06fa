"""The simulated camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from rainrig_core.digests import create_rng
from rainrig_core.errors import DeviceError
from rainrig_core.interfaces.devices import Bench, Camera
from rainrig_core.interfaces.events import Event, Shown, Sprayed
from rainrig_core.interfaces.photo import Photo
from rainrig_core.interfaces.settings import ShutterSpeed, UnitFraction
from rainrig_core.media import Array, Image, Size, encode_image, get_size
from rainrig_core.rain.lighting import create_indoor_lighting
from rainrig_core.rain.optics import Surface, defocus_scene, render_layer
from rainrig_core.rain.view import View
from rainrig_core.rain.water import Shower, advance_drops, scatter_drops
from rainrig_core.simulation.display import Side
from rainrig_core.simulation.faults import CameraFaults
from rainrig_core.simulation.lens import Lens, add_flare
from rainrig_core.simulation.sensor import Sensor
from rainrig_core.simulation.world import SimulationState

_WHITE_LEVEL = 0.85  # as a fraction of the sensor's range, at the nominal exposure
_NOMINAL_SHUTTER_S_AT_F1 = 1 / 15 / 8**2  # 1/15 s at f/8
_SCREEN_BLACK = 0.001
_PIXEL_GRID_DEPTH = 0.25  # the depth of the dark lines between the screen's pixels


@dataclass(frozen=True)
class _ShotSnapshot:
    """The inputs of one photo, copied so that it can be rendered during the next shot."""

    shot: int
    time_s: float
    shown: Sequence[Shown]
    drops: Array


class SimulatedCamera(Camera):
    """Renders the displayed image through wet glass, a distorting lens and a noisy sensor."""

    simulated = True
    incidental = ("faults",)

    def __init__(
        self,
        *,
        width: Side = 3600,
        height: Side = 2100,
        aperture: Annotated[float, Field(ge=1, le=64)] = 8.0,
        shutter: ShutterSpeed | None = None,
        focal_length_mm: Annotated[float, Field(gt=0, le=200)] = 18.0,
        focus: UnitFraction = 0.0,
        fill: Annotated[float, Field(ge=0.1, le=2)] = 0.92,
        roll_deg: float = 0.6,
        skew_deg: Annotated[float, Field(ge=-20, le=20)] = 1.5,
        mirrored: bool = False,
        distortion: Annotated[float, Field(ge=-0.2, le=0.3)] = 0.04,
        blur_px: Annotated[float, Field(gt=0, le=50)] = 0.7,
        vignetting: UnitFraction = 0.3,
        flare: Annotated[float, Field(ge=0, le=0.2)] = 0.0,
        chromatic_aberration: Annotated[float, Field(ge=-0.01, le=0.01)] = 0.0,
        contrast: UnitFraction = 0.3,
        noise: NonNegativeFloat = 1.0,
        jpeg_quality: Annotated[int, Field(ge=1, le=100)] | None = 95,
        shot_s: NonNegativeFloat = 0.8,
        screen_pitch_mm: Annotated[float, Field(ge=0.05, le=2)] = 0.233,
        screen_gamma: PositiveFloat = 2.2,
        screen_lag_s: NonNegativeFloat = 0.06,
        faults: CameraFaults = CameraFaults(),
    ) -> None:
        self._size, self._faults, self._shot_s = (width, height), faults, shot_s
        self._pupil_mm, self._pitch_mm = focal_length_mm / aperture, screen_pitch_mm
        self._blur_px, self._vignetting, self._quality = blur_px, vignetting, jpeg_quality
        self._lag_s, self._focus = screen_lag_s, focus
        self._flare, self._chromatic_aberration = flare, chromatic_aberration
        nominal_shutter_s = _NOMINAL_SHUTTER_S_AT_F1 * aperture**2
        self._exposure = _WHITE_LEVEL * (shutter or nominal_shutter_s) / nominal_shutter_s
        light = _SCREEN_BLACK + (1 - _SCREEN_BLACK) * np.linspace(0, 1, 256) ** screen_gamma
        self._screen_light = light.astype(np.float32)
        self._lens_factory = partial(
            Lens,
            sensor=self._size,
            pitch_mm=screen_pitch_mm,
            fill=fill,
            distortion=distortion,
            roll_deg=roll_deg,
            skew_deg=skew_deg,
            mirrored=mirrored,
        )
        self._sensor_factory = partial(Sensor, self._size, noise=noise, contrast=contrast, seed=0)
        self._get_sensor_maps = lru_cache(maxsize=1)(self._compute_sensor_maps)

    def attach(self, bench: Bench) -> None:
        self._bench, self._state = bench, SimulationState.get_for_bench(bench)
        self._is_compiled = False
        bench.subscribe(self._handle_event)
        if self._state.has_water:
            self._compile_kernels()

    def open(self) -> None:
        self._sensor = self._sensor_factory()

    def shoot(self) -> Photo:
        return Photo.pending(partial(self._render_photo, self._take_snapshot()))

    def capture_light(self) -> Array:
        """Take a shot, and return the linear light on the sensor instead of a photo."""
        return self._render_light(self._take_snapshot())[0]

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, Sprayed) and event.burst and not self._is_compiled:
            self._compile_kernels()

    def _compile_kernels(self) -> None:
        """Render a few drops, since a cold numba cache could exceed the timeout of a shot."""
        screen, rng = np.ones((160, 160, 3), np.float32), create_rng("compile")
        pane = self._create_view(screen).create_pane(self._bench.geometry.tilt_deg)
        drops = scatter_drops(8, (0, 0, pane.width_mm, pane.height_mm), Shower(1, 1), rng)
        self._apply_pane(screen, advance_drops(drops, pane, 0.01, rng))
        self._is_compiled = True

    def _take_snapshot(self) -> _ShotSnapshot:
        state, bench = self._state, self._bench
        if not state.shown:
            raise DeviceError("Nothing is on the screen yet.")
        drops = state.record_shot(
            self._create_view(state.shown[-1].image).create_pane(bench.geometry.tilt_deg)
        )
        self._faults.inject_fault(bench.seed, "camera", state.shot_count)
        snapshot = _ShotSnapshot(state.shot_count, bench.clock.now(), tuple(state.shown), drops)
        bench.clock.sleep(self._shot_s)
        return snapshot

    def create_lens(self, screen: Size) -> Lens:
        """Return the ground-truth geometry, against which a calibration can be checked."""
        geometry = self._bench.geometry
        distance_px = geometry.screen_to_lens_mm / self._pitch_mm
        return self._lens_factory(
            screen=screen, distance_px=distance_px, tilt_deg=geometry.tilt_deg
        )

    def _create_view(self, screen: Array) -> View:
        return View.from_geometry(
            get_size(screen), self._bench.geometry, self._pitch_mm, self._pupil_mm, self._focus
        )

    def _render_photo(self, snapshot: _ShotSnapshot) -> Photo:
        pixels = self._sensor.read_pixels(*self._render_light(snapshot))
        if self._quality is None:
            return Photo.from_pixels(pixels)
        return Photo.from_bytes(encode_image(pixels, ".jpg", self._quality), ".jpg")

    def _render_light(self, snapshot: _ShotSnapshot) -> tuple[Array, np.random.Generator]:
        """Return the light on the sensor, and the shot's generator for the sensor's noise."""
        rng = create_rng(self._bench.seed, "photo", snapshot.shot)
        defect = self._faults.choose_defect(self._bench.seed, snapshot.shot)
        light = self._apply_pane(self._render_screen(snapshot, defect, rng), snapshot.drops)

        # Quantize the drift far below the calibration's error, so that the maps are cached.
        displacement = round(self._faults.get_displacement_px(snapshot.shot) * 50) / 50
        screen_maps, gain = self._get_sensor_maps(get_size(light), displacement)
        planes = cv2.split(light) if self._chromatic_aberration else [light]
        planes = [
            cv2.remap(plane, screen_map, None, cv2.INTER_LINEAR)
            for plane, screen_map in zip(planes, screen_maps, strict=True)
        ]
        light = cv2.merge(planes) if self._chromatic_aberration else planes[0]
        light = cv2.GaussianBlur(light, (0, 0), self._blur_px)
        if self._flare:
            light = add_flare(light, self._flare)
        light = self._apply_disturbances(light, defect, rng)
        return cv2.multiply(light, gain, dst=light), rng

    def _apply_pane(self, screen: Array, drops: Array) -> Array:
        """Return the radiance of `screen` as the lens focuses it through `drops`."""
        view = self._create_view(screen)
        radiance = defocus_scene(screen, view) if view.focus else screen
        if not len(drops):
            return radiance
        pane = view.create_pane(self._bench.geometry.tilt_deg)
        surface = Surface(spray=self._state.nozzles.fine_spray)
        layer = render_layer(drops, pane, view, create_indoor_lighting(screen), surface)
        return layer.composite_radiance(radiance)

    def _render_screen(
        self, snapshot: _ShotSnapshot, defect: str | None, rng: np.random.Generator
    ) -> Array:
        """Return the screen's radiance, including the lag of the previous image."""

        def linearize_image(image: Image) -> Array:
            return cv2.LUT(image, self._screen_light)

        current, previous = snapshot.shown[-1], snapshot.shown[max(len(snapshot.shown) - 2, 0)]
        light = linearize_image(current.image)
        # The previous image persists for the first half of the lag, and fades over the second.
        remaining = (
            2 * (1 - (snapshot.time_s - current.time_s) / self._lag_s) if self._lag_s else 0.0
        )
        remaining = {"stale": 1.0, "ghost": rng.uniform(0.08, 0.5)}.get(defect or "", remaining)
        if remaining > 0:
            ghost_weight = min(remaining, 1.0)
            light = cv2.addWeighted(
                linearize_image(previous.image), ghost_weight, light, 1 - ghost_weight, 0
            )
        if defect == "torn":
            row = int(len(light) * rng.uniform(0.05, 0.95))
            light[row:] = linearize_image(previous.image[row:])
        return light * 0 if defect == "black" else light

    def _apply_disturbances(
        self, light: Array, defect: str | None, rng: np.random.Generator
    ) -> Array:
        faults = self._faults
        if defect == "shake":
            length = int(rng.integers(2, 6)) * 2 + 1
            kernel = np.eye(length) if rng.random() < 0.5 else np.ones((1, length))
            light = cv2.filter2D(light, -1, kernel / length)
        if faults.flicker:
            phase = np.linspace(0, 10 * math.pi, len(light)) + rng.uniform(0, 2 * math.pi)
            light *= (1 - faults.flicker * (0.5 + 0.5 * np.sin(phase)))[:, None, None]
        if faults.room_light:
            light += faults.room_light
        if faults.auto_exposure:
            light *= min(0.25 / (float(light.mean()) + 1e-6), 8.0)
        return light

    def _compute_sensor_maps(
        self, screen: Size, displacement_px: float
    ) -> tuple[list[Array], Array]:
        """Return each sensor pixel's screen position, per channel if they differ, and its gain."""
        lens, aberration = self.create_lens(screen), self._chromatic_aberration
        screen_maps = [
            np.ascontiguousarray(lens.compute_screen_map(displacement_px, scale))
            for scale in ((1 + aberration, 1, 1 - aberration) if aberration else (1,))
        ]
        screen_map = screen_maps[len(screen_maps) // 2]
        width, height = self._size
        x, y = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in self._size)
        falloff = 1 - self._vignetting * 4 / (width**2 + height**2) * (x * x + (y * y)[:, None])
        # The lens blur and the sensor's pixel aperture both attenuate the screen's pixel grid.
        row = screen_map[height // 2]
        cycles_per_px = float(np.linalg.norm(row[width // 2 + 1] - row[width // 2]))
        contrast = math.exp(-2 * (math.pi * self._blur_px * cycles_per_px) ** 2)
        lines = np.cos(np.float32(2 * math.pi) * screen_map)
        depth = _PIXEL_GRID_DEPTH * contrast * float(np.sinc(cycles_per_px))
        gain = self._exposure * falloff * (1 + depth * (lines[..., 0] + lines[..., 1]))
        return screen_maps, cv2.merge([gain.astype(np.float32)] * 3)
