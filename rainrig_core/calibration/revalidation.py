"""Checks whether a stored calibration still holds, through wet glass if possible."""

import numpy as np

from rainrig_core.calibration import sensor_checks
from rainrig_core.calibration.calibrated_rig import CalibratedRig, PhotoDefectError, ProbeResult
from rainrig_core.rectification.water_detection import MIN_WET_COVERAGE, measure_water

_EXPOSURE_TOLERANCE = 0.06
_DRYING_TIMEOUT_S = 1800
_DRYING_PROBE_INTERVAL_S = 20
_WIPE_REASON = "The water on the glass is too dense to check the exposure through it."


def find_recalibration_reason(rig: CalibratedRig) -> str | None:
    """Return why the calibration is invalid, or None. Water and small shifts are tolerated."""
    calibration, bench = rig.calibration, rig.bench
    if bench.screen != calibration.screen:
        return "The screen's size has changed."
    shape = None
    while shape is None:
        rig.show_probe()
        shape = bench.capture_and_process(lambda photo: photo.decode_pixels().shape)
    if shape[1::-1] != calibration.sensor:
        return "The size of the camera's photos has changed."
    if _is_unrecorded_mono_camera(rig):
        return "It doesn't record that the camera is mono."
    try:
        change = _measure_exposure_ratio(rig) - 1
    except PhotoDefectError as error:
        return str(error)
    if abs(change) >= _EXPOSURE_TOLERANCE:
        return f"The exposure has changed by {change:+.0%}."
    return None


def _is_unrecorded_mono_camera(rig: CalibratedRig) -> bool:
    """Test a camera for which format version 1 fitted no crosstalk, as it did for mono ones."""
    calibration, bench = rig.calibration, rig.bench
    if calibration.is_monochrome or not np.array_equal(calibration.colour.unmixing, np.eye(3)):
        return False
    bench.show_image(sensor_checks.create_red_pattern(bench.screen))
    bench.wait_seconds(rig.settle_s)
    return bool(
        bench.capture_and_process(
            lambda photo: sensor_checks.has_equal_channels(photo.decode_pixels())
        )
    )


def _measure_exposure_ratio(rig: CalibratedRig) -> float:
    """Return the exposure relative to the calibration's, clearing the glass if that is needed.

    An even film of fine drops dims the image as a lower exposure does, so a loss counts only
    through clear glass.
    """
    bench, is_wiped = rig.bench, False
    start_s = bench.clock.now()
    while True:
        probe_result = rig.capture_valid_probe()
        ratio = rig.measure_exposure(probe_result) / rig.calibration.figures["probe_contrast"]
        if ratio > 1 - _EXPOSURE_TOLERANCE or is_wiped or _is_clear(rig, probe_result, ratio):
            return ratio
        if bench.clock.now() - start_s > _DRYING_TIMEOUT_S:
            bench.require_wipe(_WIPE_REASON)
            is_wiped = True
        elif not (is_wiped := bench.request_wipe(_WIPE_REASON)):
            bench.progress.note(f"{_WIPE_REASON} Waiting for it to dry.")
            bench.wait_seconds(max(_DRYING_PROBE_INTERVAL_S, (bench.clock.now() - start_s) / 2))


def _is_clear(rig: CalibratedRig, probe_result: ProbeResult, exposure_ratio: float) -> bool:
    """Return whether the photo shows the probe at `exposure_ratio`, with no water."""
    levels = np.arange(256)
    luminance = rig.calibration.colour.compute_screen_luminance(levels)
    dimmed = np.interp(exposure_ratio * luminance, luminance, levels).round().astype(np.uint8)
    wetness = measure_water(probe_result.image, dimmed[rig.probe], rig.calibration.water_threshold)
    return wetness.coverage < MIN_WET_COVERAGE
