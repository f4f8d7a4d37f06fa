"""A mipmap of the scene. Each drop reads the level that suits its size, which avoids aliasing."""

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain.compilation import compile_kernel

_LEVEL_COUNT = 5

# A level is described by a row of these columns. The offset is that of its first value.
OFFSET, WIDTH, HEIGHT = range(3)


@compile_kernel
def build_mipmap(scene: Array) -> tuple[Array, Array]:
    """Return the RGB values of all levels in one flat array, and a row for each level."""
    texels, levels = np.empty(2 * scene.size, np.float32), np.empty((_LEVEL_COUNT, 3), np.int64)
    values, offset, (height, width) = scene.ravel(), 0, scene.shape[:2]
    for i in range(len(values)):
        texels[i] = values[i]
    for level in range(_LEVEL_COUNT):
        levels[level, OFFSET], levels[level, WIDTH], levels[level, HEIGHT] = offset, width, height
        if min(width, height) < 4 or level == _LEVEL_COUNT - 1:
            return texels, levels[: level + 1]
        source = texels[offset : offset + 3 * width * height].reshape(height, 3 * width)
        offset, width, height = offset + source.size, width // 2, height // 2
        target = texels[offset : offset + 3 * width * height].reshape(height, 3 * width)
        for y in range(height):
            for x in range(width):
                for channel in range(3):
                    left, right = 6 * x + channel, 6 * x + channel + 3
                    total = source[2 * y, left] + source[2 * y, right]
                    total += source[2 * y + 1, left] + source[2 * y + 1, right]
                    target[y, 3 * x + channel] = np.float32(0.25) * total
    return texels, levels
