"""Winograd's 3x3 convolution for inference on large images, with its bias and ReLU fused.

Unlike the version for training, it transforms the kernels once, works on bands of rows that stay
in the CPU's cache, and releases the GIL, so that each core can take an image of its own.
"""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from rainrig_plugins.training.winograd import (
    INPUT_TRANSFORM,
    OUTPUT_TRANSFORM,
    STRIDE,
    TILE_SIZE,
    combine_vectors,
    transform_kernels,
)

_MIN_BAND_TILE_COUNT = 128  # with fewer, the matrix products wait for the kernels to load


class WinogradConvolution:
    """Computes `conv2d(images, weight, bias, padding=1)`, and optionally its ReLU."""

    def __init__(self, weight: Tensor, bias: Tensor, has_relu: bool) -> None:
        self._kernels, self._bias = transform_kernels(weight), bias.numpy()
        self._min_value = np.float32(0 if has_relu else np.finfo(np.float32).min)

    def __call__(self, images: Tensor) -> Tensor:
        """`images` and the result are in the channels-last format."""
        inputs = images.permute(0, 2, 3, 1).contiguous().numpy()
        outputs = torch.empty(*inputs.shape[:3], len(self._bias))
        for image, output in zip(inputs, outputs.numpy(), strict=True):
            self._convolve_image(image, output)
        return outputs.permute(0, 3, 1, 2)

    def _convolve_image(self, image: np.ndarray, output: np.ndarray) -> None:
        row_count, column_count = (math.ceil(side / STRIDE) for side in image.shape[:2])
        band_count = max(1, min(row_count, row_count * column_count // _MIN_BAND_TILE_COUNT))
        for rows in np.array_split(np.arange(row_count), band_count):
            top, shape = rows[0] * STRIDE, (TILE_SIZE**2, len(rows), column_count, -1)
            tiles = torch.empty(TILE_SIZE**2, len(rows) * column_count, image.shape[2])
            _transform_band(image, top, INPUT_TRANSFORM.matrix, tiles.view(shape).numpy())
            products = (tiles @ self._kernels).view(shape).numpy()
            _restore_band(
                products, OUTPUT_TRANSFORM.matrix, self._bias, self._min_value, top, output
            )


@numba.njit(cache=True, fastmath=True, nogil=True)
def _transform_band(image: np.ndarray, top: int, matrix: np.ndarray, tiles: np.ndarray) -> None:
    """Write `matrix @ tile @ matrix.T` for the tiles of an HWC `image` from the row `top` down."""
    _, row_count, column_count, channel_count = tiles.shape
    height, width = image.shape[:2]
    length = (column_count * STRIDE + 2) * channel_count
    padded_lines, line = np.zeros((TILE_SIZE, length), np.float32), np.empty(length, np.float32)
    for row in range(row_count):
        for k in range(TILE_SIZE):
            y, destination = top + row * STRIDE + k - 1, padded_lines[k, channel_count:]
            if 0 <= y < height:
                source = image[y].ravel()
                for index in range(width * channel_count):
                    destination[index] = source[index]
            else:
                destination.fill(0)
        for i in range(TILE_SIZE):
            combine_vectors(line, matrix[i], padded_lines.ravel(), length, False)
            for column in range(column_count):
                window = line[column * STRIDE * channel_count :]
                for j in range(TILE_SIZE):
                    coefficients = tiles[i * TILE_SIZE + j, row, column]
                    combine_vectors(coefficients, matrix[j], window, channel_count, False)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _restore_band(
    tiles: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    min_value: np.float32,
    top: int,
    image: np.ndarray,
) -> None:
    """Write `max(matrix.T @ tile @ matrix + bias, min_value)` to HWC `image`, from `top` down."""
    _, row_count, column_count, channel_count = tiles.shape
    height, width = image.shape[:2]
    length, plane_size = column_count * channel_count, tiles[0].size
    transposed = matrix.T.copy()
    lines = np.empty((STRIDE, TILE_SIZE, length), np.float32)
    phase = np.empty((column_count, channel_count), np.float32)
    for row in range(row_count):
        for j in range(TILE_SIZE):
            window = tiles.ravel()[j * plane_size + row * length :]
            for i in range(STRIDE):
                combine_vectors(lines[i, j], transposed[i], window, TILE_SIZE * plane_size, False)
        for i in range(min(STRIDE, height - top - row * STRIDE)):
            pixels = image[top + row * STRIDE + i]
            for k in range(STRIDE):
                combine_vectors(phase.ravel(), transposed[k], lines[i].ravel(), length, False)
                for column, x in enumerate(range(k, width, STRIDE)):
                    pixel, values = pixels[x], phase[column]
                    for channel in range(channel_count):
                        pixel[channel] = max(values[channel] + bias[channel], min_value)
