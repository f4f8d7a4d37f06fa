"""The simulated sprayer."""

from typing import Annotated

from pydantic import Field

from rainrig_core.interfaces.devices import Bench, Sprayer
from rainrig_core.interfaces.events import Burst
from rainrig_core.interfaces.settings import UnitFraction
from rainrig_core.simulation.faults import SprayerFaults
from rainrig_core.simulation.world import Nozzles, SimulationState


class SimulatedSprayer(Sprayer):
    """A pump and a row of nozzles that wet the simulated glass."""

    simulated = True
    incidental = ("faults",)

    def __init__(
        self,
        *,
        nozzles: Annotated[int, Field(ge=1, le=16)] = 1,
        drops_per_cm2_s: Annotated[float, Field(gt=0, le=100)] = Nozzles.drops_per_cm2_s,
        drop_radius_mm: Annotated[float, Field(ge=0.1, le=3)] = Nozzles.drop_radius_mm,
        mud: UnitFraction = 0.0,
        unevenness: UnitFraction = 0.0,
        fine_spray: Annotated[float, Field(ge=0, le=0.5)] = 0.0,
        faults: SprayerFaults = SprayerFaults(),
    ) -> None:
        self.nozzles, self._faults = nozzles, faults
        self._nozzle_row = Nozzles(
            nozzles, drops_per_cm2_s, drop_radius_mm, mud, unevenness, fine_spray
        )
        self._lease_end_s: float | None = None

    def attach(self, bench: Bench) -> None:
        self._bench, self._state = bench, SimulationState.get_for_bench(bench)
        self._state.nozzles = self._nozzle_row
        if self._faults.empty_after_s is not None:
            self._state.tank_s = min(self._state.tank_s, self._faults.empty_after_s)

    @property
    def is_flowing(self) -> bool:
        return self._lease_end_s is not None and self._bench.clock.now() < self._lease_end_s

    def spray(self, burst: Burst) -> None:
        self._state.spray_count += 1
        self._faults.inject_fault(self._bench.seed, "sprayer", self._state.spray_count)
        self._lease_end_s = self._bench.clock.now() + burst.seconds if burst.pressure else None

    def stop(self) -> None:
        self._lease_end_s = None

    def close(self) -> None:
        self.stop()
