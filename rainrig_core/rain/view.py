"""The geometry and the aperture of a camera that looks through a pane."""

import math
from dataclasses import dataclass

import numpy as np

from rainrig_core.interfaces.devices import Geometry
from rainrig_core.media import Array, Size
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.water import Pane

_MARGIN_MM = 6.0  # the pane extends this far beyond the field of view


@dataclass(frozen=True)
class View:
    size: Size
    px_per_mm: float
    """Image pixels per mm of the pane."""
    focal_px: float
    depth_fraction: float
    """The distance from the pane to the scene over that from the lens to the scene."""
    pupil_mm: float
    blade_count: int = 0
    """The aperture's number of sides, or 0 for a circle."""
    blade_angle: float = 0.0
    focus: float = 0.0
    """From 0, on the scene, to 1, on the pane. It is linear in dioptres."""

    @classmethod
    def from_geometry(
        cls, size: Size, geometry: Geometry, pitch_mm: float, pupil_mm: float, focus: float = 0.0
    ) -> View:
        """Return a rig's view, in the pixels of a display whose pixel pitch is `pitch_mm`."""
        lens_mm, glass_mm = geometry.screen_to_lens_mm, geometry.screen_to_glass_mm
        px_per_mm = lens_mm / (lens_mm - glass_mm) / pitch_mm
        return cls(size, px_per_mm, lens_mm / pitch_mm, glass_mm / lens_mm, pupil_mm, focus=focus)

    @property
    def extent_mm(self) -> tuple[float, float]:
        """The width and height of the part of the pane that is in view."""
        return self.size[0] / self.px_per_mm, self.size[1] / self.px_per_mm

    @property
    def pane_blur_px(self) -> float:
        """The radius of the circle of confusion of a point on the pane."""
        return (1 - self.focus) * self._total_blur_px

    @property
    def scene_blur_px(self) -> float:
        """The radius of the circle of confusion of a point in the scene."""
        return self.focus * self._total_blur_px

    @property
    def _total_blur_px(self) -> float:
        # The radius, at the pane, of the cone of light from a point in the scene to the pupil.
        return self.pupil_mm / 2 * self.depth_fraction * self.px_per_mm

    def create_pane(self, tilt_deg: float, evaporation_factor: float = 1.0) -> Pane:
        width, height = (side_mm + 2 * _MARGIN_MM for side_mm in self.extent_mm)
        return Pane(width, height, tilt_deg, evaporation_factor)

    def create_kernel(self, radius: float) -> Array:
        """Return the aperture's point spread function, with `radius` in the kernel's cells."""
        return _rasterize_aperture(float(radius), self.blade_count, self.blade_angle)


@compile_kernel
def _rasterize_aperture(radius: float, blade_count: int, blade_angle: float) -> Array:
    extent = max(math.ceil(radius - 0.5), 0)
    kernel = np.empty((2 * extent + 1, 2 * extent + 1), np.float32)
    for y in range(-extent, extent + 1):
        for x in range(-extent, extent + 1):
            distance = math.sqrt(x * x + y * y)
            if blade_count:
                sector = 2 * math.pi / blade_count
                angle = (math.atan2(y, x) + blade_angle) % sector - sector / 2
                distance *= math.cos(angle) / math.cos(sector / 2)
            kernel[y + extent, x + extent] = min(max(radius + 0.5 - distance, 0.0), 1.0)
    kernel /= kernel.sum()
    return kernel
