"""Glints: each drop forms a point image of the sun and of each lamp, which defocus makes bokeh."""

import math

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.lighting import LAMP_FLUX, LAMP_X, LAMP_Y
from rainrig_core.rain.rasterization import Projection
from rainrig_core.rain.refraction import WATER_INDEX
from rainrig_core.rain.water import ANGLE, MUD, SHAPE, X, Y

# A glint is a row of these columns: its position and its RGB flux, in the layer's cells.
_X, _Y, _FLUX = 0, 1, 2

_MIN_CONTACT_ANGLE = 0.3  # radians; a smear is too flat to form an image
_SUN_OFFSET = 0.55  # of the drop's radius
_MAX_DEFLECTION = 0.72  # radians; beyond it, the light is totally reflected inside the drop
_MAX_RADIANCE = np.float32(2)
_MAX_ALPHA = np.float32(0.05)


@compile_kernel
def find_glints(
    drops: Array,
    radii: Array,
    projection: Projection,
    sun: Array,
    sun_angle: float,
    lamps: Array,
    min_flux: float,
) -> Array:
    """Return the glints whose brightest channel exceeds `min_flux`."""
    glints, count = np.empty((len(drops) * (len(lamps) + 1), 5)), 0
    width, focal_length = projection.image_width, projection.focal_length
    max_sun = sun.max()
    # A drop inverts the scene, so a glint lies on the side away from its source.
    sun_x, sun_y = -_SUN_OFFSET * math.cos(sun_angle), -_SUN_OFFSET * math.sin(sun_angle)
    for i in range(len(drops)):
        if drops[i, ANGLE] < _MIN_CONTACT_ANGLE:
            continue
        x, y, radius, clarity = drops[i, X], drops[i, Y], radii[i], (1 - drops[i, MUD]) ** 4
        # How much of the sun a drop redirects depends on its shape, and most redirect little.
        shape = 997 * drops[i, SHAPE] - np.floor(997 * drops[i, SHAPE])
        area = clarity * math.pi * radius * radius * (0.04 + shape**6)
        if area * max_sun > min_flux:
            glints[count, _X], glints[count, _Y] = x + radius * sun_x, y + radius * sun_y
            for channel in range(3):
                glints[count, _FLUX + channel] = area * sun[channel]
            count += 1
        for lamp in range(len(lamps)):
            dx = (lamps[lamp, LAMP_X] * width + projection.centre_x - x) / focal_length
            dy = (lamps[lamp, LAMP_Y] * width + projection.centre_y - y) / focal_length
            squared = dx * dx + dy * dy
            # By Snell's law, the surface's slope at the glint is `ratio` times the deflection.
            ratio = 1 / math.sqrt((WATER_INDEX - 1) ** 2 + WATER_INDEX * squared)
            offset = ratio / math.sin(drops[i, ANGLE])
            if squared > _MAX_DEFLECTION**2 or offset * offset * squared > 1:
                continue
            # The area of the lamp's image over the lamp's own area.
            area = clarity * (radius * offset * width / focal_length) ** 2 * (0.3 + 1.4 * shape)
            area *= (ratio * (WATER_INDEX - 1)) ** 2
            if area * lamps[lamp, LAMP_FLUX:].max() > min_flux:
                glints[count, _X] = x - radius * offset * dx
                glints[count, _Y] = y - radius * offset * dy
                for channel in range(3):
                    glints[count, _FLUX + channel] = area * lamps[lamp, LAMP_FLUX + channel]
                count += 1
    return glints[:count]


@compile_kernel
def draw_glints(
    planes: Array, glints: Array, scale: int, kernel: Array, min_radiance: float
) -> None:
    """Add `kernel` to `planes` at each glint. A cell of `glints` is `scale` cells of `planes`."""
    side, peak = len(kernel), kernel.max()
    for i in range(len(glints)):
        left = math.floor((glints[i, _X] + 0.5) * scale) - side // 2
        top = math.floor((glints[i, _Y] + 0.5) * scale) - side // 2
        first, last = max(left, 0), min(left + side, planes.shape[2])
        flux = glints[i, _FLUX:].max() * scale * scale
        gain = scale * scale * min(1.0, _MAX_RADIANCE / (flux * peak))
        # A visible glint gets some alpha, so that it is part of the mask.
        alpha = min(0.01 * flux / min_radiance, _MAX_ALPHA / peak)
        for channel in range(4):
            weight = np.float32(gain * glints[i, _FLUX + channel] if channel < 3 else alpha)
            for row in range(max(top, 0), min(top + side, planes.shape[1])):
                for column in range(first, last):
                    value = kernel[np.uint64(row - top), np.uint64(column - left)]
                    planes[channel, np.uint64(row), np.uint64(column)] += weight * value
