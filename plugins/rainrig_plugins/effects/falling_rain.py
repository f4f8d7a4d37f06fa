"""The `falling_rain` effect."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rainrig_core import Effect, EffectContext, Image, ShutterSpeed
from rainrig_plugins.effects.extinction import apply_extinction
from rainrig_plugins.effects.illumination import Illumination, estimate_illumination
from rainrig_plugins.effects.raindrops import (
    Values,
    compute_terminal_velocity,
    project_paths,
    sample_drops,
)
from rainrig_plugins.effects.streaks import Streaks, draw_streaks

_SURFACE_TENSION_PER_DENSITY = 7.28e-5  # of water, in m^3/s^2
_MAX_FALL_M_S, _TYPICAL_DIAMETER_M, _MAX_MARGIN_PX = 9.2, 0.002, 500
_SKY_GAIN = 2.0  # an overcast sky's mean radiance over that at its horizon
_FORWARD_GAIN = 10.0  # a drop concentrates a lamp's light forwards more than the glow shows
_MAX_RADIANCE = 2.0  # the glow also counts large white surfaces as lamps


class FallingRain(Effect):
    """Streaks of the drops that the camera resolves, and the haze of those that it does not."""

    def __init__(
        self,
        *,
        rate_mm_h: Annotated[float, Field(ge=0, le=300)] = 25,
        exposure_s: Annotated[ShutterSpeed, Field(le=0.1)] = 1 / 200,
        wind_m_s: Annotated[float, Field(ge=-50, le=50)] = 0,
        speed_m_s: Annotated[float, Field(ge=-70, le=70)] = 0,
        aperture_mm: Annotated[float, Field(ge=0, le=25)] = 2,
    ) -> None:
        self._rate_mm_h, self._exposure_s = rate_mm_h, exposure_s
        self._wind_m_s, self._speed_m_s, self._aperture_m = wind_m_s, speed_m_s, aperture_mm / 1000

    def apply_effect(self, image: Image, context: EffectContext) -> Image:
        if self._rate_mm_h == 0:
            return image.copy()
        illumination = estimate_illumination(image, context.depth_m)
        extinction_per_m = 0.312 * self._rate_mm_h**0.67 / 1000
        output = apply_extinction(
            image, context.depth_m, extinction_per_m, illumination.ambient + illumination.glow
        )
        draw_streaks(output, context.depth_m, self._sample_streaks(context, illumination))
        return output

    def _sample_streaks(self, context: EffectContext, illumination: Illumination) -> Streaks:
        height, width = context.depth_m.shape
        size, intrinsics, rng = (width, height), context.intrinsics, context.rng
        path_m = math.hypot(self._wind_m_s, _MAX_FALL_M_S, self._speed_m_s) * self._exposure_s
        margin_px = min(path_m / _TYPICAL_DIAMETER_M, _MAX_MARGIN_PX)  # a typical streak's length
        drops = sample_drops(self._rate_mm_h, size, margin_px, intrinsics, rng)
        diameter_m = drops.diameter_m
        fall_m_s = compute_terminal_velocity(diameter_m)
        velocity_m_s = np.stack(np.broadcast_arrays(self._wind_m_s, fall_m_s, -self._speed_m_s))
        starts, ends = project_paths(drops, velocity_m_s * self._exposure_s, intrinsics)
        px_per_m = intrinsics.fx / drops.position_m[2]
        # The lens is focused far away, so it blurs a drop by the width of its aperture.
        widths_px = np.hypot(diameter_m, self._aperture_m) * px_per_m
        areas_px = np.pi / 4 * (diameter_m * px_per_m) ** 2
        # Rayleigh's frequency of a drop's lowest mode of oscillation.
        frequency_hz = np.sqrt(_SURFACE_TENSION_PER_DENSITY / diameter_m**3) * 4 / np.pi
        first_phase = rng.random(len(diameter_m))
        phases = np.stack([first_phase, first_phase + frequency_hz * self._exposure_s])
        radiances = _compute_radiances((starts + ends) / 2, size, illumination)
        return Streaks(starts, ends, areas_px, widths_px, phases, radiances)


def _compute_radiances(
    centres: Values, size: tuple[int, int], illumination: Illumination
) -> Values:
    """Return each drop's RGB radiance: the sky that it refracts, and the lamps behind it."""
    ambient, glow = illumination
    columns, rows = (
        np.clip(centres[axis] * count / size[axis], 0, count - 1).astype(int)
        for axis, count in enumerate(glow.shape[1::-1])
    )
    radiances = (_SKY_GAIN * ambient + _FORWARD_GAIN * glow[rows, columns]).T
    return np.asarray(radiances / (1 + radiances.mean(axis=0) / _MAX_RADIANCE))
