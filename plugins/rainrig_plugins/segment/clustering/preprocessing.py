"""The rain study's preprocessing steps for clustering. It does not state their parameters."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import cv2
import numpy as np

from rainrig_core import Image

Step = Literal["blur", "noise", "contours", "blobs", "position"]

_NOISE_STD = 10.0


def extract_features(image: Image, steps: Iterable[Step]) -> np.ndarray:
    """Return each pixel's colour after `steps`, and with `position` its coordinates, in 0..255."""
    for step in steps:
        image = _STEPS[step](image) if step in _STEPS else image
    if "position" not in steps:
        return image
    height, width = image.shape[:2]
    scale = 255 / max(height, width)
    rows, columns = (np.arange(side, dtype=np.float32) * scale for side in (height, width))
    return np.dstack([image, *np.meshgrid(columns, rows)])


def _blur_and_normalize(image: Image) -> Any:
    """Apply a Gaussian blur, then min-max normalization."""
    blurred = cv2.GaussianBlur(image, (0, 0), max(1, max(image.shape) / 500))
    return cv2.normalize(blurred, blurred, 0, 255, cv2.NORM_MINMAX)


def _add_noise(image: Image) -> Any:
    noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
    return cv2.add(image, _NOISE_STD * noise, dtype=cv2.CV_8U)


def _draw_contours(image: Image) -> Any:
    """Draw the contours of Canny edges in green."""
    edges = cv2.Canny(cv2.GaussianBlur(image, (5, 5), 0), 50, 150)
    contours = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(image.copy(), contours, -1, (0, 255, 0))


def _draw_blobs(image: Image) -> Any:
    """Fill each light or dark blob in red."""
    parameters = cv2.SimpleBlobDetector.Params()
    parameters.filterByColor, parameters.thresholdStep = False, 20
    marked = image.copy()
    for blob in cv2.SimpleBlobDetector.create(parameters).detect(image):
        centre = (round(blob.pt[0]), round(blob.pt[1]))
        cv2.circle(marked, centre, round(blob.size / 2), (255, 0, 0), cv2.FILLED)
    return marked


_STEPS: dict[str, Callable[[Image], Image]] = {
    "blur": _blur_and_normalize,
    "noise": _add_noise,
    "contours": _draw_contours,
    "blobs": _draw_blobs,
}
