"""The base class and field types of the option groups in recipes and rig files."""

from fractions import Fraction
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _parse_fraction(value: object) -> object:
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except ValueError, ZeroDivisionError:
        raise ValueError(f"expected seconds, such as 0.5 or 1/60, not {value!r}") from None


ShutterSpeed = Annotated[
    float, Field(gt=0), BeforeValidator(_parse_fraction, json_schema_input_type=float | str)
]
"""Seconds, which may be written as a fraction: `1/60`."""
UnitFraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A frozen pydantic model of options. An unknown key raises a validation error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )
