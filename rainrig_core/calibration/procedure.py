"""Calibrates a bench."""

from dataclasses import replace

import cv2
import numpy as np

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.calibration.fitting import PATTERN_COUNT, measure_calibration
from rainrig_core.calibration.quality_checks import GlassNotDryError, RigSetupError
from rainrig_core.calibration.stable_capture import StableCamera
from rainrig_core.devices.rig import LiveBench
from rainrig_core.errors import DeviceFault
from rainrig_core.metrics import psnr
from rainrig_core.rectification import frame_validation
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.water_detection import compute_dry_threshold, measure_water

_MAX_RESTART_COUNT = 2
_MAX_DISPLACEMENT_PX = 3.0
_SETTLE_CANDIDATES_S = (0, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56)
_SETTLE_PRECISION_S = 0.005


def calibrate_bench(bench: LiveBench) -> Calibration:
    """Calibrate through dry glass. Restart after a wipe if it is wet, or if the camera moves."""
    for _ in range(_MAX_RESTART_COUNT):
        try:
            return _run_calibration(bench)
        except GlassNotDryError as error:
            bench.require_wipe(str(error))
        except _CameraMovedError as error:
            bench.progress.warn(f"{error} Starting again.")
    return _run_calibration(bench)


def _run_calibration(bench: LiveBench) -> Calibration:
    bench.stop_sprayer()
    with bench.progress.task("Calibrating", PATTERN_COUNT + 3) as advance:
        camera = StableCamera(bench, advance)
        try:
            calibration = measure_calibration(camera, bench.screen)
        except RigSetupError:
            _require_stationary_camera(
                camera
            )  # camera movement causes the symptoms of other setup errors
            raise
        _require_stationary_camera(camera)
        rig = CalibratedRig(bench, calibration)
        calibration = replace(calibration, settle_s=_measure_settle_time(rig))
        advance()
        calibration = replace(calibration, smear=_measure_baseline_smear(rig, calibration.settle_s))
        calibration = _validate_on_probe(CalibratedRig(bench, calibration, rig.pose))
        advance()
    return calibration


class _CameraMovedError(DeviceFault):
    pass


def _require_stationary_camera(camera: StableCamera) -> None:
    if camera.measure_displacement_px() > _MAX_DISPLACEMENT_PX:
        raise _CameraMovedError("The camera moved during calibration. Steady the tripod.")


def _measure_settle_time(rig: CalibratedRig) -> float:
    """Return the shortest delay after which a photo has no ghost of the previous screen."""

    def is_sufficient_delay(delay_s: float) -> bool:
        # Take a majority of three, because a photo can be defective at any delay.
        votes: list[bool] = []
        while max(votes.count(True), votes.count(False)) < 2:
            rig.show_probe()
            rig.bench.wait_seconds(max(0.1, 2 * delay_s))
            _, tracking_result = rig.capture_probe_once(delay_s)
            is_current = tracking_result.is_found and not tracking_result.reading.is_stale.any()
            votes.append(
                is_current
                and frame_validation.estimate_ghost_bounds(tracking_result.reading)[0]
                < frame_validation.MAX_GHOST_RATIO / 8
            )
        return votes.count(True) == 2

    lower_s = 0.0
    for upper_s in _SETTLE_CANDIDATES_S:
        if is_sufficient_delay(upper_s):
            break
        lower_s = upper_s
    else:
        raise DeviceFault(
            f"Even after {lower_s} s, photos don't show the current screen. The camera is "
            "sending old frames, or it moved during calibration."
        )
    while upper_s - lower_s > max(_SETTLE_PRECISION_S, 0.04 * upper_s):
        middle_s = (upper_s + lower_s) / 2
        lower_s, upper_s = (
            (lower_s, middle_s) if is_sufficient_delay(middle_s) else (middle_s, upper_s)
        )
    return float(upper_s)


def _measure_baseline_smear(rig: CalibratedRig, settle_s: float) -> np.ndarray:
    smears = [rig.capture_probe_once(settle_s + 0.05)[1].reading.smear for _ in range(5)]
    return np.asarray(np.median(smears, axis=0))


def _validate_on_probe(rig: CalibratedRig) -> Calibration:
    """Add the water threshold and the metrics of the probe image, which was not fitted."""
    calibration, probe_result = rig.calibration, rig.capture_valid_probe()
    threshold = compute_dry_threshold(probe_result.image, rig.probe)
    if measure_water(probe_result.image, rig.probe, threshold).is_wet:
        raise GlassNotDryError("The glass is wet or dirty, or the camera moved during calibration.")
    metrics = {
        "settle_s": calibration.settle_s,
        "probe_psnr_db": psnr(probe_result.image, rig.probe),
        "probe_contrast": rig.measure_exposure(probe_result),
    }
    error = cv2.absdiff(probe_result.image, rig.probe).mean(-1, dtype=np.float32)
    return replace(
        calibration,
        water_threshold=threshold,
        figures=calibration.figures | metrics,
        maps=calibration.maps | {"probe_error_levels": error},
    )
