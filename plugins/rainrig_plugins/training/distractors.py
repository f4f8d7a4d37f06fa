"""Scene content that resembles water, which a derainer must learn to preserve."""

from collections.abc import Sequence

import cv2
import numpy as np

from rainrig_core import Image

_HALO_EXTENT = 40  # radii; beyond it, a halo adds at most a few levels


def add_distractors(arrays: Sequence[Image], rng: np.random.Generator) -> list[Image]:
    """Add the same occluder, glare, blur, haze, noise or lamps to all `arrays`. Masks are kept."""
    shape, kind = arrays[0].shape[:2], rng.random()
    if (choice := rng.random()) < 0.45:
        overlay, alpha = (_sample_occluder if choice < 0.2 else _sample_glare)(shape, rng)
        return [
            np.asarray(cv2.blendLinear(overlay, array, alpha, 1 - alpha))
            if array.ndim == 3
            else array
            for array in arrays
        ]
    kernel = _sample_blur_kernel(rng) if rng.random() < 0.45 else None
    blur_weights = _sample_ramp(shape, rng) if rng.random() < 0.5 else None
    is_night, haze = kind < 0.45, rng.uniform(0, 0.22) * (kind > 0.75)
    tones = (np.arange(256) / 255) ** (rng.uniform(1, 2.6) if is_night else 1)
    tones *= rng.uniform(0.3, 1) if is_night else 1
    table = np.rint(255 * (haze + (1 - haze) * tones)).astype(np.uint8)
    glow = _render_lamps(shape, rng) if is_night else np.zeros((*shape, 3), np.float32)
    if rng.random() < 0.3:
        glow += cv2.merge([rng.standard_normal(shape, np.float32) * rng.uniform(0, 3)] * 3)

    def transform_image(image: Image) -> Image:
        result = image if kernel is None else cv2.filter2D(image, -1, kernel)
        if kernel is not None and blur_weights is not None:
            result = cv2.blendLinear(result, image, blur_weights, 1 - blur_weights)
        return np.asarray(cv2.add(cv2.LUT(result, table), glow, dtype=cv2.CV_8U))

    return [transform_image(array) if array.ndim == 3 else array for array in arrays]


def _sample_occluder(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Image, np.ndarray]:
    """Return a dark, defocused object at an edge, such as a camera's mount, and its alpha."""
    height, width = shape
    angle = rng.uniform(0, 2 * np.pi)
    y, x = (np.arange(side, dtype=np.float32) - side / 2 for side in (height, width))
    along = y[:, None] * float(np.sin(angle)) + x * float(np.cos(angle))
    across = y[:, None] * float(np.cos(angle)) - x * float(np.sin(angle))
    depth = along - along.max() * rng.uniform(0.45, 0.9) + across**2 * rng.uniform(-1, 0.6) / width
    alpha = np.asarray(0.5 + 0.5 * np.tanh(depth / rng.uniform(2, 14)), np.float32)
    occluder = np.full((height, width, 3), rng.uniform(0, 30) + rng.uniform(0, 10, 3), np.uint8)
    return occluder, alpha


def _sample_glare(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Image, np.ndarray]:
    """Return one bright, ragged veil, such as the sun's glare, steam or snow, and its alpha."""
    y, x = (
        (np.arange(side, dtype=np.float32) - rng.uniform(0, side)) / rng.uniform(20, 90)
        for side in shape
    )
    noise = rng.standard_normal((int(rng.integers(4, 24)),) * 2, np.float32)
    noise = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC) * rng.uniform(0.05, 0.4)
    thickness = np.exp(noise - (y[:, None] + rng.uniform(-0.8, 0.8) * x) ** 2 - x**2)
    alpha = np.asarray(1 - np.exp(-rng.uniform(0.5, 2.5) * thickness), np.float32)
    colour = rng.uniform(200, 255) * np.linspace(1, rng.uniform(0.75, 1), 3)[:: rng.choice([1, -1])]
    return np.full((*shape, 3), colour, np.uint8), alpha


def _sample_blur_kernel(rng: np.random.Generator) -> np.ndarray:
    """Return a defocus or a motion blur."""
    major_sigma = rng.uniform(0.8, 3.0)
    minor_sigma = major_sigma if rng.random() < 0.6 else 0.5
    angle = rng.uniform(0, np.pi)
    y, x = np.mgrid[-4:5, -4:5]
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = np.exp(-((u / major_sigma) ** 2 + (v / minor_sigma) ** 2) / 2).astype(np.float32)
    return np.asarray(kernel / kernel.sum())


def _sample_ramp(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return weights that rise from 0 to 1 across a random line, as defocus does with depth."""
    angle, width = rng.uniform(0, 2 * np.pi), rng.uniform(5, 100)
    y, x = (np.arange(side, dtype=np.float32) - rng.uniform(0, side) for side in shape)
    distance = y[:, None] * float(np.sin(angle) / width) + x * float(np.cos(angle) / width)
    return np.asarray(np.clip(distance, 0, 1))


def _render_lamps(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return lamps with clipped cores and smooth halos, some of them streaked by a wet road."""
    glow = np.zeros((*shape, 3), np.float32)
    for _ in range(rng.integers(1, 9)):
        radius, falloff = float(np.exp(rng.uniform(-0.2, 2.3))), rng.uniform(1, 2.5)
        y, x = (np.arange(side, dtype=np.float32) - rng.uniform(0, side) for side in shape)
        y, x = y / radius * (0.3 if rng.random() < 0.15 else 1), x / radius * rng.uniform(0.6, 1.2)
        rows, columns = (
            slice(*np.searchsorted(axis, np.array([-1, 1]) * _HALO_EXTENT / falloff**2))
            for axis in (y, x)
        )
        halo = (1 + y[rows, None] ** 2 + x[columns] ** 2) ** -falloff
        colour = 1 - rng.uniform(0, 1) * rng.permutation([0, rng.uniform(0, 0.8), 0.9])
        peak = colour * rng.uniform(200, 900)
        glow[rows, columns] += cv2.merge([halo * float(level) for level in peak])
    return glow
