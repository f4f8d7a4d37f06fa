"""Image array types and resizing."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[np.uint8]
"""RGB, height by width by 3; or, for masks and label ids, height by width."""
Size = tuple[int, int]
"""Width, height."""


def get_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def resize_image(image: Array, size: Size) -> Array:
    """Resize `image` to `size`, with area interpolation for downscaling to avoid aliasing."""
    if get_size(image) == size:
        return image
    is_downscaling = size[0] < image.shape[1]
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_CUBIC
    )


def convert_to_grey(image: Image) -> Image:
    """Return the luma of an RGB `image`, in all three channels."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.uint8)


def downscale_image(image: Array, max_side: int) -> Array:
    """Limit the longer side to `max_side`. A 2-D mask uses nearest-neighbour interpolation."""
    scale = min(1, max_side / max(get_size(image)))
    width, height = (max(1, round(side * scale)) for side in get_size(image))
    if image.ndim == 2:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return resize_image(image, (width, height))
