"""Detecting the daytime sky, to which neither a depth sensor nor a ground plane gives a depth."""

from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core.media import Array, Image, get_size

_THUMBNAIL_WIDTH = 256
_MIN_BLUE_LEVEL = 110
_MAX_GRADIENT_LEVELS = 14  # across three thumbnail pixels
_MIN_BLUENESS_LEVELS = 25  # of blue over red
_BLUE_SKY_FRACTIONS = (0.01, 0.03)  # of the image, between which a blue sky is increasingly certain


class SkyMasks(NamedTuple):
    """Thumbnails, from 0 to 255."""

    open_sky: Image
    """The smooth, blue or white regions that touch the top edge."""
    blue_sky_region: Image
    """A soft mask of where a blue sky may show, even through branches and wires."""


def detect_sky(image: Image, horizon_px: float) -> SkyMasks:
    width, height = get_size(image)
    scale = min(1, _THUMBNAIL_WIDTH / width)
    thumbnail = cv2.resize(image, (max(1, round(width * scale)), max(1, round(height * scale))))
    red, green, blue = cv2.split(thumbnail)
    has_sky_colour = (blue >= _MIN_BLUE_LEVEL) & (cv2.subtract(cv2.max(red, green), blue) <= 12)
    has_sky_colour[max(0, round(horizon_px * scale)) :] = False
    gradient = cv2.morphologyEx(blue, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    open_sky = _select_top_regions(has_sky_colour & (gradient <= _MAX_GRADIENT_LEVELS))
    # With no open blue sky in view, blue pixels are paint or a colour cast.
    blue_fraction = np.mean((open_sky > 0) & (cv2.subtract(blue, red) >= _MIN_BLUENESS_LEVELS))
    certainty = np.interp(blue_fraction, _BLUE_SKY_FRACTIONS, (0, 1))
    region = _select_top_regions(cv2.dilate(has_sky_colour.view(np.uint8), np.ones((7, 7))))
    return SkyMasks(open_sky, (certainty * cv2.blur(region, (7, 7))).astype(np.uint8))


def _select_top_regions(mask: Array) -> Image:
    components: Array = cv2.connectedComponents(mask.view(np.uint8))[1]
    levels = np.zeros(components.max() + 1, np.uint8)
    levels[components[0]] = 255
    levels[0] = 0
    return np.asarray(levels[components])
