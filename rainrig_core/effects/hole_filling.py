"""Filling the holes of a depth map, guided by its image."""

import cv2
import numba
import numpy as np

from rainrig_core.effects.sky_detection import detect_sky
from rainrig_core.interfaces.effects import DepthMap
from rainrig_core.media import Array, Image, get_size

_NOISE_LEVELS = 8  # the sum over RGB by which neighbours on one surface differ
_MAX_SKY_DENSITY = 0.5  # of known depths, relative to that beside the region


def fill_holes(depth_m: DepthMap, image: Image, horizon_px: float) -> DepthMap:
    """Return `depth_m` with a positive value in place of each NaN, 0 and negative value.

    The sky becomes infinite. Any other hole takes the depth that it can reach across the weakest
    image edges. Depths are never averaged, because that would put halos around objects.
    """
    if depth_m.min() > 0:
        return depth_m
    filled = depth_m.copy()
    _propagate_depth(filled, image, _find_unmeasured_sky(depth_m, image, horizon_px))
    return filled


def _find_unmeasured_sky(depth_m: DepthMap, image: Image, horizon_px: float) -> Array:
    """Return a thumbnail mask of the regions that look like sky and that the sensor mostly missed.

    The few depths there are false stereo matches. A white wall has as many as the rest of its rows,
    however sparse a laser scan is.
    """
    # The mask is eroded because its edges are less exact than those that the sweeps find.
    sky = cv2.erode(detect_sky(image, horizon_px).open_sky, np.ones((3, 3), np.uint8))
    is_known = (depth_m > 0).view(np.uint8) * np.uint8(255)
    density = cv2.resize(is_known, get_size(sky), interpolation=cv2.INTER_AREA)
    # A row that is all sky gets the mean density of the image.
    row_densities = (density.sum(axis=1, where=sky == 0) + density.mean()) / ((sky == 0).sum(1) + 1)
    labels: Array = cv2.connectedComponents(sky)[1].ravel()
    known = np.bincount(labels, density.ravel())
    expected = np.bincount(labels, row_densities.repeat(sky.shape[1]))
    return (known <= _MAX_SKY_DENSITY * expected)[labels].reshape(sky.shape) & (sky > 0)


@numba.njit(cache=True, nogil=True)
def _propagate_depth(depth_m: DepthMap, image: Image, sky: Array) -> None:
    """Fill holes in place with a geodesic distance transform, as alternating raster sweeps."""
    height, width = depth_m.shape
    pixels, depths_m = image.reshape(-1), depth_m.reshape(-1)
    costs = np.zeros(depth_m.size, np.float32)
    holes, row_starts = np.empty(depth_m.size, np.uint32), np.zeros(height + 1, np.int64)
    sky_columns, hole_count = np.arange(width) * sky.shape[1] // width, 0
    for y in range(height):
        depth_row, sky_row = depth_m[y], sky[y * sky.shape[0] // height]
        for x in range(width):
            if sky_row[sky_columns[x]]:
                depth_row[x] = np.inf
            elif not depth_row[x] > 0:
                depth_row[x] = costs[y * width + x] = np.inf
                holes[hole_count] = y * width + x
                hole_count += 1
        row_starts[y + 1] = hole_count

    def relax_holes(indices: Array, offset: int, excluded_index: int) -> None:
        for index in indices:
            neighbour = np.uint32(index + offset)
            if index != excluded_index and costs[neighbour] + np.float32(1) < costs[index]:
                difference = np.int32(-_NOISE_LEVELS)
                for channel in range(3):
                    level = np.int32(pixels[np.uint32(3 * index + channel)])
                    difference += abs(level - np.int32(pixels[np.uint32(3 * neighbour + channel)]))
                cost = costs[neighbour] + np.float32(1 + max(int(difference), 0) ** 2)
                if cost < costs[index]:
                    costs[index], depths_m[index] = cost, depths_m[neighbour]

    for step in (-1, 1, -1):
        for count in range(height):
            y = count if step == 1 else height - 1 - count
            row_holes = holes[row_starts[y] : row_starts[y + 1]]
            if count:
                relax_holes(row_holes, -step * width, -1)
            relax_holes(row_holes, -1, y * width)
            relax_holes(row_holes[::-1], 1, y * width + width - 1)
