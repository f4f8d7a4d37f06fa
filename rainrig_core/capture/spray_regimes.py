"""Spray regimes, which set the pump's pressure before each shot."""

from collections.abc import Sequence

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.capture.coverage_meter import CoverageMeter
from rainrig_core.capture.spray_controller import SprayController
from rainrig_core.digests import hash_to_fraction
from rainrig_core.errors import DeviceFault
from rainrig_core.recipe.schema import Range, Spray
from rainrig_core.rectification.screen_layout import Rect

_DRAIN_TIMEOUT_S = 60  # how long excess water may drain before a wipe is requested
_UNATTENDED_DRAIN_TIMEOUT_S = 1800
_FILL_TIMEOUT_S = 120
_MAX_OVERSHOOT_COUNT = 5
_MIN_PULSE_S, _MAX_PULSE_S = 0.05, 5.0
_PULSE_SETTLE_S = 0.5


class ContinuousRegime:
    """Sprays continuously, at a pressure that is resampled every `hold_frames` shots."""

    def __init__(
        self,
        spray: Spray,
        controller: SprayController,
        rig: CalibratedRig,
        meter: CoverageMeter,
        pass_name: str,
    ) -> None:
        self._spray, self._controller, self._pass_name = spray, controller, pass_name
        self._rig, self._meter = rig, meter

    def begin_pass(self, shot_index: int) -> None:
        self._controller.spray_for_duration(self._sample_pressure(shot_index), self._spray.soak_s)

    def prepare_shot(self, shot_index: int, rects: Sequence[Rect]) -> float:
        """Set the pump for a shot of the images at `rects`, and return its pressure."""
        self._controller.start_spraying(self._sample_pressure(shot_index))
        return self._sample_pressure(shot_index)

    def spray_at_max_pressure(self, seconds: float) -> None:
        """Spray at `pressure.max` for `seconds`, outside the regime's schedule."""
        self._controller.spray_for_duration(self._spray.pressure.max, seconds)
        self._meter.invalidate_mask()

    def _sample_pressure(self, shot_index: int) -> float:
        fraction = hash_to_fraction(
            self._rig.bench.seed, self._pass_name, shot_index // self._spray.hold_frames
        )
        low, high = self._spray.pressure.min, self._spray.pressure.max
        return round(low + fraction * (high - low), 3)


class BurstRegime(ContinuousRegime):
    """Sprays, lets the drops settle, and takes `hold_frames` shots of still water."""

    _last_burst_index: int | None = None

    def begin_pass(self, shot_index: int) -> None:
        if not self._controller.is_manual:
            super().begin_pass(shot_index)

    def prepare_shot(self, shot_index: int, rects: Sequence[Rect]) -> float:
        if self._last_burst_index != shot_index // self._spray.hold_frames:
            self._last_burst_index = shot_index // self._spray.hold_frames
            self._controller.spray_for_duration(
                self._sample_pressure(shot_index), self._spray.burst_s
            )
            self._wait_for_settling()
        return self._sample_pressure(shot_index)

    def spray_at_max_pressure(self, seconds: float) -> None:
        super().spray_at_max_pressure(seconds)
        self._wait_for_settling()

    def _wait_for_settling(self) -> None:
        self._controller.stop_spraying()
        self._rig.bench.wait_seconds(self._spray.pause_s)
        self._meter.invalidate_mask()


class CoverageRegime(ContinuousRegime):
    """Holds each shot until the coverage is in range, and takes it with the pump off."""

    # A pulse's effect varies between rigs by orders of magnitude, so the first one is short.
    _pulse_s = _MIN_PULSE_S
    _coverage_per_s = 0.0

    def begin_pass(self, shot_index: int) -> None:
        self._wait_for_coverage([self._rig.probe_rect])

    def prepare_shot(self, shot_index: int, rects: Sequence[Rect]) -> float:
        self._wait_for_coverage(rects)
        return self._spray.pressure.max

    def spray_at_max_pressure(self, seconds: float) -> None:
        super().spray_at_max_pressure(seconds)
        self._controller.stop_spraying()

    @property
    def _target(self) -> Range:
        assert self._spray.coverage is not None
        return self._spray.coverage

    def _wait_for_coverage(self, rects: Sequence[Rect]) -> None:
        coverage = self._meter.measure_coverage(rects)
        for _ in range(_MAX_OVERSHOOT_COUNT):
            coverage = self._add_water(self._drain_water(coverage, rects), rects)
            if coverage <= self._target.max:
                return
        raise DeviceFault(
            f"Spraying keeps raising the coverage past the {self._target.max:.0%} that "
            f"'{self._pass_name}' allows. Lower `spray.pressure`, or widen `spray.coverage`."
        )

    def _add_water(self, coverage: float, rects: Sequence[Rect]) -> float:
        """Spray in pulses until `coverage` is clear of the lower limit. Return the new value."""
        low, high = self._target.min, self._target.max
        max_on_time_s = self._controller.on_time_s + _FILL_TIMEOUT_S
        while coverage < low + (high - low) / 4:  # the margin allows for runoff before the shot
            if self._controller.on_time_s > max_on_time_s:
                if coverage >= low:
                    break
                raise DeviceFault(
                    f"After {_FILL_TIMEOUT_S} s of spraying, coverage is {coverage:.0%}, not the "
                    f"{low:.0%} asked for. Check the tank, the pump and the nozzles."
                )
            required_s = ((low + high) / 2 - coverage) / max(self._coverage_per_s, 1e-6)
            self._pulse_s = max(_MIN_PULSE_S, min(required_s, 2 * self._pulse_s, _MAX_PULSE_S))
            self.spray_at_max_pressure(self._pulse_s)
            self._rig.bench.wait_seconds(_PULSE_SETTLE_S)
            previous_coverage, coverage = coverage, self._meter.measure_coverage(rects)
            # Runoff can hide one pulse's effect, so the estimate falls by at most a third.
            rate = (coverage - previous_coverage) / self._pulse_s
            self._coverage_per_s = max(rate, self._coverage_per_s / 1.5)
        return coverage

    def _drain_water(self, coverage: float, rects: Sequence[Rect]) -> float:
        """Wait until `coverage` is within the upper limit, or have the glass wiped."""
        bench, reason = self._rig.bench, f"The glass is wetter than '{self._pass_name}' asks for."
        start_s = bench.clock.now()
        while coverage > self._target.max:
            elapsed_s = bench.clock.now() - start_s
            if elapsed_s > _UNATTENDED_DRAIN_TIMEOUT_S:
                bench.require_wipe(reason)
                return self._meter.measure_coverage(rects)
            if elapsed_s > _DRAIN_TIMEOUT_S and bench.request_wipe(reason):
                return self._meter.measure_coverage(rects)
            bench.wait_seconds(max(2, elapsed_s / 4))
            coverage = self._meter.measure_coverage(rects)
        return coverage


def create_regime(
    spray: Spray,
    controller: SprayController,
    rig: CalibratedRig,
    meter: CoverageMeter,
    pass_name: str,
) -> ContinuousRegime:
    """Return the regime of `spray`. A manual sprayer always uses bursts."""
    name = "bursts" if controller.is_manual else spray.regime
    return {"bursts": BurstRegime, "coverage": CoverageRegime}.get(name, ContinuousRegime)(
        spray, controller, rig, meter, pass_name
    )
