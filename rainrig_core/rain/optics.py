"""The optics of a wet pane in linear light: refraction, films, glints and defocus."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.media import Array, get_size
from rainrig_core.rain import water
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.glints import draw_glints, find_glints
from rainrig_core.rain.layer import RainLayer
from rainrig_core.rain.lighting import Lighting
from rainrig_core.rain.mipmap import build_mipmap
from rainrig_core.rain.rasterization import Projection, rasterize_drops
from rainrig_core.rain.view import View
from rainrig_core.rain.water import TAIL, VOLUME, Pane, X, Y

# Blurred things are drawn on a grid just fine enough for their blur to have this radius in cells.
_DROP_BLUR_CELLS = 2.2
_GLINT_BLUR_CELLS = 6.0  # finer, to keep the aperture's corners
_SCENE_BLUR_CELLS = 3.0
_MIN_GLINT_CONTRAST = 0.03  # relative to the ambient light
_SPRAY_ALBEDO = 0.04  # matches how little the shadows of real sprayed panes are lifted


@dataclass(frozen=True)
class Film:
    """Mist or dust: particles below the resolution, which scatter the light that they intercept."""

    coverage: Array
    """The fraction of the pane that they cover, on any coarse grid over the image."""
    albedo: tuple[float, float, float] = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Surface:
    """The state of the glass, apart from its drops."""

    films: Sequence[Film] = ()
    spray: float = 0.0
    """The fraction of the whole image's light that fine spray intercepts."""
    irregularity: float = 1.0
    """How irregular the drops' outlines are: 1 on clean glass, and up to 3."""


def render_layer(
    drops: Array, pane: Pane, view: View, lighting: Lighting, surface: Surface = Surface()
) -> RainLayer:
    """Return the layer that `drops` and `surface` put over the scene."""
    blur_px, (width, height) = view.pane_blur_px, view.size
    glint_step = max(1, int(blur_px / _GLINT_BLUR_CELLS))
    glint_scale = max(1, round(blur_px / _DROP_BLUR_CELLS / glint_step))
    step = glint_step * glint_scale
    kernel = view.create_kernel(blur_px / step)
    border = len(kernel) // 2 + 1
    shape = (4, -(-height // step) + 2 * border, -(-width // step) + 2 * border)
    planes = _render_films(shape, surface.films, lighting.ambient)

    projection = Projection(
        border + width / step / 2 - 0.5,
        border + height / step / 2 - 0.5,
        view.focal_px / step,
        float(view.depth_fraction),
        width / step,
        height / step,
    )
    pane_values = float(pane.width_mm), float(pane.height_mm), float(pane.tilt_deg)
    drops, radii, loads = _project_drops(drops, pane_values, view.px_per_mm / step, projection)
    outdoors, ambient = lighting.outdoors, lighting.ambient
    rim = ambient * (outdoors.rim_reflectance if outdoors else 0.0)
    colours = np.array([lighting.sky, rim, ambient], np.float32)
    texels, levels = build_mipmap(lighting.scene)
    rasterize_drops(
        planes,
        drops,
        radii,
        loads,
        surface.irregularity,
        projection,
        texels,
        levels,
        colours,
        outdoors.ground_gain if outdoors else 0.0,
    )
    if len(kernel) > 1:  # the border keeps the planes from blurring into each other
        planes = cv2.filter2D(planes.reshape(-1, shape[2]), -1, kernel).reshape(shape)

    if outdoors and (outdoors.sun or len(lighting.lamps)):
        kernel = view.create_kernel(blur_px / glint_step)
        min_radiance = _MIN_GLINT_CONTRAST * float(ambient.max()) + 1e-6
        min_flux = min_radiance / float(kernel.max()) / glint_scale**2
        glints = find_glints(
            drops, radii, projection, lighting.sun, outdoors.sun_angle, lighting.lamps, min_flux
        )
        if len(glints):
            if glint_scale > 1:
                rows = cv2.resize(planes.reshape(-1, shape[2]), None, None, *[glint_scale] * 2)
                planes = rows.reshape(4, -1, rows.shape[1])
            draw_glints(planes, glints, glint_scale, kernel, min_radiance)
            step, border = glint_step, border * glint_scale
    haze = (_SPRAY_ALBEDO * surface.spray * ambient).astype(np.float32)
    return RainLayer(planes, step, border, 1 - surface.spray, haze)


def defocus_scene(radiance: Array, view: View) -> Array:
    """Return `radiance` blurred as the lens blurs the scene. The blur is centred, so no
    feature moves and labels stay aligned.
    """
    step, size = max(1, int(view.scene_blur_px / _SCENE_BLUR_CELLS)), get_size(radiance)
    kernel = view.create_kernel(view.scene_blur_px / step)
    if step == 1:
        return cv2.filter2D(radiance, -1, kernel)
    coarse_size = [max(1, round(side / step)) for side in size]
    coarse = cv2.resize(radiance, coarse_size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.filter2D(coarse, -1, kernel), size)


@compile_kernel
def _project_drops(
    drops: Array, pane: tuple[float, float, float], cells_per_mm: float, projection: Projection
) -> tuple[Array, Array, Array]:
    """Return `drops` and their radii in the layer's cells, and their loads."""
    width_mm, height_mm, tilt_deg = pane
    drops, radii, loads = drops.copy(), water.compute_radii(drops), np.empty(len(drops))
    for i in range(len(drops)):
        loads[i] = water.compute_load(drops[i, VOLUME], radii[i], tilt_deg)
        radii[i] *= cells_per_mm
        drops[i, X] = (drops[i, X] - width_mm / 2) * cells_per_mm + projection.centre_x
        drops[i, Y] = (drops[i, Y] - height_mm / 2) * cells_per_mm + projection.centre_y
        drops[i, TAIL] *= cells_per_mm
    return drops, radii, loads


def _render_films(shape: tuple[int, int, int], films: Sequence[Film], ambient: Array) -> Array:
    if not films:
        return np.zeros(shape, np.float32)
    planes = np.empty(shape, np.float32)
    for index, film in enumerate(films):
        coverage = cv2.resize(film.coverage, get_size(planes[0]))
        weights = np.array([*(ambient * film.albedo), 1], np.float32)[:, None, None]
        if index == 0:
            np.multiply(weights, coverage, out=planes)
        else:
            planes += coverage * (weights - planes)
    return planes
