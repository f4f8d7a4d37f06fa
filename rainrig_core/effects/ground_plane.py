"""The depth of an image that has none: flat ground, a wall behind it, and the sky."""

import cv2
import numba
import numpy as np

from rainrig_core.effects.sky_detection import detect_sky
from rainrig_core.interfaces.effects import DepthMap
from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.media import Array, Image, get_size

_HALF, _SKY_BLUENESS = np.float32(0.5), np.float32(40)  # the levels by which blue exceeds red


def compute_ground_depth(
    image: Image, intrinsics: Intrinsics, horizon_px: float, camera_height_m: float, limit_m: float
) -> DepthMap:
    """Return the depth of flat ground, which ends at a wall at `limit_m`, below the sky."""
    width, height = get_size(image)
    below_horizon_px = np.arange(height) - horizon_px
    inverse_depths = np.maximum(below_horizon_px / (intrinsics.fy * camera_height_m), 1 / limit_m)
    region = detect_sky(image, horizon_px).blue_sky_region
    depth_m = np.repeat((1 / inverse_depths).astype(np.float32), width).reshape(height, width)
    if (region_rows := np.flatnonzero(region.any(axis=1))).size:
        row_count = min(len(region), region_rows[-1] + 2)
        size = (width, max(1, row_count * height // len(region)))
        _move_blue_sky_away(depth_m, image, cv2.resize(region[:row_count], size))
    return depth_m


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _move_blue_sky_away(depth_m: DepthMap, image: Image, region: Array) -> None:
    """Scale the depth of each pixel in `region`, which spans the top rows, by how blue it is.

    A white sky stays at the wall: it already has the colour of fog, and may be a white truck.
    """
    for y in range(region.shape[0]):
        levels, weights, depths_m = image[y].reshape(-1), region[y], depth_m[y]
        for x in range(len(weights)):
            red, green = np.float32(levels[3 * x]), np.float32(levels[3 * x + 1])
            blue = np.float32(levels[3 * x + 2])
            # The second term excludes green surfaces, and the third excludes dark ones.
            blueness = min(
                blue - red, (blue - green) / _HALF + _SKY_BLUENESS, blue * _HALF - _SKY_BLUENESS
            )
            blueness = min(max(blueness, np.float32(0)), _SKY_BLUENESS) / _SKY_BLUENESS
            # The factor rises almost geometrically, from 1 to 30.
            depths_m[x] *= (np.float32(1) + np.float32(0.53 / 255) * blueness * weights[x]) ** 8
