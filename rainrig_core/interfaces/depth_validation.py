"""Checking the shape and the units of a depth map."""

from pathlib import Path

import numpy as np

from rainrig_core.errors import PictureError
from rainrig_core.interfaces.effects import DepthMap
from rainrig_core.media import Array, Image

DEFAULT_RANGE_M = (1.0, 200.0)
"""The usual `range_m` for `check_depth_units`."""
_MAX_SAMPLE_COUNT = 20_000


def check_depth_units(
    depth_m: Array, name: Path | str, range_m: tuple[float, float], advice: str = ""
) -> None:
    """Refuse depths that are probably not in metres, such as millimetres or values from 0 to 1.

    Args:
        depth_m: The depths. Holes and infinite values are ignored.
        name: The file or the array, which the message starts with.
        range_m: Some depth must exceed the first value, and a tenth must be below the second.
        advice: Text to end the message with.

    Raises:
        PictureError: The depths are outside `range_m`.
    """
    valid_m = depth_m[(depth_m > 0) & np.isfinite(depth_m)]
    # Not the median, since the sky may fill most of an image.
    near_count = np.count_nonzero(valid_m < range_m[1])
    if valid_m.size and (valid_m.max() <= range_m[0] or 10 * near_count < valid_m.size):
        raise PictureError(
            f"{name} gives depths from {valid_m.min():.4g} to {valid_m.max():.4g} m, with a median "
            f"of {np.median(valid_m):.4g} m, so its units are probably wrong.{advice}"
        )


def validate_depth(
    depth_m: object, image: Image, name: str, range_m: tuple[float, float] = DEFAULT_RANGE_M
) -> DepthMap:
    """Return `depth_m` as `float32`, or raise a `PictureError` that starts with `name`."""
    depth = np.asarray(depth_m)
    if depth.shape != image.shape[:2]:
        raise PictureError(f"{name} has shape {depth.shape}, but the image has {image.shape[:2]}.")
    if depth.dtype.kind != "f":
        raise PictureError(f"{name} has dtype {depth.dtype}. Expected metres, as floating point.")
    advice = " If the depths are right, widen the effects' `depth.range_m`."
    check_depth_units(depth.ravel()[:: depth.size // _MAX_SAMPLE_COUNT | 1], name, range_m, advice)
    return np.ascontiguousarray(depth, np.float32)
