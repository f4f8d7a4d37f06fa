"""Verifies the state of the glass during a pass: dry, or receiving new water."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from rainrig_core.calibration.calibrated_rig import CalibratedRig, ProbeResult
from rainrig_core.capture.coverage_meter import MAX_PROBE_INTERVAL, CoverageMeter
from rainrig_core.capture.spray_controller import SprayController
from rainrig_core.capture.spray_regimes import CoverageRegime, create_regime
from rainrig_core.errors import DeviceFault
from rainrig_core.media import Array, Image
from rainrig_core.recipe.schema import Spray
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.rectification.water_detection import Wetness, measure_water

MAX_WIPE_COUNT = 3
_TEST_SPRAY_DURATIONS_S = (1, 2, 4, 8, 15)
_GRID_SIZE = 256  # cells along the screen's longer side, for detecting new water
_INITIAL_WINDOW_FRAMES, _MAX_WINDOW_FRAMES = 8, 64  # frames
_NO_WATER_HINT = "Check the tank, the pump, the hoses and the aim of the nozzles."


@dataclass(frozen=True)
class SprayState:
    """The water at the time of a shot."""

    metadata: dict[str, Any]
    water_mask: Image
    """Over the whole screen, from the latest probe."""


class DryGlass:
    def __init__(self, rig: CalibratedRig) -> None:
        self._rig = rig

    def begin_pass(self) -> None:
        self.verify_glass_state([self._rig.probe_rect])

    def prepare_shot(self, rects: Sequence[Rect]) -> SprayState | None:
        """Prepare the glass for a shot of the images at `rects`."""
        return None

    def observe_frame(self, rect: Rect, wetness: Wetness) -> None:
        """Receive the `wetness` of a stored frame at `rect`."""

    def verify_glass_state(self, rects: Sequence[Rect]) -> Image:
        """Verify the glass state over `rects` with a probe. Return the screen's water mask."""
        for remaining_wipes in reversed(range(MAX_WIPE_COUNT + 1)):
            mask = self._rig.capture_water_mask()
            if not any(Wetness.from_mask(mask[rect.slices]).is_wet for rect in rects):
                return mask
            if remaining_wipes:
                self._rig.bench.require_wipe("A dry pass needs dry glass, and it is wet.")
        raise DeviceFault(
            "The glass is still wet or dirty. Clean it, then run the same command again."
        )

    def end_pass(self) -> None:
        """Finish the pass."""


