"""Checks that abort a calibration. Each error message states the remedy."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from rainrig_core.errors import DeviceError, DeviceFault
from rainrig_core.media import Array, Size, get_size
from rainrig_core.rectification.geometry import ScreenMap

PATCH_LEVEL = 160
NEAR_WHITE_LEVEL = 238

_FOCUS_HINT = "Focus on the screen by hand, not on the glass; `rainrig preview` shows the blur."
_FLICKER_MESSAGE = (
    "The photos show flicker bands. Set the screen to full brightness, where its backlight is "
    "steady, or use a slower shutter speed such as 1/15."
)


class RigSetupError(DeviceFault):
    """The devices work, but the photos fail a quality check."""


class GlassNotDryError(RigSetupError):
    """Calibration needs dry, clean glass."""


def create_instability_error(thumbnails: Sequence[Array], *, changed: bool) -> DeviceFault:
    """Return the error for a pattern whose `thumbnails` contain no stable pair."""
    if not changed or max(thumbnail.max() for thumbnail in thumbnails) < 20:
        return DeviceFault(
            "The camera doesn't see the screen change. Check the lens cap, the aim, the focus, "
            "the exposure, and that the patterns appear on the monitor that the camera faces."
        )
    if (
        np.median([_measure_banding(first, second) for first, second in pairwise(thumbnails)])
        > 0.007
    ):
        return DeviceFault(_FLICKER_MESSAGE)
    return GlassNotDryError(
        "Photos of one pattern keep differing: water is running, or the rig or the light is "
        "unsteady."
    )


def require_size(pixels: Array, sensor: Size, shrink: int) -> None:
    if any(
        abs(actual - side / shrink) >= 1
        for actual, side in zip(get_size(pixels), sensor, strict=True)
    ):
        raise DeviceError(f"its photos are no longer {sensor[0]}x{sensor[1]}")


def find_screen_region(white: Array, black: Array) -> Array:
    """Return a mask of the screen, eroded to exclude its edges."""
    contrast = white - black
    lit = (contrast > 0.3 * np.quantile(contrast, 0.995)).astype(np.uint8)
    outline = cv2.findNonZero(lit)
    if outline is not None:
        cv2.fillConvexPoly(lit, cv2.convexHull(outline), (1,))
    side = 2 * round(0.02 * math.sqrt(lit.sum())) + 3
    return np.asarray(cv2.erode(lit, np.ones((side, side), np.uint8), borderValue=(0,)) > 0)


def estimate_camera_gamma(
    patch_on_black: Array, patch_on_white: Array, white: Array, black: Array
) -> float:
    """Estimate the camera's gamma from a grey patch. Raise if auto-exposure changes the patch."""
    patch = find_screen_region(patch_on_black, np.full_like(black, np.median(patch_on_black)))
    if not patch.any():
        raise RigSetupError(
            "The screen is too small in the frame. Move the camera closer, or zoom in."
        )
    isolated_level, surrounded_level, white_level = (
        float(np.median(image[patch])) for image in (patch_on_black, patch_on_white, white)
    )
    # Flare brightens the patch in a white surround; only auto-exposure darkens it.
    if surrounded_level < 0.93 * isolated_level:
        raise RigSetupError(
            "The camera's exposure changes with the image. Set it to manual, with a fixed ISO, and "
            "turn off its dynamic range optimiser and the screen's dynamic contrast."
        )
    ratio = np.clip(surrounded_level / max(white_level, 1e-6), 0.2, 0.9)
    return float(np.clip(2.2 * math.log(PATCH_LEVEL / 255) / math.log(ratio), 1, 3))


def require_exposure(white: Array, near_white: Array, region: Array) -> None:
    """Reject clipping and underexposure. The images are RGB, as one channel can clip alone."""
    clipped = (white - near_white < 0.012 * white)[region].any(-1).mean()
    if clipped > 0.02:
        raise RigSetupError(
            f"White is clipped over {clipped:.0%} of the screen. Lower the exposure: a faster "
            "shutter speed, a lower ISO or a higher f-number."
        )
    # 16-bit files often hold only 10 or 12 bits, so their limit is in levels too.
    if np.median(white[region]) < 60:
        raise RigSetupError(
            "The screen is too dark in the photos. Raise the exposure or its brightness."
        )


def require_darkness(white: Array, black: Array, region: Array, gamma: float) -> float:
    """Return the ratio of black to white luminance. Raise if it indicates ambient light."""
    level = float(np.quantile(black[region] / np.maximum(white[region], 1), 0.7))
    light_ratio = math.pow(level, gamma)
    # A camera may add a pedestal to its values, which in linear data would look like light.
    if light_ratio > 0.02 and level > 0.14:
        raise RigSetupError(
            f"A black screen gives {light_ratio:.0%} of the light of a white one, so room light is "
            "getting in. Turn the lights off and cover the windows."
        )
    return light_ratio


def require_no_flicker(pairs: Sequence[tuple[Array, Array]]) -> None:
    if max(_measure_banding(*pair) for pair in pairs) > 0.007:
        raise RigSetupError(_FLICKER_MESSAGE)


def require_clear_glass(white: Array, region: Array) -> None:
    """Reject high-contrast drops early. The probe detects fainter ones after fitting."""
    side = 2 * (max(white.shape) // 30) + 1
    without_drops = cv2.morphologyEx(white, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    if np.mean(white[region] < 0.8 * without_drops[region]) > 0.02:
        raise GlassNotDryError("The glass is wet or dirty.")


def require_fringes(fine: Array, coarse: Array) -> None:
    if np.median(fine) < 0.4 * np.median(coarse):
        raise RigSetupError(f"The screen is far out of focus. {_FOCUS_HINT}")


def require_focus(blur_px: float, density: float) -> None:
    """Reject defocus: blur that spans several pixels of both the screen and the sensor."""
    if blur_px > 1.4 and blur_px * density > 1.5:
        raise RigSetupError(
            f"The screen is out of focus: blurred by {blur_px:.1f} pixels. {_FOCUS_HINT}"
        )


def require_in_frame(screen_map: ScreenMap, sensor: Size) -> None:
    (width, height), steps = screen_map.screen, np.linspace(0, 1, 17)
    edges = {
        "top": [(t * (width - 1), 0) for t in steps],
        "bottom": [(t * (width - 1), height - 1) for t in steps],
        "left": [(0, t * (height - 1)) for t in steps],
        "right": [(width - 1, t * (height - 1)) for t in steps],
    }
    sensor_edges = {name: screen_map(np.array(points)) for name, points in edges.items()}
    cropped_edges = [
        name
        for name, positions in sensor_edges.items()
        if ((positions < -1) | (positions > np.array(sensor))).any()
    ]
    if cropped_edges:
        raise RigSetupError(
            f"The screen is partly out of frame, at its {' and '.join(cropped_edges)}. "
            "Aim the camera, zoom out or move it back; `rainrig preview` shows what it sees."
        )


def _measure_banding(first: Array, second: Array) -> float:
    """Return the standard deviation of the per-row gain between two photos of one pattern."""
    lit = np.minimum(first, second) > 0.3 * first.max()
    rows = lit.sum(1) > max(8, 0.5 * lit.sum(1).max())
    if rows.sum() < 8:
        return 0.0
    ratio = np.where(lit, first / np.maximum(second, 1e-6), np.nan)[rows]
    return float(np.std(np.nanmedian(ratio, axis=1)))
