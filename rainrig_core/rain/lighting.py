"""The light that reaches the pane. All of it is derived from the image: drops emit none."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core.media import Array, Image, get_size, resize_image
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.tone import build_radiance_table

# A drop minifies the scene so much that a thumbnail holds all the detail that it can show.
_MAX_THUMBNAIL_SIDE = 256
_CLIPPING_START = 0.75  # the radiance from which a pixel is increasingly taken to be clipped
_NIGHT_RADIANCE, _DAY_RADIANCE = 0.006, 0.04  # of the scene's median
_NIGHT_HIGHLIGHT_FACTOR = 12.0  # lamps exceed white by far more than a clipped sky does
_MID_GREY, _MAX_SKY_RADIANCE = 0.18, 1.7
_SUN_COLOUR = np.array([1.0, 0.94, 0.84])
_LAMP_GRID_SIDE = 12
_MAX_LAMP_COUNT = 6

# A lamp is a row of these columns. Its position is a fraction of the image's width from the
# image's centre, and its flux is RGB radiance times area in the same unit.
LAMP_X, LAMP_Y, LAMP_FLUX = 0, 1, 2


@dataclass(frozen=True)
class Outdoors:
    """What an image doesn't show of its surroundings, relative to what it shows."""

    sky_gain: float = 2.0
    """The sky's radiance over the scene's mean radiance."""
    sky_blueness: float = 0.1
    sun: float = 0.0
    """A glint's flux over that of a white disc of the drop's size, in a mid-grey scene."""
    sun_angle: float = 0.0
    """The sun's direction in the image plane, in radians."""
    highlight_gain: float = 1.0
    """By how much clipped pixels exceed white by day."""
    ground_gain: float = 1.0
    """The radiance beside and below the image, relative to that at its edges."""
    rim_reflectance: float = 0.3
    """The fraction of the ambient light that a rim reflects in place of the light it blocks."""


class Lighting(NamedTuple):
    scene: Array
    """A thumbnail of the scene's RGB radiance, which exceeds 1 where the image is clipped."""
    ambient: Array
    outdoors: Outdoors | None
    """None in a dark room, where no light comes from outside the image."""
    sky: Array
    sun: Array
    lamps: Array


