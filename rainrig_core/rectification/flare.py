"""Veiling flare: the light that the lens scatters from each part of the screen onto the others.

It is modelled as a weighted sum of Gaussian blurs of the photo's own light. The estimate therefore
needs no source image, and holds through wet glass.
"""

import numpy as np
from scipy.special import ndtr

from rainrig_core.media import Array, Size, get_size
from rainrig_core.rectification.screen_layout import Rect

_SIGMAS = np.array([1 / 64, 1 / 24, 1 / 9, 1 / 3, 2])  # as fractions of the screen's longer side
_GRID_SIZE = 192  # cells along the longer side


def get_flare_grid(screen: Size) -> Size:
    """Return the size of a grid over `screen` that resolves the narrowest blur."""
    width, height = (max(1, round(_GRID_SIZE * side / max(screen))) for side in screen)
    return width, height


def create_flare_basis(screen: Size, grid: Size) -> Array:
    """Return, for each blur, the matrix that scatters light among the flattened cells of `grid`."""
    columns, rows = _create_blur_matrices(screen, grid, Rect.from_margin(screen), grid)
    return np.array([np.kron(*matrices) for matrices in zip(rows, columns, strict=True)])


class FlareEstimator:
    """Maps the light on `grid`, which covers the screen, to its flare on `size` cells of `rect`."""

    def __init__(self, weights: Array, screen: Size, grid: Size, rect: Rect, size: Size) -> None:
        self._columns, rows = _create_blur_matrices(screen, grid, rect, size)
        self._rows = rows * weights[:, None, None].astype(np.float32)

    def estimate_flare(self, light: Array) -> Array:
        channels = np.ascontiguousarray(light.transpose(2, 0, 1))[:, None]
        flare = (self._rows @ channels @ self._columns.mT).sum(1)
        return np.ascontiguousarray(flare.transpose(1, 2, 0))


def subtract_flare(light: Array, weights: Array, screen: Size) -> Array:
    """Return `light`, on a grid that covers `screen`, without its flare."""
    grid = get_size(light)
    estimator = FlareEstimator(weights, screen, grid, Rect.from_margin(screen), grid)
    return np.asarray(light - estimator.estimate_flare(light))


def _create_blur_matrices(screen: Size, grid: Size, rect: Rect, size: Size) -> list[Array]:
    """Return the blurs along x and along y, each of shape (blurs, cells of `size`, of `grid`).

    A uniform screen gives 1 at its centre, so a weight is a fraction of the light there.
    """
    sigmas, matrices = _SIGMAS[:, None, None] * max(screen), []
    for axis, side in enumerate(screen):
        edges = np.linspace(0, side, grid[axis] + 1)
        centres = rect[axis] + (np.arange(size[axis]) + 0.5) * rect.size[axis] / size[axis]
        responses = np.diff(ndtr((edges - centres[:, None]) / sigmas))
        matrices.append((responses / (2 * ndtr(side / 2 / sigmas) - 1)).astype(np.float32))
    return matrices
