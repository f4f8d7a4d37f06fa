"""Flicker: the mean absolute change, from one frame to the next, of the error of a video."""

import cv2
import numpy as np

from rainrig_core.media import Array, Image

_LUMA_SCALES = {"y": 1.0, "y16": 219 / 255}


def compute_error(image: Image, reference: Image, convention: str) -> Array:
    """Return `image - reference` in 8-bit levels, on the channels of `convention`.

    Luma is not rounded, since rounding would make a constant error change with the scene.
    """
    error = cv2.subtract(image, reference, dtype=cv2.CV_32F)
    if convention == "rgb":
        return error
    return cv2.cvtColor(error, cv2.COLOR_RGB2GRAY) * np.float32(_LUMA_SCALES[convention])


def compute_flicker(error: Array, previous_error: Array) -> float:
    return cv2.norm(error, previous_error, cv2.NORM_L1) / error.size
