"""Sampling one augmented training crop from a dataset."""

from collections.abc import Sequence

import cv2
import numpy as np

from rainrig_core import Image, RainOnCrop
from rainrig_plugins.training.distractors import add_distractors
from rainrig_plugins.training.jitter import apply_jitter, compress_jpeg, sample_scale
from rainrig_plugins.training.options import TrainOptions

Pair = tuple[Image, Image]


def sample_crop(
    pairs: Sequence[Pair],
    index: int,
    options: TrainOptions,
    rain: RainOnCrop | None,
    rng: np.random.Generator,
    rain_key: object,
    input_size: int | None = None,
) -> Pair:
    """Return a random (input, target) crop of `pairs[index]`, which is not modified.

    The result depends on the arguments alone, so every worker process gives the same one.
    With `input_size`, the whole image is resized to a square of that side instead of cropped.
    """
    pair = pairs[index]
    if input_size:
        crops, crop_fraction = [_resize(array, (input_size, input_size)) for array in pair], 1.0
    else:
        crops = _crop_randomly(pair, options.crop, sample_scale(options.jitter, rng), rng)
        crop_fraction = max(crops[0].shape) / max(pair[0].shape)
    if options.cutmix and rng.random() < options.cutmix:
        other = _crop_randomly(pairs[int(rng.integers(len(pairs)))], options.crop, 1, rng)
        crops = _paste_polygon(other, crops, rng)
    if rain and np.array_equal(crops[0], crops[1]):
        crops = crops[:1]  # the input is its own target, so it is augmented only once
    if rng.random() < 0.5:
        crops = [np.asarray(cv2.flip(crop, 1)) for crop in crops]
    if options.jitter:
        crops = apply_jitter(crops, options.jitter, rng)
    if options.decoys and rng.random() < options.decoys:
        crops = add_distractors(crops, rng)
    if rain and rng.random() >= options.dry:
        crops = list(rain.render_pair(crops[0], crops[-1], rain_key, crop_fraction))
    if options.jpeg and rng.random() < options.jpeg:
        crops = compress_jpeg(crops, rng)
    return crops[0], crops[-1]


def _paste_polygon(
    sources: list[Image], targets: list[Image], rng: np.random.Generator
) -> list[Image]:
    """Return `targets` with one random convex polygon replaced by that part of `sources`."""
    height, width = targets[0].shape[:2]
    corners = (rng.uniform(-0.3, 1.3, (4, 2)) * (width, height)).astype(np.int32)
    mask = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), cv2.convexHull(corners), (1,))
    return [
        np.asarray(cv2.copyTo(_resize(source, (width, height)), mask, target.copy()))
        for source, target in zip(sources, targets, strict=True)
    ]


def _crop_randomly(
    pair: Pair, crop_size: int, scale: float, rng: np.random.Generator
) -> list[Image]:
    """Crop a window of `scale` times `crop_size` from both arrays, and resize it to `crop_size`."""
    shape = np.array(pair[0].shape[:2])
    output_shape = np.minimum(shape, crop_size)
    scale = min(scale, *(shape / output_shape))
    window_shape = np.maximum(np.rint(output_shape * scale).astype(int), 1)
    # Sampling past the edges and clamping includes the borders as often as the centre.
    max_offset = shape - window_shape
    top, left = np.clip(rng.integers(-crop_size // 4, max_offset + crop_size // 4), 0, max_offset)
    window = np.s_[top : top + window_shape[0], left : left + window_shape[1]]
    return [_resize(array[window], (int(output_shape[1]), int(output_shape[0]))) for array in pair]


def _resize(array: Image, size: tuple[int, int]) -> Image:
    """Resize an image, or a label map by nearest neighbour, to (width, height)."""
    image_interpolation = cv2.INTER_AREA if array.shape[1] > 2.5 * size[0] else cv2.INTER_LINEAR
    interpolation = image_interpolation if array.ndim == 3 else cv2.INTER_NEAREST_EXACT
    return np.asarray(cv2.resize(array, size, interpolation=interpolation))
