"""Detects stale, torn, ghosted, blurred and misaligned photos from their tags."""

import numpy as np

from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.tag_measurement import TagReading
from rainrig_core.rectification.tracking import TrackingResult

MAX_GHOST_RATIO = 0.02
_MAX_GHOST_UPPER_BOUND = 0.12  # reject a photo whose ghost ratio may exceed this under heavy water
_MAX_UNCERTAINTY_PX = 0.25

DEFECT_MESSAGES = {
    "black": "The photos are black. Check that the screen is on and has not gone to sleep.",
    "stale": "The photos show an earlier image: the camera lags, or the screen is stuck.",
    "torn": "Part of each photo shows something else. Raise `capture.settle_s`; check the cables.",
    "ghosted": "The previous image still shows through. Raise `capture.settle_s`.",
    "shaken": "The photos are blurred. Check the focus, and keep the pump away from the tripod.",
    "unreadable": (
        "The markers at the screen's edge can't be read. Check that the camera has not moved, "
        "or spray less."
    ),
    "unaligned": "Too few markers at the screen's edge show through the water. Spray less.",
    "cropped": "The camera has moved, and the image is partly out of frame. Aim it again.",
    "overexposed": "The photos are brighter than at calibration. Check the camera and the screen.",
}
"""The user-facing message for each defect that persists."""


def detect_defect(tracking_result: TrackingResult, calibration: Calibration) -> str | None:
    """Return a key of `DEFECT_MESSAGES`, or None for a valid photo."""
    reading = tracking_result.reading
    if not tracking_result.is_found:
        if reading.is_stale.sum() >= 2:
            return "stale"
        return "black" if np.abs(reading.brightness).max() < 0.03 else "unreadable"
    if reading.is_stale.any() or _has_missing_side(reading, calibration):
        return "torn"
    min_ghost, max_ghost = estimate_ghost_bounds(reading)
    if min_ghost > 0 and min_ghost + max_ghost > 2 * MAX_GHOST_RATIO:
        return "ghosted"
    if max_ghost > _MAX_GHOST_UPPER_BOUND:
        return "unreadable"
    if estimate_shake_px(reading, calibration) > max(0.55, 0.12 * calibration.ring.cell):
        return "shaken"
    if np.median(reading.brightness[reading.is_decodable]) > 1.2:
        return "overexposed"
    if tracking_result.uncertainty_px > _MAX_UNCERTAINTY_PX:
        return "unaligned"
    return None if tracking_result.is_in_frame else "cropped"


def estimate_ghost_bounds(reading: TagReading) -> tuple[float, float]:
    """Return confidence bounds on the ratio of a previous screen's light to the current's."""
    decodable = reading.is_decodable
    if not reading.ghost_brightness.size or not decodable.any():
        return 0.0, 0.0
    brightness = reading.brightness[decodable, None]
    weights = (brightness / reading.ghost_error[decodable]) ** 2
    ghost_ratio = np.average(
        reading.ghost_brightness[decodable] / brightness, axis=0, weights=weights
    )
    margin = 2.5 * weights.sum(0) ** -0.5
    return float(np.max(ghost_ratio - margin)), float(np.max(ghost_ratio + margin))


def estimate_shake_px(reading: TagReading, calibration: Calibration) -> float:
    """Return a lower bound on the sigma of motion blur along its principal axis."""
    decodable = reading.is_decodable
    smears, errors = (reading.smear - calibration.smear)[decodable], reading.smear_error[decodable]
    xx, yy, xy = np.quantile(smears, 0.5, axis=0, weights=errors**-2, method="inverted_cdf")
    max_variance = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
    return float(np.sqrt(max(max_variance - 3 * np.sum(errors**-2) ** -0.5, 0)))


def _has_missing_side(reading: TagReading, calibration: Calibration) -> bool:
    """Return whether one side has no detected tag, and occlusion is too unlikely a cause."""
    sides = np.array([side for side, _ in calibration.ring.tag_rects])
    detected = (reading.brightness > 0.03) & (reading.fit_error < 0.4)
    for side in range(4):
        on_side = sides == side
        occlusion_rate = 1 - detected[~on_side].mean()
        if not detected[on_side].any() and max(occlusion_rate, 0.1) ** on_side.sum() < 1e-3:
            return True
    return False