class WetGlass(DryGlass):
    """Detects a failed pump from the absence of new drops, since old drops persist."""

    def __init__(
        self,
        rig: CalibratedRig,
        spray: Spray,
        pass_name: str,
        completed_shot_count: int,
        *,
        has_accessory_settings: bool,
    ) -> None:
        super().__init__(rig)
        self._spray, self._shot_index = spray, completed_shot_count
        self._spray_controller = SprayController(rig.bench, spray)
        # An accessory, such as a running wiper, can change the water between any two shots.
        self._meter = CoverageMeter(rig, 1 if has_accessory_settings else MAX_PROBE_INTERVAL)
        self._regime = create_regime(spray, self._spray_controller, rig, self._meter, pass_name)
        # The coverage regime detects a failed pump itself, and a test spray would overshoot.
        self._checks_pump = not (
            self._spray_controller.is_manual or isinstance(self._regime, CoverageRegime)
        )
        self._wet_area = _WetAreaTracker(rig.calibration.screen)
        self._window_frames, self._window_start_on_time_s = (
            _INITIAL_WINDOW_FRAMES,
            self._spray_controller.on_time_s,
        )

    def begin_pass(self) -> None:
        self._regime.begin_pass(self._shot_index)
        if not self._spray_controller.is_manual:
            super().begin_pass()

    def prepare_shot(self, rects: Sequence[Rect]) -> SprayState:
        if self._checks_pump and self._wet_area.frame_count >= self._window_frames:
            self._check_pump()
        pressure = self._regime.prepare_shot(self._shot_index, rects)
        self._shot_index += 1
        metadata = {
            "regime": self._spray.regime,
            "pressure": pressure,
            "nozzles": list(self._spray_controller.nozzles),
        }
        return SprayState(metadata, self._meter.get_mask_for_shot())

    def observe_frame(self, rect: Rect, wetness: Wetness) -> None:
        self._wet_area.add_mask(rect, wetness.mask)

    def verify_glass_state(self, rects: Sequence[Rect]) -> Image:
        for seconds in (0, *_TEST_SPRAY_DURATIONS_S):
            self._regime.spray_at_max_pressure(seconds)
            mask = self._rig.capture_water_mask()
            if all(Wetness.from_mask(mask[rect.slices]).is_wet for rect in rects):
                return mask
        raise DeviceFault(f"The glass stays dry while the sprayer runs. {_NO_WATER_HINT}")

    def end_pass(self) -> None:
        self._spray_controller.stop_spraying()
        self._spray_controller.wait_for_duty_cycle()

    def _check_pump(self) -> None:
        sprayed_s = self._spray_controller.on_time_s - self._window_start_on_time_s
        self._window_start_on_time_s = self._spray_controller.on_time_s
        if self._wet_area.close_window() > 0.02 or sprayed_s == 0:
            return
        # The frames are inconclusive at high coverage, so test the pump with probes.
        first = last = self._rig.capture_valid_probe()
        for seconds in _TEST_SPRAY_DURATIONS_S:
            self._regime.spray_at_max_pressure(seconds)
            before, last = last, self._rig.capture_valid_probe()
            # On a saturated pane, new water is detectable only in tracks cleared since `first`.
            if self._has_gained_water(first, last) or self._has_gained_water(before, last):
                self._window_frames = min(2 * self._window_frames, _MAX_WINDOW_FRAMES)
                return
        raise DeviceFault(
            f"No new water reaches the glass: the tank is empty or the pump is dead. "
            f"{_NO_WATER_HINT}"
        )

    def _has_gained_water(self, before: ProbeResult, after: ProbeResult) -> bool:
        """Distinguish new water from old, which covers little new area and decreases."""
        threshold = self._rig.calibration.water_threshold
        change = measure_water(after.image, before.image, threshold)
        # Mask edges are noisy, so count only pixels whose appearance also changed.
        if (
            _compute_newly_wet_fraction(before.wetness.mask, after.wetness.mask & change.mask)
            > 0.003
        ):
            return True
        # A drying pane also changes, but it loses coverage in proportion.
        coverage_loss = before.wetness.coverage - after.wetness.coverage
        return after.wetness.coverage >= 0.6 and change.coverage > max(0.1, 10 * coverage_loss)


class _WetAreaTracker:
    """The union of the frames' water masks in the current and the previous window."""

    def __init__(self, screen: tuple[int, int]) -> None:
        self._scale = min(1, _GRID_SIZE / max(screen))
        self._shape = (round(screen[1] * self._scale) + 1, round(screen[0] * self._scale) + 1)
        self._previous_wet: Array = np.full(self._shape, 255, np.uint8)
        self._open_window()

    def add_mask(self, rect: Rect, mask: Image) -> None:
        cells = Rect(*(max(1, int(value * self._scale)) for value in rect))
        self._wet[cells.slices] |= cv2.resize(mask, cells.size, interpolation=cv2.INTER_NEAREST)
        self._unobserved[cells.slices] = 0
        self.frame_count += 1

    def close_window(self) -> float:
        """Return the fraction of the screen that became wet since the previous window."""
        new_fraction = _compute_newly_wet_fraction(self._previous_wet, self._wet)
        self._previous_wet = self._wet | self._unobserved
        self._open_window()
        return new_fraction

    def _open_window(self) -> None:
        self.frame_count = 0
        self._wet: Array = np.zeros(self._shape, np.uint8)
        self._unobserved: Array = np.full(self._shape, 255, np.uint8)


def _compute_newly_wet_fraction(before: Array, after: Array) -> float:
    return float(np.mean(after > cv2.dilate(before, np.ones((3, 3), np.uint8))))
