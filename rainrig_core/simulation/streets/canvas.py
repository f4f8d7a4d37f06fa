"""Rasterizes polygons into an image and its label map through a pinhole camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.interfaces.label_sets import CITYSCAPES
from rainrig_core.media import Array, Size

Point = tuple[float, float, float]
"""Metres to the right of the camera, above the ground, and ahead."""
Colour = Sequence[float] | Array

_EYE_HEIGHT_M = 1.5
_NEAR_PLANE_M = 1.0
_FRACTION_BITS = 4


def sample_intrinsics(size: Size, rng: np.random.Generator) -> Intrinsics:
    """Sample a level camera, whose principal point is the street's vanishing point."""
    width, height = size
    horizon, vanishing_x = height * rng.uniform(0.44, 0.56), width * rng.uniform(0.38, 0.62)
    focal = width * rng.uniform(0.65, 0.9)
    return Intrinsics(focal, focal, vanishing_x, horizon)


class Canvas:
    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        width, height = size
        self.rng = rng
        self.image = np.zeros((height, width, 3), np.uint8)
        self.labels = np.full((height, width), CITYSCAPES.get_class_id("sky"), np.uint8)
        self.intrinsics = sample_intrinsics(size, rng)
        self._focal, _, self._vanishing_x, self.horizon = self.intrinsics
        self._polygons: list[tuple[Array, Sequence[Point]]] = []

    def choose_colour(self, *choices: Colour, spread: float = 10) -> Array:
        """Return a random one of `choices`, with random brightness and hue offsets."""
        base = np.array(choices[self.rng.integers(len(choices))], float)
        return np.asarray(base + self.rng.normal(0, spread) + self.rng.normal(0, spread / 3, 3))

    def draw_polygon(self, class_name: str, colour: Colour, corners: Sequence[Point]) -> None:
        # No anti-aliasing: a pixel has one surface's colour, and that surface's label.
        outline = np.array([self._project_point(corner) for corner in corners], np.int32)
        fills = (
            (self.image, tuple(map(float, colour))),
            (self.labels, (CITYSCAPES.get_class_id(class_name),)),
        )
        for target, value in fills:
            cv2.fillConvexPoly(target, outline, value, cv2.LINE_8, _FRACTION_BITS)
        self._polygons.append((outline, corners))

    def compute_depth(self) -> Array:
        """Return the depth of each pixel in metres, which is infinite in the sky."""
        indices = np.zeros(self.labels.shape, np.int32)
        # On a plane, inverse depth is linear in the column and row. Each entry has those two
        # slopes, and the polygon's depth range, which is a single value for a billboard.
        planes: list[tuple[float, ...]] = [(0.0, 0.0, np.inf, np.inf)]
        for outline, corners in self._polygons:
            cv2.fillConvexPoly(indices, outline, (len(planes),), cv2.LINE_8, _FRACTION_BITS)
            x, y, z = zip(*corners, strict=True)
            depth_range = (max(min(z), _NEAR_PLANE_M), max(*z, _NEAR_PLANE_M))
            slopes = (1 / (x[0] or 1), 0) if any(y) else (0, 1 / _EYE_HEIGHT_M)
            planes.append((*slopes, *depth_range))
        per_column, per_row, near, far = np.array(planes, np.float32).T[:, indices]
        rows, columns = np.indices(indices.shape, np.float32, sparse=True)
        inverse = per_column * (columns - self._vanishing_x) + per_row * (rows - self.horizon)
        return np.asarray(np.clip(self._focal / np.maximum(inverse, 1e-6), near, far), np.float32)

    def draw_ground_rectangle(
        self, class_name: str, colour: Colour, x: Sequence[float], z: Sequence[float] = (0, 900)
    ) -> None:
        """Draw a rectangle in the ground plane."""
        corners = [(x[0], 0.0, z[0]), (x[1], 0.0, z[0]), (x[1], 0.0, z[1]), (x[0], 0.0, z[1])]
        self.draw_polygon(class_name, colour, corners)

    def draw_side_rectangle(
        self, class_name: str, colour: Colour, x: float, y: Sequence[float], z: Sequence[float]
    ) -> None:
        """Draw a vertical rectangle parallel to the street."""
        corners = [(x, y[0], z[0]), (x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1])]
        self.draw_polygon(class_name, colour, corners)

    def _project_point(self, point: Point) -> tuple[int, int]:
        x, y, z = point
        scale = self._focal / max(z, _NEAR_PLANE_M)
        column, row = self._vanishing_x + x * scale, self.horizon + (_EYE_HEIGHT_M - y) * scale
        return round(column * 2**_FRACTION_BITS), round(row * 2**_FRACTION_BITS)


@dataclass(frozen=True)
class Billboard:
    """A planar shape at (x, z) that faces the camera."""

    canvas: Canvas
    class_name: str
    x: float
    z: float

    def draw_polygon(self, colour: Colour, corners: Sequence[tuple[float, float]]) -> None:
        points = [(self.x + right, up, self.z) for right, up in corners]
        self.canvas.draw_polygon(self.class_name, colour, points)

    def draw_rectangle(
        self, colour: Colour, width: float, bottom: float, top: float, x_offset: float = 0
    ) -> None:
        left, right = x_offset - width / 2, x_offset + width / 2
        self.draw_polygon(colour, [(left, bottom), (right, bottom), (right, top), (left, top)])

    def draw_disc(
        self, colour: Colour, radius: float, up: float, x_offset: float = 0, sides: int = 12
    ) -> None:
        angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
        self.draw_polygon(
            colour,
            list(
                zip(x_offset + radius * np.sin(angles), up + radius * np.cos(angles), strict=True)
            ),
        )