def create_indoor_lighting(radiance: Array) -> Lighting:
    """Return the lighting by a display in a dark room. `radiance` may have any resolution."""
    stride = max(1, max(get_size(radiance)) // _MAX_THUMBNAIL_SIDE)
    width, height = (max(2, side // stride) for side in get_size(radiance))
    scene, black = resize_image(radiance, (width, height)), np.zeros(3)
    return Lighting(scene, np.array(cv2.mean(scene)[:3]), None, black, black, np.zeros((0, 5)))


def estimate_lighting(image: Image, contrast: np.float32, outdoors: Outdoors | None) -> Lighting:
    """Return the lighting that `image` implies, given the `contrast` of its tone curve."""
    stride = max(2, math.ceil(max(get_size(image)) / _MAX_THUMBNAIL_SIDE))
    size = [max(2, round(side / stride)) for side in get_size(image)]
    scene = cv2.LUT(cv2.resize(image, size), build_radiance_table(contrast))
    if outdoors is None:
        return create_indoor_lighting(scene)
    gains = outdoors.highlight_gain, outdoors.sky_gain, outdoors.sky_blueness, outdoors.sun
    ambient, sky, sun, lamps = _estimate_sources(scene, *map(float, gains))
    return Lighting(scene, ambient, outdoors, sky, sun, lamps)


@compile_kernel
def _estimate_sources(
    scene: Array, highlight_gain: float, sky_gain: float, sky_blueness: float, sun_gain: float
) -> tuple[Array, Array, Array, Array]:
    """Return the ambient light, the sky, the sun and the lamps, and boost `scene` in place."""
    daylight = _estimate_daylight(scene)
    night_gain = (1 - daylight) * _NIGHT_HIGHLIGHT_FACTOR * highlight_gain
    lamps = _find_lamps(scene, night_gain) if night_gain else np.zeros((0, 5))
    mean = _boost_highlights(scene, np.float32(daylight * highlight_gain))
    brightness = (mean[0] + mean[1] + mean[2]) / 3
    # An image that is bright already shows the sky, which can't then be much brighter.
    sky_gain = min(sky_gain, max(1.1, (_MAX_SKY_RADIANCE - brightness) / (brightness + 1e-9)))
    ambient, sky, sun = np.empty(3), np.empty(3), np.empty(3)
    for channel in range(3):
        # By night, whatever lies outside the image is lit by lamps like those inside it.
        neutral, tinted = daylight * brightness, (1 - daylight) * mean[channel]
        sky[channel] = sky_gain * (neutral * (1 + (channel - 1) * sky_blueness) + 0.5 * tinted)
        sun[channel] = sun_gain / _MID_GREY * (neutral * _SUN_COLOUR[channel] + tinted)
        ambient[channel] = 0.75 * mean[channel] + 0.25 * sky[channel]
    return ambient, sky, sun, lamps


def restore_highlights(radiance: Array, outdoors: Outdoors | None) -> None:
    """Raise the clipped pixels of `radiance` above white, in place."""
    if outdoors:
        daylight = _estimate_daylight(radiance)
        factor = daylight + (1 - daylight) * _NIGHT_HIGHLIGHT_FACTOR / 4
        _boost_highlights(radiance, np.float32(factor * outdoors.highlight_gain))


@compile_kernel
def _estimate_daylight(scene: Array) -> float:
    """Return 0 by night, 1 by day, and a value between them at dusk."""
    stride = max(1, int(math.sqrt(scene.shape[0] * scene.shape[1] / 256)))
    median = max(float(np.median(scene[::stride, ::stride, 1])), _NIGHT_RADIANCE)
    return min(math.log(median / _NIGHT_RADIANCE) / math.log(_DAY_RADIANCE / _NIGHT_RADIANCE), 1.0)


@compile_kernel
def _get_clipping(red: np.float32, green: np.float32, blue: np.float32) -> np.float32:
    excess = max(max(red, green, blue) - np.float32(_CLIPPING_START), np.float32(0))
    return excess * np.float32(1 / (1 - _CLIPPING_START))


@compile_kernel
def _boost_highlights(scene: Array, gain: np.float32) -> tuple[float, float, float]:
    """Raise the clipped pixels in place, and return the mean radiance."""
    values, count = scene.reshape(-1), scene.size // 3
    red_sum = green_sum = blue_sum = np.float32(0)
    for i in range(count):
        red, green, blue = values[3 * i], values[3 * i + 1], values[3 * i + 2]
        factor = np.float32(1) + gain * _get_clipping(red, green, blue)
        red, green, blue = red * factor, green * factor, blue * factor
        values[3 * i], values[3 * i + 1], values[3 * i + 2] = red, green, blue
        red_sum, green_sum, blue_sum = red_sum + red, green_sum + green, blue_sum + blue
    return float(red_sum / count), float(green_sum / count), float(blue_sum / count)


@compile_kernel
def _find_lamps(scene: Array, gain: float) -> Array:
    """Return the brightest clusters of clipped pixels as point lights."""
    height, width = scene.shape[:2]
    block_side = -(-max(width, height) // _LAMP_GRID_SIDE)
    lamps = np.zeros((_LAMP_GRID_SIDE**2, 5))
    for block in range(len(lamps)):
        top, left = block // _LAMP_GRID_SIDE * block_side, block % _LAMP_GRID_SIDE * block_side
        area = x_sum = y_sum = red_sum = green_sum = blue_sum = 0.0
        for y in range(top, min(top + block_side, height)):
            for x in range(left, min(left + block_side, width)):
                red, green, blue = scene[y, x, 0], scene[y, x, 1], scene[y, x, 2]
                clipping = float(_get_clipping(red, green, blue))
                area, x_sum, y_sum = area + clipping, x_sum + clipping * x, y_sum + clipping * y
                # A lamp's core is clipped to white, so its colour is read from its halo.
                weight = (1.05 - min(red, green, blue)) * max(red, green, blue)
                red_sum += weight * red
                green_sum += weight * green
                blue_sum += weight * blue
        if area > 0:
            lamps[block, LAMP_X] = (x_sum / area - (width - 1) / 2) / width
            lamps[block, LAMP_Y] = (y_sum / area - (height - 1) / 2) / width
            scale = gain * area / width**2 / max(red_sum, green_sum, blue_sum)
            lamps[block, LAMP_FLUX:] = red_sum * scale, green_sum * scale, blue_sum * scale
    fluxes = lamps[:, LAMP_FLUX:].sum(axis=1)
    return np.asarray(lamps[np.argsort(-fluxes)[: min(_MAX_LAMP_COUNT, np.count_nonzero(fluxes))]])
