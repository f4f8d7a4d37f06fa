"""The values that one image draws from the ranges of a `Weather`."""

import math
from dataclasses import dataclass
from random import Random

from rainrig_core.interfaces.weather import Weather
from rainrig_core.media import Size

_DARK_ROOM_PROBABILITY = 0.12


@dataclass(frozen=True)
class RainParameters:
    """Everything that decides one image's rain. `dataclasses.asdict` gives JSON values.

    A field with the name of a weather option has that option's meaning.
    """

    image_size: Size
    """The (width, height) for which the values were drawn."""
    water_seed: int
    """Decides the position and the shape of each drop, smear and patch of mist."""
    severity: int | None
    coverage: float | None
    water: float
    drop_mm: float
    pane_mm: float
    pupil_mm: float
    blades: float
    tilt_deg: float
    sun: float
    mist: float
    smears: float
    mud: float
    dust: float
    fine_spray: float
    focus: float
    contrast: float
    sky: float
    unevenness: float
    size_spread: float
    contact_deg: float
    irregularity: float
    is_outdoors: bool
    field_of_view_deg: float
    blade_angle_rad: float
    sun_angle_rad: float
    sky_blueness: float
    highlight_gain: float
    """By how much clipped pixels exceed white by day."""
    ground_gain: float
    """The radiance beside and below the image, relative to that at its edges."""
    rim_reflectance: float
    wiper_period_s: float | None = None
    wiper_phase: float = 0.0
    """The fraction of the wiper's period by which the first frame follows the end of a sweep."""


RANGE_OPTIONS = tuple(
    name for name, field in Weather.model_fields.items() if isinstance(field.default, tuple)
)


def sample_parameters(weather: Weather, image_size: Size, rng: Random) -> RainParameters:
    """Draw the values in a fixed order, so that changing one option changes no other value."""

    def sample_range(low: float, high: float) -> float:
        """Sample log-uniformly. A range from 0 gives 0 half of the time, and is else uniform."""
        quantile = rng.random()
        return high * max(2 * quantile - 1, 0.0) if low == 0 else low * (high / low) ** quantile

    is_dark_room = rng.random() < _DARK_ROOM_PROBABILITY
    return RainParameters(
        image_size=image_size,
        water_seed=rng.getrandbits(53),  # JSON readers keep 53 bits of an integer
        severity=weather.severity,
        coverage=sample_range(*weather.coverage or (0, 0)) or None,
        is_outdoors=weather.surround == "outdoor"
        or (weather.surround == "any" and not is_dark_room),
        field_of_view_deg=rng.uniform(45, 90),
        blade_angle_rad=rng.uniform(0, math.pi),
        sun_angle_rad=rng.uniform(-math.pi, 0),
        sky_blueness=rng.uniform(0, 0.25),
        highlight_gain=sample_range(0.2, 3),
        ground_gain=min(rng.uniform(0.1, 1.3), 1.0),
        rim_reflectance=sample_range(0.04, 0.45),
        **{name: sample_range(*getattr(weather, name)) for name in RANGE_OPTIONS},
        wiper_period_s=weather.wiper_period_s,
        wiper_phase=rng.random() if weather.wiper_period_s else 0.0,
    )
