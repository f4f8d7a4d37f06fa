"""The real structured-light capture in the shared data."""

import cv2
import numpy as np

from rainrig_core.rectification.geometry import fit_screen_map
from tests.support import SHARED_DATA

BLOCK_SIZE = 6


def measure_holdout_errors_px():
    """Return the median error, in display pixels, of the dense map and of a homography.

    Both are fitted on a random half of the decoded points and scored on the other half.
    """
    photos = [
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(int)
        for path in sorted(SHARED_DATA.glob("graycode/*.jpg"))
    ]
    valid = photos[52] - photos[53] > 40
    coordinates = []
    for first_index in (12, 32):
        bit, cell = np.zeros_like(valid), np.zeros(valid.shape, int)
        for index in range(first_index, first_index + 20, 2):
            difference = photos[index] - photos[index + 1]
            valid &= np.abs(difference) >= 5
            bit ^= difference > 0
            cell = 2 * cell + bit
        coordinates.append(2 * cell + 0.5)
    on_screen, on_sensor = _compute_block_means(np.dstack(coordinates), valid)
    screen_map = fit_screen_map(on_screen[::2], on_sensor[::2], (1920, 1080))
    return [
        float(
            np.median(
                screen_map.compute_error_px(
                    on_screen[1::2], on_sensor[1::2], homography_only=homography_only
                )
            )
        )
        for homography_only in (False, True)
    ]


def _compute_block_means(decoded, valid):
    """Average over blocks of camera pixels, for finer positions than a code's 2-pixel cell."""

    def split_into_blocks(array):
        height, width = (side // BLOCK_SIZE * BLOCK_SIZE for side in valid.shape)
        reshaped = array[:height, :width].reshape(
            height // BLOCK_SIZE, BLOCK_SIZE, width // BLOCK_SIZE, BLOCK_SIZE, -1
        )
        return reshaped.swapaxes(1, 2).reshape(-1, BLOCK_SIZE * BLOCK_SIZE, reshaped.shape[-1])

    weights = split_into_blocks(valid)
    usable_indexes = np.random.default_rng(0).permutation(
        np.flatnonzero(weights.mean((1, 2)) > 0.5)
    )
    positions = np.dstack(np.meshgrid(*map(np.arange, valid.shape[::-1])))
    return [
        (split_into_blocks(values) * weights)[usable_indexes].sum(1)
        / weights[usable_indexes].sum(1)
        for values in (decoded, positions)
    ]
