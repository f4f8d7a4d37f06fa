"""Controls the pump during a pass: nozzle selection, lease renewal and the duty cycle."""

from rainrig_core.devices.rig import LiveBench
from rainrig_core.errors import InputError
from rainrig_core.interfaces.events import Burst
from rainrig_core.recipe.schema import Spray

LEASE_S = 5.0
_DUTY_CYCLE_ON_TIME_S = 10.0  # the on-time after which `max_duty` is enforced


def resolve_nozzles(bench: LiveBench, spray: Spray) -> tuple[int, ...]:
    """Return the nozzles that `spray` uses. Raise `InputError` if the sprayer lacks one."""
    assert bench.pump is not None
    label, nozzle_count = bench.pump.sprayer.label, bench.pump.sprayer.device.nozzles
    if spray.nozzles and max(spray.nozzles) >= nozzle_count:
        raise InputError(
            f"spray.nozzles: the {label} has no nozzle {max(spray.nozzles)}. "
            f"It has {nozzle_count}, counted from 0."
        )
    return spray.nozzles or tuple(range(nozzle_count))


class SprayController:
    def __init__(self, bench: LiveBench, spray: Spray) -> None:
        assert bench.pump is not None
        self._bench, self._pump, self._max_duty = bench, bench.pump, spray.max_duty
        self.is_manual, self.nozzles = (
            self._pump.sprayer.device.manual,
            resolve_nozzles(bench, spray),
        )
        self._cycle_start = (bench.clock.now(), self.on_time_s)

    @property
    def on_time_s(self) -> float:
        return self._pump.on_time_s

    def start_spraying(self, pressure: float, seconds: float = LEASE_S) -> None:
        """Start or renew a lease. Stop the pump if `pressure` is 0."""
        if self.on_time_s - self._cycle_start[1] >= _DUTY_CYCLE_ON_TIME_S:
            self.wait_for_duty_cycle()
        if pressure > 0:
            self._pump.start_burst(Burst(pressure, seconds, self.nozzles))
        else:
            self.stop_spraying()

    def spray_for_duration(self, pressure: float, seconds: float) -> None:
        """Spray for `seconds`, or prompt the operator once if the sprayer is manual."""
        while seconds > 0:
            interval_s = min(seconds, LEASE_S / 2)
            self.start_spraying(pressure)
            if self.is_manual:
                return
            self._bench.wait_seconds(interval_s)
            seconds -= interval_s

    def stop_spraying(self) -> None:
        self._bench.stop_sprayer()

    def wait_for_duty_cycle(self) -> None:
        """Keep the pump off until its duty cycle has fallen to `max_duty`."""
        start_s, start_on_time_s = self._cycle_start
        resume_s = start_s + (self.on_time_s - start_on_time_s) / self._max_duty
        if self._max_duty < 1 and resume_s > self._bench.clock.now():
            self.stop_spraying()
            self._bench.wait_until(resume_s)
        self._cycle_start = (self._bench.clock.now(), self.on_time_s)
