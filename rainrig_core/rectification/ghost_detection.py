"""Detects the previous screen in the image itself, for ghosts that the tags don't reveal.

Water can hide the tags. A display's response and a camera's temporal denoising also depend on the
pixel values, so the tags can settle before the image does.
"""

import cv2
import numpy as np

from rainrig_core.media import Array, Image, get_size, resize_image

_MAX_SIDE = 512
_TILE_PX = 16
_CORRELATED_PIXEL_COUNT = 16  # adjacent pixels have correlated errors; this many count as one
_MIN_NOISE = 0.0003  # in linear light; about one level at a screen value of 16


def estimate_min_ghost(observed: Image, current: Image, previous: Image, luminance: Array) -> float:
    """Return a lower bound on the fraction of the `previous` screen's light in `observed`.

    The images show one region, at any sizes, and `luminance` is the light of each screen value.
    Each tile is fitted alone, because water attenuates both screens by a local factor.
    """
    width, height = min(get_size(observed), get_size(previous))
    shrink = -(-max(width, height) // _MAX_SIDE)
    size = (width // shrink, height // shrink)
    if min(size) < _TILE_PX:
        return 0.0
    layers = [
        cv2.LUT(resize_image(cv2.extractChannel(image, 1), size), luminance)
        for image in (observed, previous, current)
    ]
    # A blurred `current` resembles a similar `previous`, so its Laplacian is projected out too.
    layers = list(map(_split_detail_into_tiles, [*layers, cv2.Laplacian(layers[-1], -1)]))
    while len(layers) > 2:
        basis = layers.pop()
        norm = _sum_products(basis, basis) + 1e-12
        layers = [tiles - basis * (_sum_products(tiles, basis) / norm) for tiles in layers]
    residual, ghost = layers
    weights = 1 / (residual.var(axis=1, keepdims=True) + _MIN_NOISE**2)
    information = float(np.sum(weights * _sum_products(ghost, ghost))) + 1e-9
    fraction = float(np.sum(weights * _sum_products(residual, ghost))) / information
    return fraction - 3 * float(np.sqrt(_CORRELATED_PIXEL_COUNT / information))


def _sum_products(first: Array, second: Array) -> Array:
    return np.asarray(np.vecdot(first, second)[:, None])


def _split_detail_into_tiles(luminance: Array) -> Array:
    """Return a row of band-pass filtered pixels for each tile."""
    detail = cv2.GaussianBlur(luminance, (0, 0), 1) - cv2.GaussianBlur(luminance, (0, 0), 3)
    rows, columns = (side // _TILE_PX for side in detail.shape)
    tiles = detail[: rows * _TILE_PX, : columns * _TILE_PX].reshape(rows, _TILE_PX, columns, -1)
    return tiles.swapaxes(1, 2).reshape(rows * columns, -1)
