"""Composes a street scene from the sky, the ground and depth-sorted objects."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from rainrig_core.interfaces.label_sets import CITYSCAPES
from rainrig_core.media import Array, Image, Size, get_size
from rainrig_core.simulation.streets import objects
from rainrig_core.simulation.streets.canvas import Billboard, Canvas

_LANE_M = 3.4
_GRAIN = {"road": 0.04, "sidewalk": 0.05, "building": 0.03, "vegetation": 0.16, "terrain": 0.1}

Drawable = tuple[float, Callable[[], None]]
"""An object's depth, and the function that draws it."""


def draw_street(size: Size, rng: np.random.Generator) -> tuple[Image, Image]:
    """Return an image and its Cityscapes train ids."""
    canvas = compose_street(size, rng)
    return _apply_lighting(canvas), canvas.labels


def compose_street(size: Size, rng: np.random.Generator) -> Canvas:
    """Return the unlit scene that `draw_street` draws from the same state of `rng`."""
    canvas = Canvas(size, rng)
    left, right = (int(lanes) for lanes in rng.integers([1, 0], [3, 2]))
    kerbs = (-(left + 0.5) * _LANE_M, (right + 0.5) * _LANE_M + 0.5)
    pavements = rng.uniform(2.2, 4.0, 2)
    _draw_sky(canvas)
    _draw_ground(canvas, kerbs, pavements)
    for kerb, pavement in zip(kerbs, pavements, strict=True):
        _draw_buildings(canvas, kerb + np.sign(kerb) * (pavement + rng.choice([0, 3, 7])))
    drawables = [*_generate_traffic(canvas, range(-left, right + 1))]
    for kerb, pavement in zip(kerbs, pavements, strict=True):
        drawables += _generate_roadside_objects(canvas, kerb, np.sign(kerb) * pavement)
    for _, draw in sorted(drawables, key=lambda drawable: -drawable[0]):
        draw()
    return canvas


def _draw_sky(canvas: Canvas) -> None:
    zenith = canvas.choose_colour((105, 155, 225), (175, 195, 220), (140, 175, 230))
    haze = canvas.choose_colour((205, 218, 235), (225, 220, 220), spread=6)
    gradient = np.clip(np.arange(len(canvas.image)) / canvas.horizon, 0, 1)[:, None, None]
    clouds = np.clip(_generate_noise(canvas, (9, 12)) * 0.4, 0, 1)[..., None]
    sky = zenith + gradient * (haze - zenith)
    canvas.image[:] = np.clip(sky + clouds * (238 - sky), 0, 255)


def _draw_ground(canvas: Canvas, kerbs: tuple[float, float], pavements: Array) -> None:
    rng = canvas.rng
    canvas.draw_ground_rectangle(
        "terrain", canvas.choose_colour((120, 150, 70), (145, 150, 85)), (-900, 900)
    )
    treeline = Billboard(canvas, "vegetation", 0, 200)
    for x in range(-180, 180, 12):
        treeline.draw_disc(
            canvas.choose_colour((75, 110, 75), spread=5), rng.uniform(7, 11), 8, x_offset=x
        )
    slabs = canvas.choose_colour((165, 155, 150))
    edges = (kerbs[0] - pavements[0], kerbs[1] + pavements[1])
    canvas.draw_ground_rectangle("sidewalk", slabs, edges, (0, 200))
    for z in np.arange(rng.uniform(2, 3), 14, 1.2):
        canvas.draw_ground_rectangle("sidewalk", slabs * 0.86, edges, (z, z + 0.04))
    canvas.draw_ground_rectangle(
        "sidewalk", slabs * 1.15, (kerbs[0] - 0.25, kerbs[1] + 0.25), (0, 200)
    )
    canvas.draw_ground_rectangle("road", canvas.choose_colour((88, 88, 94)), kerbs, (0, 200))
    for x in np.arange(kerbs[0] + _LANE_M, kerbs[1] - 1, _LANE_M):
        for z in np.arange(rng.uniform(0, 6), 60, 6):
            canvas.draw_ground_rectangle(
                "road", (220, 220, 210), (x - 0.07, x + 0.07), (z, z + 2.5)
            )


def _draw_buildings(canvas: Canvas, x: float) -> None:
    rng, z, building_probability = canvas.rng, 120.0, canvas.rng.uniform(0.35, 1)
    while z > 6:
        length = rng.uniform(9, 20)
        z -= length
        if rng.random() < building_probability:
            objects.draw_building(canvas, x + np.sign(x) * rng.uniform(0, 1.5), z, length)


def _generate_traffic(canvas: Canvas, lanes: range) -> Iterator[Drawable]:
    rng = canvas.rng
    for lane in lanes:
        for z in 3 + np.cumsum(rng.uniform(5, 20, rng.integers(0, 4))):
            yield z, partial(objects.draw_car, canvas, lane * _LANE_M + rng.normal(0, 0.3), z)


def _generate_roadside_objects(canvas: Canvas, kerb: float, pavement: float) -> Iterator[Drawable]:
    # The drawing function, maximum count, lateral offset range and depth range of each object.
    kinds = (
        (objects.draw_tree, 4, (0.8, 1.8), (10, 50)),
        (objects.draw_person, 3, (0.05, 0.8), (5, 18)),
        (objects.draw_pole, 2, (0.05, 0.2), (6, 22)),
        (objects.draw_traffic_sign, 1, (0.05, 0.3), (7, 18)),
        (objects.draw_traffic_light, 1, (0.05, 0.2), (7, 18)),
    )
    rng = canvas.rng
    for draw, max_count, offset_range, depth_range in kinds:
        for z in rng.uniform(*depth_range, rng.integers(0, max_count + 1)):
            yield z, partial(draw, canvas, kerb + pavement * rng.uniform(*offset_range), z)


def _apply_lighting(canvas: Canvas) -> Image:
    """Apply texture noise, uneven illumination, a colour cast and lens blur."""
    rng, (width, height) = canvas.rng, get_size(canvas.image)
    grain = np.zeros(256, np.float32)
    grain[[CITYSCAPES.get_class_id(name) for name in _GRAIN]] = list(_GRAIN.values())
    shade: Array = 1 + cv2.LUT(canvas.labels, grain) * _generate_noise(
        canvas, (width // 3, height // 3)
    )
    shade *= 1 + 0.04 * _generate_noise(canvas, (6, 4))
    daylight = (rng.uniform(0.8, 1.08) * rng.normal(1, 0.02, 3)).astype(np.float32)
    shaded = cv2.GaussianBlur(canvas.image * shade[..., None] * daylight, (0, 0), 0.5)
    return np.asarray(np.clip(shaded + 0.5, 0, 255), np.uint8)


def _generate_noise(canvas: Canvas, cells: Size) -> Array:
    values = canvas.rng.standard_normal(cells[::-1], np.float32)
    return cv2.resize(values, get_size(canvas.image), interpolation=cv2.INTER_CUBIC)
