"""Deraining a video with a network for single images, by estimating the water over time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core import Image, parallel_map
from rainrig_plugins.derain.compact.guided_upsampling import (
    apply_correction,
    downscale_image,
    fit_slope,
)
from rainrig_plugins.derain.compact.water_estimate import (
    LOOKAHEAD_FRAME_COUNT,
    Correction,
    WaterEstimate,
)

_MAX_SHIFT_PX = 16
# A cut's mean absolute change exceeds the first value, or stands out from the recent changes.
_MIN_ABSOLUTE_CUT, _MIN_RELATIVE_CUT, _CUT_MARGIN = 35.0, 2.5, 3.0
_RECENT_CHANGE_COUNT = 8
_MIN_LIGHT_RAIN_SLOPE = 0.7
_UPSAMPLING_THREAD_COUNT = 2


class _Prediction(NamedTuple):
    shot_index: int
    frame: Image
    small: Image
    """`frame` at the network's working size."""
    derained: Image


def derain_frames(
    predict: Callable[[Image], Image],
    frames: Iterable[Image],
    get_long_side: Callable[[Image], int | None],
) -> Iterator[Image]:
    """Yield each frame derained. `predict` runs on this thread, once for each frame.

    `get_long_side` returns the size to which a frame is downscaled for `predict`, or None.
    """
    shots = groupby(_predict_frames(predict, frames, get_long_side), lambda item: item.shot_index)
    corrections = (pair for _, shot in shots for pair in _estimate_corrections(shot))
    return parallel_map(lambda pair: _correct_frame(*pair), corrections, _UPSAMPLING_THREAD_COUNT)


def _predict_frames(
    predict: Callable[[Image], Image],
    frames: Iterable[Image],
    get_long_side: Callable[[Image], int | None],
) -> Iterator[_Prediction]:
    changes, previous, shot_index = deque[float](maxlen=_RECENT_CHANGE_COUNT), None, 0
    for frame_index, frame in enumerate(frames):
        frame = frame.copy()  # it is used after the caller has produced later frames
        small = downscale_image(frame, side) if (side := get_long_side(frame)) else frame
        if previous is not None and previous.shape == small.shape:
            change = cv2.norm(small, previous, cv2.NORM_L1) / small.size
            limit = _MIN_RELATIVE_CUT * max(changes, default=np.inf) + _CUT_MARGIN
            shot_index += change > min(limit, _MIN_ABSOLUTE_CUT)
            changes.append(min(change, limit))
        else:
            shot_index += 1
        previous = small
        yield _Prediction(shot_index, frame, small, _predict_augmented(predict, small, frame_index))


def _predict_augmented(predict: Callable[[Image], Image], image: Image, index: int) -> Image:
    """Shift and mirror each frame differently, so that the network's errors average out."""
    left, top = 5 * index % _MAX_SHIFT_PX, (11 * index + index // 16 * 2) % _MAX_SHIFT_PX
    step = -1 if index % 2 else 1
    borders = top, _MAX_SHIFT_PX - top, left, _MAX_SHIFT_PX - left  # one size, to compile once
    padded = cv2.copyMakeBorder(image[:, ::step], *borders, cv2.BORDER_REFLECT_101)
    derained = predict(np.asarray(padded, np.uint8))
    return derained[top : top + image.shape[0], left : left + image.shape[1]][:, ::step].copy()


def _estimate_corrections(shot: Iterator[_Prediction]) -> Iterator[tuple[_Prediction, Correction]]:
    estimate, pending = None, deque[_Prediction]()
    for prediction in shot:
        estimate = estimate or WaterEstimate(prediction.small.shape)
        estimate.add_frame(*_get_observation(prediction))
        pending.append(prediction)
        if len(pending) > LOOKAHEAD_FRAME_COUNT:
            yield pending[0], estimate.estimate_correction(*_get_observation(pending.popleft()))
    while estimate and pending:
        estimate.skip_frame()
        yield pending[0], estimate.estimate_correction(*_get_observation(pending.popleft()))


def _get_observation(prediction: _Prediction) -> tuple[np.ndarray, np.ndarray]:
    image = prediction.small.astype(np.float32)
    return image, prediction.derained - image


def _correct_frame(prediction: _Prediction, correction: Correction) -> Image:
    if prediction.small is prediction.frame:
        return np.asarray(cv2.add(prediction.frame, correction.values, dtype=cv2.CV_8U), np.uint8)
    slope = fit_slope(correction.mean_input, correction.mean_values)
    # In light rain, a weak slope mostly scales dry texture, which then flickers.
    threshold = _MIN_LIGHT_RAIN_SLOPE * (1 - correction.heaviness)
    slope = (slope - slope.clip(-threshold, threshold)) / (1 - threshold)
    guide = prediction.small.astype(np.float32)
    return apply_correction(prediction.frame, guide, correction.values, slope)
