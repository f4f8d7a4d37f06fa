"""Reading depth maps, and checking their units."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rainrig_core import DEFAULT_RANGE_M, DepthMap, PictureError, check_depth_units
from rainrig_plugins.datasets.annotation_files import read_array, require_image_shape

_INFINITY_M = 10_000


def read_uint16_map(path: Path, image_path: Path) -> NDArray[np.uint16]:
    """Read a map of the image `image_path` that its dataset publishes as a 16-bit PNG."""
    values = read_array(path)
    require_image_shape(values, path, image_path)
    if values.dtype != np.uint16:
        raise PictureError(f"{path} has {values.dtype} values, but the dataset's own have 16 bits.")
    return values


def convert_to_metres(
    values: NDArray[Any],
    unit_m: float,
    path: Path,
    range_m: tuple[float, float] = DEFAULT_RANGE_M,
    advice: str = "",
) -> DepthMap:
    """Return `values * unit_m`, with NaN where it is not positive. `path` is for error messages."""
    depth_m = values.astype(np.float32) * np.float32(unit_m)
    is_valid = depth_m > 0
    if not is_valid.any():
        raise PictureError(f"{path} has no positive depth value.")
    check_depth_units(depth_m, path, range_m, advice)
    depth_m[np.isposinf(depth_m)] = _INFINITY_M
    depth_m[~is_valid] = np.nan
    return depth_m


def scatter_depths(
    rows: NDArray[Any], columns: NDArray[Any], depths_m: NDArray[Any], shape: tuple[int, ...]
) -> DepthMap:
    """Return a map of `shape` with the nearest point that falls on each pixel, and else NaN."""
    rows, columns = np.broadcast_arrays(np.rint(rows), np.rint(columns))
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    indices = rows[is_inside].astype(np.intp) * shape[1] + columns[is_inside].astype(np.intp)
    depth_m = np.full(shape[0] * shape[1], np.nan, np.float32)
    np.fmin.at(depth_m, indices, depths_m[is_inside].astype(np.float32))
    return depth_m.reshape(shape)
