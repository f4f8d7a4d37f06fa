"""The simulated lens: its projection of the sensor onto the screen, and its flare."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.media import Array, Size, get_size
from rainrig_core.media.arrays import downscale_image

_GLASS_MM, _GLASS_INDEX = 4.0, 1.52
_GRID_STEP = 4  # rays are traced this many sensor pixels apart, and interpolated between
_FLARE_GRID_SIZE = 160
_HALO_RADIUS = 0.02  # as a fraction of the frame's longer side


@dataclass(frozen=True)
class Lens:
    """A slightly misaligned pinhole camera with radial distortion, behind a tilted pane."""

    sensor: Size
    screen: Size
    distance_px: float
    """From lens to screen, in screen pixels."""
    pitch_mm: float
    fill: float
    distortion: float
    roll_deg: float
    skew_deg: float
    mirrored: bool
    tilt_deg: float

    def compute_screen_map(self, displacement_px: float = 0.0, scale: float = 1.0) -> Array:
        """Return the screen (x, y) of every sensor pixel, for an image magnified by `scale`."""
        width, height = self.sensor
        x, y = (
            (np.arange(-1, side // _GRID_STEP + 2) + 0.5) * _GRID_STEP - 0.5
            for side in (width, height)
        )
        coarse = self.project_to_screen(*np.meshgrid(x, y), displacement_px, scale).astype(
            np.float32
        )
        dense = cv2.resize(coarse, None, fx=_GRID_STEP, fy=_GRID_STEP)
        return dense[_GRID_STEP : _GRID_STEP + height, _GRID_STEP : _GRID_STEP + width]

    def project_to_screen(
        self, x: Array, y: Array, displacement_px: float = 0.0, scale: float = 1.0
    ) -> Array:
        width, height = self.sensor
        x, y = (x - (width - 1) / 2) / scale, (y - (height - 1) / 2) / scale
        radial_scale = 1 + self.distortion * (x * x + y * y) * 4 / (width * width + height * height)
        focal = self._compute_magnification() * self.distance_px
        rays = np.stack(
            [x * radial_scale * (-1 if self.mirrored else 1), y * radial_scale, x * 0 + focal], -1
        )

        # A displacement rotates the camera on its tripod: pitch, yaw and a little roll.
        rotation_offset = displacement_px * np.array([0.6 / focal, 0.8 / focal, 0.3 / width])
        skew, roll = math.radians(self.skew_deg), math.radians(self.roll_deg)
        orientation = _create_rotation_matrix(
            np.array([0.6 * skew, -0.8 * skew, 0]) + rotation_offset
        )
        rays = rays @ (orientation @ _create_rotation_matrix(np.array([0, 0, roll]))).T
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)

        axis = _create_rotation_matrix(np.array([0.6 * skew, -0.8 * skew, 0]))[None, :, 2]
        centre = (np.array(self.screen) - 1) / 2 - self._intersect_screen(axis)[0]
        return np.asarray(self._intersect_screen(rays) + centre)

    def _intersect_screen(self, rays: Array) -> Array:
        """Return where unit `rays` intersect the screen, after the pane's lateral shift."""
        tilt = math.radians(self.tilt_deg)
        normal = np.array([0, math.sin(tilt), math.cos(tilt)])
        cos_in = (rays @ normal)[..., None]
        along_pane = rays - cos_in * normal
        index_cos_inside = np.sqrt(_GLASS_INDEX**2 - 1 + cos_in * cos_in)
        shift = _GLASS_MM / self.pitch_mm * along_pane * (1 / index_cos_inside - 1 / cos_in)
        remaining = self.distance_px - shift[..., 2:]
        return np.asarray(shift[..., :2] + remaining * rays[..., :2] / rays[..., 2:])

    def _compute_magnification(self) -> float:
        """Return sensor pixels per screen pixel, at which the screen spans `fill` of the frame."""
        cos, sin = (abs(function(math.radians(self.roll_deg))) for function in (math.cos, math.sin))
        width, height = self.screen
        rotated_width, rotated_height = width * cos + height * sin, width * sin + height * cos
        return self.fill * min(self.sensor[0] / rotated_width, self.sensor[1] / rotated_height)


def add_flare(light: Array, fraction: float) -> Array:
    """Scatter `fraction` of `light`: half into a halo with an r^-3 tail, and half uniformly."""
    coarse = downscale_image(light, _FLARE_GRID_SIZE)
    y, x = np.ogrid[tuple(slice(1 - side, side) for side in coarse.shape[:2])]
    halo = (1 + (x * x + y * y) / (_HALO_RADIUS * _FLARE_GRID_SIZE) ** 2) ** -1.5
    flare: Array = cv2.filter2D(coarse, -1, halo / halo.sum(), borderType=cv2.BORDER_CONSTANT)
    flare += coarse.mean((0, 1))
    return cv2.addWeighted(light, 1 - fraction, cv2.resize(flare, get_size(light)), fraction / 2, 0)


def _create_rotation_matrix(vector: Array) -> Array:
    return np.asarray(cv2.Rodrigues(vector.astype(np.float64))[0])
