"""Koschmieder's model of a homogeneous medium, which fog and unresolved raindrops share."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rainrig_core import Image
from rainrig_plugins.effects.illumination import Radiance
from rainrig_plugins.effects.radiance import (
    LEVEL_BY_RADIANCE_INDEX,
    MAX_RADIANCE_INDEX,
    RADIANCE_BY_LEVEL,
    compile_kernel,
)


def apply_extinction(
    image: Image, depth_m: NDArray[np.float32], extinction_per_m: float, airlight: Radiance
) -> Image:
    """Blend `image` with the thumbnail `airlight`, in linear light, by exp(-extinction x depth)."""
    rows = cv2.resize(np.minimum(airlight, 1), (image.shape[1], len(airlight)))
    return _blend_airlight(
        image.reshape(len(image), -1),
        depth_m,
        np.float32(extinction_per_m),
        rows.reshape(len(rows), -1),
    ).reshape(image.shape)


@compile_kernel
def _blend_airlight(
    image: Image, depth_m: NDArray[np.float32], extinction_per_m: np.float32, airlight: Radiance
) -> Image:
    """Each row of `image` and `airlight` is interleaved RGB. Each loop is simple, to vectorize."""
    height, width = depth_m.shape
    one, output = np.float32(1), np.empty(image.shape, np.uint8)
    transmission, radiance = np.empty(3 * width, np.float32), np.empty(3 * width, np.float32)
    indices = np.empty(3 * width, np.uint16)
    for y in range(height):
        levels, output_levels, depths_m = image[y], output[y], depth_m[y]
        for x in range(width):
            # exp(-d) is the 16th power of exp(-d / 16), whose series converges quickly.
            d = min(depths_m[x] * extinction_per_m, np.float32(16)) * np.float32(1 / 16)
            root = one / (one + d * (one + d * (np.float32(1 / 2) + d * np.float32(1 / 6))))
            transmission[3 * x] = transmission[3 * x + 1] = transmission[3 * x + 2] = root**16
        for i in range(3 * width):
            radiance[i] = RADIANCE_BY_LEVEL[levels[i]]
        position = min(max((y + 0.5) * len(airlight) / height - 0.5, 0), len(airlight) - 1)
        row = min(int(position), len(airlight) - 2)
        above, below, fraction = airlight[row], airlight[row + 1], np.float32(position - row)
        for i in range(3 * width):
            light = above[i] + fraction * (below[i] - above[i])
            value = light + transmission[i] * (radiance[i] - light)
            indices[i] = np.int32(MAX_RADIANCE_INDEX * value)
        for i in range(3 * width):
            output_levels[i] = LEVEL_BY_RADIANCE_INDEX[indices[i]]
    return output
