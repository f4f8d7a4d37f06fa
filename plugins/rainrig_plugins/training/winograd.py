"""3x3 convolution by Winograd's F(4x4, 3x3) algorithm (Lavin and Gray), for training on a CPU.

It needs a quarter of the multiplications of torch's direct convolution, in both passes. Images
are split into tiles, which are transformed, multiplied by transformed kernels and transformed back.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

STRIDE = 4
TILE_SIZE = 6
_OVERLAP = TILE_SIZE - STRIDE
_CHUNK_BYTES_PER_THREAD = 2**20


class _Transform(NamedTuple):
    matrix: np.ndarray
    """Maps a line of 6 pixels to 6 coefficients."""
    padding: int


INPUT_TRANSFORM = _Transform(
    np.array(
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        np.float32,
    ),
    padding=1,
)
OUTPUT_TRANSFORM = _Transform(
    np.array(
        [
            [1, 0, 0, 0, 0, 0],
            [1, 1, 1, 1, 0, 0],
            [1, -1, 1, -1, 0, 0],
            [1, 2, 4, 8, 0, 0],
            [1, -2, 4, -8, 0, 0],
            [0, 0, 0, 1, 0, 0],
        ],
        np.float32,
    ),
    padding=0,
)
_KERNEL_MATRIX = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_KERNEL_TRANSFORM = np.kron(_KERNEL_MATRIX, _KERNEL_MATRIX).astype(np.float32)


def convolve_3x3(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `conv2d(images, weight, bias, padding=1)` for float32 tensors on the CPU."""
    _match_thread_counts()
    output: Tensor = _TiledProduct.apply(images, transform_kernels(weight))
    return output if bias is None else output.add_(bias.view(-1, 1, 1))


def transform_kernels(weight: Tensor) -> Tensor:
    """Return the coefficients of a 3x3 `weight`, of shape (36, input count, output count)."""
    output_count, input_count = weight.shape[:2]
    kernels = torch.from_numpy(_KERNEL_TRANSFORM) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    return kernels.view(-1, input_count, output_count)


def _match_thread_counts() -> None:
    thread_count = torch.get_num_threads()
    max_thread_count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    numba.set_num_threads(min(thread_count, max_thread_count))
    if torch.get_num_threads() != thread_count:  # starting numba resets the shared OpenMP runtime
        torch.set_num_threads(thread_count)


