"""Measures the coverage on the probe image, so that it doesn't depend on a frame's content."""

from collections.abc import Sequence
from statistics import fmean

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.media import Image
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.rectification.water_detection import Wetness

MAX_PROBE_INTERVAL = 8  # shots
_MAX_COVERAGE_DRIFT = 0.04  # the expected change between two probes


class CoverageMeter:
    """Each probe costs a shot, so the interval between probes adapts to the rate of change."""

    def __init__(self, rig: CalibratedRig, max_interval: int) -> None:
        self._rig, self._max_interval = rig, max_interval
        self._interval = 0  # until two probes have given the rate
        self._shots_since_probe = 0
        self._coverage: float | None = None
        self._mask: Image | None = None

    def measure_coverage(self, rects: Sequence[Rect]) -> float:
        """Capture a probe, and return its mean coverage over `rects`."""
        mask = self._capture_mask()
        return fmean(Wetness.from_mask(mask[rect.slices]).coverage for rect in rects)

    def invalidate_mask(self) -> None:
        """Require a new probe, after the water has changed abruptly."""
        self._mask = self._coverage = None

    def get_mask_for_shot(self) -> Image:
        """Return the screen's water mask for the next shot, capturing a probe if one is due."""
        mask = self._mask
        while mask is None or self._shots_since_probe >= self._interval:
            mask = self._capture_mask()
        self._shots_since_probe += 1
        return mask

    def _capture_mask(self) -> Image:
        self._mask, previous_coverage = self._rig.capture_water_mask(), self._coverage
        self._coverage = Wetness.from_mask(self._mask[self._rig.probe_rect.slices]).coverage
        if previous_coverage is not None:
            rate = abs(self._coverage - previous_coverage) / (self._shots_since_probe + 1)
            interval = int(_MAX_COVERAGE_DRIFT / max(rate, 1e-6))
            self._interval = max(1, min(interval, 2 * self._interval, self._max_interval))
        self._shots_since_probe = 0
        return self._mask
