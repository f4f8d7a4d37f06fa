"""Demosaicing with the linear filters of Malvar, He and Cutler (2004).

Bilinear interpolation leaves colour fringes on fine detail, which would be measured as water.
"""

from itertools import product

import cv2
import numpy as np

from rainrig_core.media.arrays import Array


def _mirror_quadrant(quadrant: list[list[float]]) -> Array:
    """Return the symmetric 5x5 kernel whose centre is the first entry of `quadrant`, in eighths."""
    return np.pad(np.array(quadrant, np.float32) / 8, (2, 0), "reflect")


# Each kernel is named after the neighbours that have the missing colour.
_CROSS = _mirror_quadrant([[4, 2, -1], [2, 0, 0], [-1, 0, 0]])
_HORIZONTAL = _mirror_quadrant([[5, 4, -1], [0, -1, 0], [0.5, 0, 0]])
_DIAGONAL = _mirror_quadrant([[6, 0, -1.5], [0, 2, 0], [-1.5, 0, 0]])


def demosaic_image(mosaic: Array, pattern: str) -> Array:
    """Return the RGB image of `mosaic`, whose top left 2x2 pixels have the colours `pattern`."""
    sites = [(slice(row, None, 2), slice(column, None, 2)) for row in (0, 1) for column in (0, 1)]
    # The filters borrow detail from other colours, so the colours must have equal gains.
    means = np.array([mosaic[sites[pattern.index(colour)]].mean() + 1 for colour in "RGB"])
    gains = dict(zip("RGB", np.clip(means[1] / means, 1 / 4, 4).tolist(), strict=True))
    balanced: Array = mosaic.astype(np.float32)
    for site, colour in zip(sites, pattern, strict=True):
        balanced[site] *= gains[colour]
    cross, horizontal, vertical, diagonal = (
        cv2.filter2D(balanced, -1, kernel)
        for kernel in (_CROSS, _HORIZONTAL, _HORIZONTAL.T, _DIAGONAL)
    )
    image = np.empty((*mosaic.shape, 3), mosaic.dtype)
    for index, (channel, colour) in product(range(4), enumerate("RGB")):
        if colour == pattern[index]:
            values = balanced
        elif colour == "G":
            values = cross
        else:
            # The bits of an index in `pattern` are its row and its column.
            values = {1: horizontal, 2: vertical, 3: diagonal}[index ^ pattern.index(colour)]
        restored = np.rint(values[sites[index]] / gains[colour])
        image[(*sites[index], channel)] = np.clip(restored, 0, np.iinfo(mosaic.dtype).max)
    return image