class _TiledProduct(torch.autograd.Function):
    """Works on a few images at a time, so that their coefficients stay in the CPU's cache."""

    @staticmethod
    def forward(context: Any, images: Tensor, kernels: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        shape = (len(images), kernels.shape[2], *images.shape[2:])
        output = torch.empty(shape, memory_format=torch.channels_last)
        context.chunks, context.input_shape = _list_chunks(images), images.shape
        all_tiles = []
        for chunk in context.chunks:
            all_tiles.append(_convert_to_tiles(images[chunk], INPUT_TRANSFORM))
            _convert_from_tiles(all_tiles[-1] @ kernels, OUTPUT_TRANSFORM, output[chunk])
        context.save_for_backward(kernels, *all_tiles)
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        kernels, *all_tiles = context.saved_tensors
        output_gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        image_gradient = torch.empty(context.input_shape, memory_format=torch.channels_last)
        kernel_gradient = torch.zeros_like(kernels)
        for chunk, tiles in zip(context.chunks, all_tiles, strict=True):
            gradient = _convert_to_tiles(output_gradient[chunk], OUTPUT_TRANSFORM)
            kernel_gradient.baddbmm_(tiles.mT, gradient)
            _convert_from_tiles(gradient @ kernels.mT, INPUT_TRANSFORM, image_gradient[chunk])
        return image_gradient, kernel_gradient


def _list_chunks(images: Tensor) -> list[slice]:
    chunk_size = torch.get_num_threads() * max(1, _CHUNK_BYTES_PER_THREAD // images[0].nbytes)
    return [slice(start, start + chunk_size) for start in range(0, len(images), chunk_size)]


def _convert_to_tiles(images: Tensor, transform: _Transform) -> Tensor:
    """Return the coefficients of `images`, of shape (36, tile count, channel count)."""
    tiles = torch.empty(_get_tiles_shape(images))
    _transform_tiles(_view_as_nhwc(images), *transform, tiles.numpy())
    return tiles.flatten(1, 3)


def _convert_from_tiles(tiles: Tensor, transform: _Transform, images: Tensor) -> None:
    """Apply the adjoint of `_convert_to_tiles`, and write the result to `images`."""
    _accumulate_tiles(
        tiles.view(_get_tiles_shape(images)).numpy(), *transform, _view_as_nhwc(images)
    )


def _get_tiles_shape(images: Tensor) -> tuple[int, ...]:
    image_count, channel_count, *size = images.shape
    return TILE_SIZE**2, image_count, *(math.ceil(side / STRIDE) for side in size), channel_count


def _view_as_nhwc(images: Tensor) -> np.ndarray:
    return images.detach().permute(0, 2, 3, 1).numpy()


@numba.njit(cache=True, fastmath=True, parallel=True)
def _transform_tiles(
    images: np.ndarray, matrix: np.ndarray, padding: int, tiles: np.ndarray
) -> None:
    """Write `matrix @ tile @ matrix.T` for each tile of NHWC `images`, one axis at a time."""
    _, image_count, row_count, column_count, channel_count = tiles.shape
    height, width = images.shape[1:3]
    length = column_count * channel_count
    outputs = tiles.reshape(TILE_SIZE, TILE_SIZE, image_count, row_count, length)
    for index in numba.prange(image_count):
        phases = np.zeros((TILE_SIZE, column_count, channel_count), np.float32)
        lines = np.zeros((TILE_SIZE, TILE_SIZE, length), np.float32)  # of one row of tiles
        for row in range(row_count):
            for line in range(_OVERLAP if row else 0, TILE_SIZE):
                y = row * STRIDE + line - padding
                if not 0 <= y < height:
                    lines[line].fill(0)
                    continue
                for k in range(STRIDE + 2 * padding):
                    for column in range(column_count):
                        x = column * STRIDE + k - padding
                        if 0 <= x < width:
                            for channel in range(channel_count):
                                phases[k, column, channel] = images[index, y, x, channel]
                for j in range(TILE_SIZE):
                    combine_vectors(lines[line, j], matrix[j], phases.ravel(), length, False)
            for j in range(TILE_SIZE):
                window = lines.ravel()[j * length :]
                for i in range(TILE_SIZE):
                    combine_vectors(
                        outputs[i, j, index, row], matrix[i], window, lines[0].size, False
                    )
            _shift_lines(lines)


@numba.njit(cache=True, fastmath=True, parallel=True)
def _accumulate_tiles(
    tiles: np.ndarray, matrix: np.ndarray, padding: int, images: np.ndarray
) -> None:
    """Write the sum of the overlapping tiles `matrix.T @ tile @ matrix` to NHWC `images`."""
    _, image_count, row_count, column_count, channel_count = tiles.shape
    height, width = images.shape[1:3]
    length, plane_size = column_count * channel_count, tiles[0].size
    transposed = matrix.T.copy()[: STRIDE + 2 * padding]
    for index in numba.prange(image_count):
        phase = np.empty((column_count, channel_count), np.float32)
        lines = np.zeros((TILE_SIZE, TILE_SIZE, length), np.float32)
        for row in range(row_count):
            for j in range(TILE_SIZE):
                window = tiles.ravel()[j * plane_size + (index * row_count + row) * length :]
                for k in range(len(transposed)):
                    combine_vectors(
                        lines[k, j], transposed[k], window, TILE_SIZE * plane_size, k < _OVERLAP
                    )
            for line in range(STRIDE if row + 1 < row_count else TILE_SIZE):
                y = row * STRIDE + line - padding
                if not 0 <= y < height:
                    continue
                images[index, y].fill(0)
                for k in range(len(transposed)):
                    combine_vectors(
                        phase.ravel(), transposed[k], lines[line].ravel(), length, False
                    )
                    for column in range(column_count):
                        x = column * STRIDE + k - padding
                        if 0 <= x < width:
                            for channel in range(channel_count):
                                images[index, y, x, channel] += phase[column, channel]
            _shift_lines(lines)


@numba.njit(cache=True, forceinline=True)
def _shift_lines(lines: np.ndarray) -> None:
    """Copy the lines that overlap the next row of tiles to the start of `lines`."""
    source, destination = lines[STRIDE:].ravel(), lines.ravel()
    for index in range(len(source)):
        destination[index] = source[index]


@numba.njit(cache=True, fastmath=True, forceinline=True)
def combine_vectors(
    output: np.ndarray, weights: np.ndarray, values: np.ndarray, stride: int, accumulate: bool
) -> None:
    """Write, or add, the weighted sum of the six vectors that are `stride` apart in `values`."""
    w0, w1, w2 = weights[0], weights[1], weights[2]
    w3, w4, w5 = weights[3], weights[4], weights[5]
    v1, v2, v3 = values[stride:], values[2 * stride :], values[3 * stride :]
    v4, v5 = values[4 * stride :], values[5 * stride :]
    for i in range(len(output)):
        total = w0 * values[i] + w1 * v1[i] + w2 * v2[i] + w3 * v3[i] + w4 * v4[i] + w5 * v5[i]
        output[i] = output[i] + total if accumulate else total
