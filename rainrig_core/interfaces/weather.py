"""The options of directly rendered rain, and its presets."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from rainrig_core.interfaces.settings import Settings


def _convert_to_range(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return value["min"], value["max"]
    return value if isinstance(value, list | tuple) else (value, value)


def _restrict_range(minimum: float, maximum: float) -> AfterValidator:
    def validate_range(pair: tuple[float, float]) -> tuple[float, float]:
        if not minimum <= pair[0] <= pair[1] <= maximum:
            raise ValueError(f"expected a number, or a low and a high, from {minimum} to {maximum}")
        return pair

    return AfterValidator(validate_range)


ValueRange = Annotated[
    tuple[float, float],
    BeforeValidator(
        _convert_to_range, json_schema_input_type=float | list[float] | dict[str, float]
    ),
]
"""One value, or a low and a high between which each image samples its own."""

PRESETS: dict[str, dict[str, Any]] = {
    "drizzle": {
        "water": (0.04, 0.14),
        "drop_mm": (0.25, 0.5),
        "pane_mm": (70, 180),
        "pupil_mm": (0.5, 1.5),
        "smears": 0,
        "sun": (0, 0.5),
    },
    "downpour": {
        "water": (0.4, 0.7),
        "drop_mm": (0.7, 1.3),
        "pane_mm": (90, 240),
        "pupil_mm": (0.5, 1.5),
        "smears": (1, 3),
        "sun": (0, 0.3),
    },
    "lens": {"water": (0.05, 0.2), "drop_mm": (0.5, 1.2), "pane_mm": (20, 50), "pupil_mm": (2, 5)},
    "sunshower": {
        "water": (0.03, 0.1),
        "drop_mm": (0.4, 0.8),
        "pane_mm": (50, 110),
        "pupil_mm": (3, 6),
        "sun": (0.5, 1),
        "mist": 0,
    },
    "mud": {
        "water": (0.1, 0.3),
        "drop_mm": (0.5, 1.5),
        "pane_mm": (40, 140),
        "pupil_mm": (0.6, 2.5),
        "mud": (0.4, 1),
        "dust": (0.1, 0.6),
        "sun": 0,
        "mist": 0,
    },
    "defocused": {
        "water": (0.06, 0.4),
        "drop_mm": (0.4, 1.3),
        "pane_mm": (45, 150),
        "pupil_mm": (1.2, 5.5),
        "smears": (0, 1),
        "mist": (0, 0.12),
        "sun": (0, 0.7),
        "sky": (1.5, 12),
        "fine_spray": (0.04, 0.13),
    },
    "window": {
        "water": (0.04, 0.3),
        "drop_mm": (0.2, 0.7),
        "pane_mm": (60, 200),
        "pupil_mm": (1.5, 4.5),
        "focus": (0.85, 1),
        "size_spread": (0.45, 0.8),
        "contact_deg": (55, 80),
        "irregularity": (1.3, 3),
        "smears": 0,
        "mist": 0,
        "fine_spray": (0.02, 0.1),
    },
    "car_camera": {
        "water": (0.3, 0.9),
        "drop_mm": (0.35, 0.9),
        "pane_mm": (8, 24),
        "pupil_mm": (0.45, 1.1),
        "tilt_deg": (50, 85),
        "size_spread": (0.55, 0.85),
        "contact_deg": (52, 78),
        "irregularity": (1, 2.5),
        "smears": (0, 1),
        "mist": (0, 0.12),
        "sun": (0, 0.4),
        "fine_spray": (0.02, 0.1),
    },
}

RENDERER_VERSION = 2
"""It is raised whenever a release changes the frames that a rendered pass gets for a seed."""
SEVERITY_VERSION = 1
"""It is raised whenever a release changes the rain of a severity level."""
MAX_SEVERITY = 5
_SEVERITY_WEATHER: dict[str, Any] = {
    "surround": "outdoor",
    "drop_mm": (0.55, 0.65),
    "pane_mm": (100, 130),
    "pupil_mm": (1.0, 1.5),
    "tilt_deg": (35, 55),
    "sun": (0, 0.3),
    "mist": (0, 0),
    "smears": (0, 0),
    "contrast": (0.3, 0.7),
    "sky": (2, 4),
    "unevenness": (0, 0.4),
    "size_spread": (0.4, 0.5),
    "contact_deg": (48, 56),
}


class Weather(Settings):
    preset: Literal[
        "any",
        "drizzle",
        "downpour",
        "lens",
        "sunshower",
        "mud",
        "defocused",
        "window",
        "car_camera",
    ] = "any"
    severity: Annotated[int, Field(ge=0, le=MAX_SEVERITY)] | None = None
    """A fixed level, from 0, dry, to 5, barely drivable. It decides every other option."""
    coverage: Annotated[ValueRange, _restrict_range(0.01, 0.95)] | None = None
    """The fraction of the image in the mask. If given, it decides `water`."""
    water: Annotated[ValueRange, _restrict_range(0.001, 1)] = (0.02, 0.45)
    """The area of the drops that land, as a fraction of the pane's."""
    drop_mm: Annotated[ValueRange, _restrict_range(0.1, 3)] = (0.3, 1.2)
    pane_mm: Annotated[ValueRange, _restrict_range(5, 600)] = (20, 260)
    """The length of pane that the image's longer side covers."""
    pupil_mm: Annotated[ValueRange, _restrict_range(0.01, 30)] = (0.8, 9)
    """Focal length over f-number. The diameter, on the pane, of the defocus blur."""
    blades: Annotated[ValueRange, _restrict_range(4, 12)] = (5, 9)
    tilt_deg: Annotated[ValueRange, _restrict_range(0, 89)] = (5, 60)
    sun: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 1)
    mist: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 0.3)
    smears: Annotated[ValueRange, _restrict_range(0, 20)] = (0, 3)
    mud: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 0)
    dust: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 0)
    fine_spray: Annotated[ValueRange, _restrict_range(0, 0.5)] = (0, 0)
    """The fraction of the whole image's light that fine spray intercepts."""
    focus: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 0)
    """From 0, on the scene, to 1, on the glass."""
    contrast: Annotated[ValueRange, _restrict_range(0, 1)] = (0.1, 1)
    """The strength of the S-curve in the camera's tone curve."""
    sky: Annotated[ValueRange, _restrict_range(0, 30)] = (0.7, 9)
    """The sky's radiance over the scene's mean radiance."""
    unevenness: Annotated[ValueRange, _restrict_range(0, 1)] = (0, 0.9)
    """The amplitude of the drop density's variation across the pane."""
    size_spread: Annotated[ValueRange, _restrict_range(0, 1)] = (0.35, 0.6)
    """The standard deviation of the logarithm of the drops' radii."""
    contact_deg: Annotated[ValueRange, _restrict_range(10, 90)] = (40, 65)
    """The mean contact angle. Drops steeper than 49 degrees have dark rims."""
    irregularity: Annotated[ValueRange, _restrict_range(0, 3)] = (0.8, 2)
    """Of the drops' outlines: 0 for circles, 1 on clean glass."""
    surround: Literal["outdoor", "dark", "any"] = "any"
    wiper_period_s: Annotated[float, Field(ge=0.5, le=30)] | None = None
    """The time from the start of one sweep of a wiper to the next. By default there is no wiper."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"preset": value}
        if not isinstance(value, dict):
            return value
        if value.get("severity") is not None:
            return _SEVERITY_WEATHER | value
        preset = PRESETS.get(str(value.get("preset")))
        return {"surround": "outdoor"} | preset | value if preset else value

    @model_validator(mode="after")
    def _require_fixed_severity(self) -> Self:
        if self.severity is None:
            return self
        for name, field in Weather.model_fields.items():
            expected = _SEVERITY_WEATHER.get(name, field.default)
            if name != "severity" and getattr(self, name) != expected:
                raise ValueError(
                    f"`severity` fixes the whole weather, so it can't be combined with `{name}`. "
                    "For another weather at a given strength, use `coverage`"
                )
        return self


class WeightedWeather(Weather):
    """One of the weathers of `train.rain`. Each crop picks one in proportion to `weight`."""

    weight: PositiveFloat = 1
