"""The `scpi` sprayer."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from rainrig_core import Burst, GuardedSprayer
from rainrig_drivers.scpi.profiles import SUPPLY_PROFILES, SupplyProfile
from rainrig_drivers.scpi.supply import PowerSupply

_ProfileName = Literal["rigol_dp832", "siglent_spd3303x", "keysight_e36312a", "korad_ka3005p"]


class ScpiSprayer(GuardedSprayer):
    """A DC pump on a bench supply. Pressure sets the voltage, from `min_volts` to `max_volts`."""

    incidental = ("resource", "backend")

    def __init__(
        self,
        *,
        resource: str,
        profile: _ProfileName | SupplyProfile,
        max_volts: PositiveFloat,
        max_amps: PositiveFloat,
        min_volts: NonNegativeFloat = 0,
        channel: Annotated[int, Field(ge=1)] = 1,
        backend: str = "@py",
    ) -> None:
        if min_volts > max_volts:
            raise ValueError("min_volts is above max_volts")
        self._profile = SUPPLY_PROFILES[profile] if isinstance(profile, str) else profile
        self._supply = PowerSupply(resource, backend, self._profile, channel)
        self._volts, self._amps = (min_volts, max_volts), max_amps

    def connect_hardware(self) -> Mapping[str, Any]:
        return {"identity": self._supply.read_identity(), "timer": bool(self._profile.arm_timer)}

    def start_flow(self, burst: Burst) -> None:
        low, high = self._volts
        self._supply.enable_output(low + burst.pressure * (high - low), self._amps, burst.seconds)

    def stop_flow(self) -> None:
        self._supply.disable_output()

    def disconnect_hardware(self) -> None:
        self._supply.close()
