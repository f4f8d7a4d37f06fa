"""The simulated wiper."""

from typing import Annotated

from pydantic import Field

from rainrig_core.interfaces.devices import Accessory, Bench
from rainrig_core.interfaces.settings import Settings
from rainrig_core.simulation.world import SimulationState


class WiperSettings(Settings):
    interval_s: float | None = Field(None, ge=1)
    """The time between sweeps during a pass. By default the wiper is parked."""


class SimulatedWiper(Accessory):
    """A wiper that clears the simulated glass, on request or at an interval."""

    simulated = True

    def __init__(self, *, sweep_s: Annotated[float, Field(ge=0, le=10)] = 1.5) -> None:
        self._sweep_s = sweep_s

    def attach(self, bench: Bench) -> None:
        self._clock, self._state = bench.clock, SimulationState.get_for_bench(bench)

    def apply_settings(self, settings: WiperSettings) -> None:
        self._state.wipe_interval_s = settings.interval_s

    def wipe_glass(self) -> None:
        """Take the time of one sweep. The `Wiped` event that follows removes the drops."""
        self._clock.sleep(self._sweep_s)

    def close(self) -> None:
        self._state.wipe_interval_s = None
