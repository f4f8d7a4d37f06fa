"""A third party's rig, as a plugin file. It shares no optics with RainRig's simulator.

Its lens is pincushioned and its glass wavy, its pixels are squares with dark gaps between them, its
tone curve is filmic, and its drops are sharp lenses that are replaced at random.
"""

import time
from typing import ClassVar

import cv2
import numpy as np

from rainrig_core import Camera, Display, Photo, Shown, Sprayed, Sprayer, Wiped, hookimpl


class RigState:
    """The state of the rig that tests read and modify."""

    drops: ClassVar[list] = []
    knock_px = 0.0
    gain = 1.0
    calls: ClassVar[list] = []

    @classmethod
    def reset_state(cls):
        cls.drops, cls.knock_px, cls.gain, cls.calls = [], 0.0, 1.0, []


class ThirdPartyCamera(Camera):
    """A camera whose optical model is independent of the simulator's."""

    simulated = True

    def __init__(
        self,
        *,
        zoom: float = 1.35,
        quarter_turns: int = 0,
        mirrored: bool = False,
        mono16: bool = False,
        pixel_gaps: bool = False,
        blur_px: float = 0.65,
        coverage: float = 0.35,
        flare: float = 0,
        chromatic_aberration: float = 0,
    ) -> None:
        self._flare, self._chromatic_aberration = flare, chromatic_aberration
        self._zoom, self._quarter_turns, self._mirrored, self._mono16 = (
            zoom,
            quarter_turns,
            mirrored,
            mono16,
        )
        self._has_pixel_gaps, self._blur_px, self._coverage = pixel_gaps, blur_px, coverage
        self._rng = np.random.default_rng(7)
        self._spray_end_time, self._projection_cache = 0.0, None

    def attach(self, bench):
        self._clock = bench.clock
        bench.subscribe(self._handle_event)

    def _handle_event(self, event):
        if isinstance(event, Shown):
            self._screen = event.image
        elif isinstance(event, Sprayed):
            self._spray_end_time = event.time_s + event.burst.seconds if event.burst else 0
        elif isinstance(event, Wiped):
            RigState.drops = []

    def project_to_screen(self, x, y, screen):
        """Return the true screen position of sensor pixel (`x`, `y`), before rotation or flip."""
        width, height = self._get_sensor_size(screen)
        u, v = (
            (x + RigState.knock_px - width / 2) / width,
            (y - RigState.knock_px / 2 - height / 2) / width,
        )
        scale = (1 - 0.12 * (u * u + v * v)) / (1 + 0.05 * u - 0.04 * v) * width / self._zoom
        ripple = screen[0] / 1500
        return (
            scale * (u + 0.012 * v) + screen[0] / 2 + ripple * np.sin(9 * v + 3 * u),
            scale * (v - 0.012 * u) + screen[1] / 2 + ripple * np.cos(8 * u),
        )

    def _get_sensor_size(self, screen):
        return round(screen[0] * self._zoom * 1.14), round(screen[1] * self._zoom * 1.2)

    def shoot(self):
        screen = self._screen.shape[1::-1]
        radiance = cv2.LUT(self._screen, np.float32(0.002 + np.linspace(0, 1, 256) ** 2.4))
        radiance = self._render_drops(radiance)
        supersampling = 3 if self._has_pixel_gaps else 1
        if self._has_pixel_gaps:
            radiance = radiance.repeat(supersampling, 0).repeat(supersampling, 1) * 1.5
            radiance[::supersampling] *= 0.45
            radiance[:, ::supersampling] *= 0.45
            radiance = cv2.GaussianBlur(radiance, (0, 0), 0.9)
        if self._projection_cache is None or self._projection_cache[0] != RigState.knock_px:
            x, y = np.meshgrid(
                *(np.arange(side, dtype=np.float32) for side in self._get_sensor_size(screen))
            )
            falloff = 1 - 0.9 * ((x / x.max() - 0.45) ** 2 + (y / y.max() - 0.5) ** 2 * 0.6)
            # A lit pixel's centre is a little off the centre of its cell, gaps included.
            maps = [
                np.float32(coordinate * supersampling + (1.24 if self._has_pixel_gaps else 0))
                for coordinate in self.project_to_screen(x, y, screen)
            ]
            self._projection_cache = (RigState.knock_px, maps, falloff[..., None])
        radiance = cv2.remap(radiance, *self._projection_cache[1], cv2.INTER_LINEAR)
        radiance = cv2.GaussianBlur(
            radiance, (0, 0), 0.3 if self._has_pixel_gaps else self._blur_px
        )
        radiance *= self._projection_cache[2] * (0.7 * RigState.gain)
        radiance = self._apply_lens_defects(radiance)
        self._clock.sleep(0.5)
        return self._encode_photo(
            np.rot90(radiance[:, ::-1] if self._mirrored else radiance, self._quarter_turns)
        )

    def _apply_lens_defects(self, radiance):
        """Magnify blue and, less so, red about a point off the centre, and add a wide halo."""
        height, width = radiance.shape[:2]
        for channel, factor in ((0, 0.5), (2, 2)) if self._chromatic_aberration else ():
            scale = 1 + factor * self._chromatic_aberration
            matrix = cv2.getRotationMatrix2D((0.45 * width, 0.55 * height), 0, scale)
            radiance[..., channel] = cv2.warpAffine(
                radiance[..., channel], matrix, (width, height), flags=cv2.INTER_CUBIC
            ).clip(0)
        if not self._flare:
            return radiance
        coarse = cv2.resize(radiance, (96, 96 * height // width), interpolation=cv2.INTER_AREA)
        kernel = np.exp(-np.hypot(*np.mgrid[-96:97, -96:97]) / 12)
        halo = cv2.filter2D(coarse, -1, kernel / kernel.sum(), borderType=cv2.BORDER_CONSTANT)
        return (1 - self._flare) * radiance + self._flare * cv2.resize(halo, (width, height))

    def _encode_photo(self, radiance):
        noise = self._rng.standard_normal(radiance.shape, np.float32)
        if self._mono16:
            grey = radiance.mean(-1)
            return Photo.from_pixels(
                np.uint16(60 + 3800 * grey + np.sqrt(9 + 200 * grey) * noise[..., 0])
            )
        mixing = np.float32([[0.8, 0.15, 0.03], [0.1, 0.85, 0.1], [0.03, 0.17, 0.95]])
        radiance = cv2.transform(np.ascontiguousarray(radiance), mixing)
        pixels = 6 + 245 * np.sqrt(1.6 * radiance / (0.7 + radiance)) + 1.5 * noise
        bgr = np.uint8(np.clip(pixels[..., ::-1] + 0.5, 0, 255))
        return Photo.from_bytes(
            cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes(), ".jpg"
        )

    def _render_drops(self, radiance):
        height, width = radiance.shape[:2]
        if self._clock.now() < self._spray_end_time:
            count = int(
                -np.log(1 - self._coverage) * width * height / (np.pi * (width / 45) ** 2 * 1.08)
            )
            centres = self._rng.uniform(0, (width, height), (count // 3 + 1, 2))
            radii = self._rng.uniform(0.5, 1.5, len(centres)) * width / 45
            RigState.drops = [*RigState.drops, *zip(*centres.T, radii, strict=True)][-count:]
        if not RigState.drops:
            return radiance
        x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
        for centre_x, centre_y, radius in RigState.drops:
            box = tuple(
                slice(max(0, int(c - radius)), int(c + radius) + 1) for c in (centre_y, centre_x)
            )
            rows, columns = np.mgrid[:height, :1][0][box[0]], np.arange(width)[None, box[1]]
            inside = np.hypot(columns - centre_x, rows - centre_y) < radius
            x[box] = np.where(inside, centre_x - 9 * (columns - centre_x), x[box])
            y[box] = np.where(inside, centre_y - 9 * (rows - centre_y), y[box])
        return cv2.remap(radiance, x, y, cv2.INTER_LINEAR)


class RealCamera(ThirdPartyCamera):
    """A `ThirdPartyCamera` that is not marked as simulated and ignores `Wiped` events."""

    simulated = False

    def _handle_event(self, event):
        if not isinstance(event, Wiped):
            super()._handle_event(event)

    def attach(self, bench):
        super().attach(bench)
        self._clock = _NonBlockingClock(bench.clock)


class _NonBlockingClock:
    def __init__(self, clock):
        self.now, self.sleep = clock.now, lambda seconds: None


class LoggingSprayer(Sprayer):
    """Records each call in `RigState.calls` and in the file `log`."""

    simulated = True
    incidental = ("log", "failing")

    def __init__(self, *, log: str = "", failing: str = "") -> None:
        self._log, self._failing = log, failing

    def spray(self, burst):
        self._record_call(f"spray {burst.seconds}")

    def stop(self):
        self._record_call("stop")

    def close(self):
        self._record_call("close sprayer")

    def _record_call(self, call):
        RigState.calls.append(call)
        if self._log:
            with open(self._log, "a") as file:  # noqa: PTH123
                print(time.time(), call, file=file)
        if self._failing and call.startswith(self._failing):
            raise OSError("the port is gone")


class LoggingDisplay(Display):
    """A minimal display, which checks the image size and records `close`."""

    simulated = True

    def __init__(self, *, width: int = 480, height: int = 270) -> None:
        self._size = (width, height)

    @property
    def size(self):
        return self._size

    def show(self, image):
        assert image.shape[1::-1] == self._size

    def close(self):
        RigState.calls.append("close display")


@hookimpl
def rainrig_cameras():
    return {"foreign": ThirdPartyCamera, "real": RealCamera}


@hookimpl
def rainrig_displays():
    return {"foreign": LoggingDisplay}


@hookimpl
def rainrig_sprayers():
    return {"foreign": LoggingSprayer}
