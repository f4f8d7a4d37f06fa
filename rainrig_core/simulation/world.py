"""The state that the simulated devices share: the displayed images and the drops."""

import math
from collections import deque
from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from rainrig_core.digests import create_rng
from rainrig_core.interfaces.devices import Bench
from rainrig_core.interfaces.events import Burst, Event, Shown, Sprayed, Wiped
from rainrig_core.media import Array
from rainrig_core.rain import water
from rainrig_core.rain.water import DensityWave, Pane, Shower

_STEP_S = 0.25


@dataclass(frozen=True)
class Nozzles:
    """A row of nozzles across the pane, with overlapping spray regions."""

    count: int = 1
    drops_per_cm2_s: float = 2.0
    drop_radius_mm: float = 0.7
    mud: float = 0.0
    unevenness: float = 0.0
    fine_spray: float = 0.0

    def create_showers(self, burst: Burst) -> list[Shower]:
        # Higher pressure gives more flow and smaller drops.
        radius = self.drop_radius_mm * (1.25 - 0.5 * burst.pressure)
        return [
            Shower(
                self.drops_per_cm2_s * burst.pressure,
                radius,
                (max(0, (nozzle - 0.15) / self.count), min(1, (nozzle + 1.15) / self.count)),
                self.mud,
                density_wave=DensityWave(self.unevenness),
            )
            for nozzle in {nozzle % self.count for nozzle in burst.nozzles}
        ]


@dataclass
class _SprayInterval:
    """A time interval in which one burst was active."""

    start_s: float
    end_s: float
    burst: Burst


class SimulationState:
    """Driven by the bench's events, so that it works with any display and any sprayer.

    It survives a rebuilt camera and, through a file in `Bench.folder`, a killed process.
    """

    _by_bench: ClassVar[WeakKeyDictionary[Bench, SimulationState]] = WeakKeyDictionary()

    @classmethod
    def get_for_bench(cls, bench: Bench) -> SimulationState:
        if bench not in cls._by_bench:
            cls._by_bench[bench] = cls(bench)
        return cls._by_bench[bench]

    def __init__(self, bench: Bench) -> None:
        self.shown: deque[Shown] = deque(maxlen=3)
        self.nozzles = Nozzles()
        self.tank_s = math.inf
        """The remaining seconds of spraying until the tank is empty."""
        self.wipe_interval_s: float | None = None
        self.shot_count = self.spray_count = 0
        self._drops, self._step_count = water.create_no_drops(), 0
        self._intervals: list[_SprayInterval] = []
        self._clock, self._seed, self._time_s = bench.clock, bench.seed, bench.clock.now()
        self._state_path = bench.folder and bench.folder / "world.npz"
        if self._state_path and self._state_path.exists():
            with np.load(self._state_path) as saved:
                self._drops = saved["drops"]
                self.shot_count, self._step_count = map(int, saved["counters"])
        bench.subscribe(self._handle_event)

    @property
    def has_water(self) -> bool:
        return len(self._drops) > 0

    def record_shot(self, pane: Pane) -> Array:
        """Advance the simulation to the current time, count a shot, and return the drops."""
        self.shot_count += 1
        while self._time_s + _STEP_S <= self._clock.now():
            self._advance_step(pane)
        self._save_state()
        return self._drops

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, Shown):
            if self.shown and self.shown[-1].image.shape != event.image.shape:
                self.shown.clear()  # another display has replaced the previous one
            self.shown.append(Shown(event.time_s, event.image.copy()))
        elif isinstance(event, Sprayed):
            if self._intervals:
                self._intervals[-1].end_s = min(self._intervals[-1].end_s, event.time_s)
            if event.burst:
                end_s = event.time_s + event.burst.seconds
                self._intervals.append(_SprayInterval(event.time_s, end_s, event.burst))
        elif isinstance(event, Wiped):
            self._drops, self._intervals = water.create_no_drops(), []
            self._save_state()

    def _advance_step(self, pane: Pane) -> None:
        start_s, end_s = self._time_s, self._time_s + _STEP_S
        self._time_s = end_s
        self._intervals = [interval for interval in self._intervals if interval.end_s > start_s]
        if (period_s := self.wipe_interval_s) and start_s // period_s != end_s // period_s:
            self._drops = water.create_no_drops()
        if not self._intervals and not len(self._drops):
            return
        self._step_count += 1
        rng = create_rng(self._seed, "water", self._step_count)
        drops = [self._drops]
        for interval in self._intervals:
            seconds = min(min(interval.end_s, end_s) - max(interval.start_s, start_s), self.tank_s)
            if seconds > 0:
                self.tank_s -= seconds
                showers = self.nozzles.create_showers(interval.burst)
                drops += [water.deposit_drops(shower, pane, seconds, rng) for shower in showers]
        self._drops = water.advance_drops(np.concatenate(drops), pane, _STEP_S, rng)

    def _save_state(self) -> None:
        if self._state_path:
            # The file only has to survive a killed process, so fsync is skipped.
            self._state_path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = self._state_path.with_name("world.partial.npz")
            np.savez(
                temporary_path, drops=self._drops, counters=[self.shot_count, self._step_count]
            )
            temporary_path.replace(self._state_path)
