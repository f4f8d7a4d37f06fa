"""PSNR and SSIM. By default they are computed on full-range Y, as in the paper."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import cv2
import numpy as np

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.media import Array, Image, convert_to_rgb

MAX_PSNR_DB = 100.0
"""The PSNR of an identical pair, in place of infinity. Means exclude such pairs."""

CONVENTIONS = {"y": "full-range Y", "y16": "Y from 16 to 235", "rgb": "RGB"}

_STUDIO_Y = np.array([[65.481, 128.553, 24.966, 16 * 255]]) / 255  # ITU-R BT.601
_WINDOW_SIZE = 7
_STRIP_PIXELS = 65_536  # SSIM's intermediates for this many pixels stay in the CPU's cache


def describe_convention(convention: str) -> str:
    if convention not in CONVENTIONS:
        raise InputError(
            f"There is no convention '{convention}'. {suggest_name(convention, CONVENTIONS)}"
        )
    return CONVENTIONS[convention]


def psnr(image: Image, reference: Image, convention: str = "y") -> float:
    """Compute the peak signal-to-noise ratio.

    Args:
        image: The image to score, as an array, a PIL image or a torch tensor.
        reference: The ground truth, with the same size.
        convention: `y` for full-range luma, `y16` for luma from 16 to 235, or `rgb`.

    Returns:
        The PSNR in dB, capped at 100, which is the value for identical images.

    Raises:
        ValueError: The images differ in size.
        InputError: `convention` is unknown, or an image has an ambiguous layout or value range.
    """
    x, y = _extract_plane_pairs(image, reference, convention)
    mean_squared_error = (
        sum(cv2.norm(a, b, cv2.NORM_L2SQR) for a, b in zip(x, y, strict=True)) / len(x) / x[0].size
    )
    return (
        min(10 * math.log10(255**2 / mean_squared_error), MAX_PSNR_DB)
        if mean_squared_error
        else MAX_PSNR_DB
    )


def ssim(image: Image, reference: Image, convention: str = "y") -> float:
    """Compute the structural similarity with a uniform 7x7 window.

    A smaller image uses the largest odd window that fits.

    Args:
        image: The image to score, as an array, a PIL image or a torch tensor.
        reference: The ground truth, with the same size.
        convention: `y` for full-range luma, `y16` for luma from 16 to 235, or `rgb`.

    Returns:
        The mean SSIM, which is 1 for identical images.

    Raises:
        ValueError: The images differ in size.
        InputError: `convention` is unknown, or an image has an ambiguous layout or value range.
    """
    return fmean(
        map(_compute_plane_ssim, *_extract_plane_pairs(image, reference, convention), strict=True)
    )


def _compute_plane_ssim(x: Array, y: Array) -> float:
    height, width = x.shape
    window = min(_WINDOW_SIZE, height, width)
    window -= 1 - window % 2
    row_count, step = height - window + 1, max(32, _STRIP_PIXELS // width)
    strips = (slice(top, top + step + window - 1) for top in range(0, row_count, step))
    total = math.fsum(_sum_ssim_map(x[strip], y[strip], window) for strip in strips)
    return float(total / (row_count * (width - window + 1)))


def find_identical_pairs(columns: Sequence[Mapping[str, Mapping[str, float]]]) -> list[set[str]]:
    """Return the names of the images to exclude from each column's mean PSNR.

    Each column has the scores of the same images, by name. The PSNR of an identical pair is
    infinite, so its image is excluded. It is excluded in every column, so that the columns stay
    comparable, unless that would exclude all images.
    """
    image_count = len(columns[0])
    identical_by_column = [
        {name for name, scores in column.items() if scores["psnr_db"] >= MAX_PSNR_DB}
        for column in columns
    ]
    shared = set[str]().union(*(names for names in identical_by_column if len(names) < image_count))
    if len(shared) == image_count:
        shared.clear()
    return [identical | shared for identical in identical_by_column]


def apply_colour_correction(image: Image, reference: Image) -> Image:
    """Apply to `image` the least-squares affine colour transform to `reference`."""
    step = max(1, math.isqrt(image.size // 150_000))
    actual, expected = (
        array[::step, ::step].reshape(-1, 3).astype(np.float64) for array in (image, reference)
    )
    design_matrix = np.column_stack([actual, np.ones(len(actual))])
    matrix = np.linalg.lstsq(design_matrix.T @ design_matrix, design_matrix.T @ expected)[0]
    return np.asarray(cv2.transform(image, matrix.T), np.uint8)


def _extract_plane_pairs(
    image: Image, reference: Image, convention: str
) -> tuple[Sequence[Array], Sequence[Array]]:
    image, reference = convert_to_rgb(image), convert_to_rgb(reference, "reference")
    if image.shape != reference.shape:
        raise ValueError(f"Expected images of one size, not {image.shape} and {reference.shape}.")
    describe_convention(convention)

    def extract_planes(rgb: Image) -> Sequence[Array]:
        if convention == "y16":  # not rounded, as in scikit-image and BasicSR
            return [cv2.transform(rgb.astype(np.float32), _STUDIO_Y)]
        if convention == "rgb":
            return cv2.split(rgb)
        return [cv2.extractChannel(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), 0)]

    return extract_planes(image), extract_planes(reference)


def _sum_ssim_map(x: Array, y: Array, window: int) -> float:
    count, radius = window * window, window // 2

    def compute_local_mean(values: Array) -> Array:
        means = cv2.blur(values, (window, window))
        return means[radius : means.shape[0] - radius, radius : means.shape[1] - radius]

    # Using the sum and difference needs four means, not five. Centring preserves precision.
    difference = x.astype(np.float32) - y
    total = x.astype(np.float32) + y - 255
    mean_total, mean_difference = compute_local_mean(total), compute_local_mean(difference)
    difference_squared = mean_difference * mean_difference
    variance_difference = compute_local_mean(difference * difference) - difference_squared
    variance_total = compute_local_mean(total * total) - mean_total * mean_total

    luminance = (mean_total + 255) ** 2 + 2 * (0.01 * 255) ** 2
    contrast = variance_total + 2 * (0.03 * 255) ** 2 * max(count - 1, 1) / count
    similarity = (luminance - difference_squared) * (contrast - variance_difference)
    similarity /= (luminance + difference_squared) * (contrast + variance_difference)
    return float(cv2.sumElems(similarity)[0])
