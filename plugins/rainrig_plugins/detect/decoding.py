"""Decoding a detection graph's outputs. Each `ValueError` completes the phrase "it returned"."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from rainrig_core import Settings

_MAX_CANDIDATE_COUNT = 30_000
_MAX_BOX_COUNT = 300


class OutputNames(Settings):
    """The names of three outputs that hold the final boxes, their scores and their class ids."""

    boxes: str
    scores: str
    class_ids: str


OutputFormat = Literal["yolov5", "yolov8", "rows"] | OutputNames
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]

type Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Boxes, scores and class ids."""


def decode_outputs(
    outputs: Sequence[np.ndarray], output_format: OutputFormat, class_count: int, min_score: float
) -> Candidates:
    """Return the boxes whose score is above `min_score`, in the graph's own box format."""
    if output_format == "yolov8":
        rows = _get_rows(outputs[0], 4 + class_count, output_format, is_transposed=True)
        return _list_candidates(rows[:, :4], _check_scores(rows[:, 4:]), min_score)
    if output_format == "yolov5":
        rows = _get_rows(outputs[0], 5 + class_count, output_format)
        scores = _check_scores(rows[:, 4:])
        return _list_candidates(rows[:, :4], scores[:, :1] * scores[:, 1:], min_score)
    if output_format == "rows":
        rows = _get_rows(outputs[0], 6, output_format)
        boxes, scores, class_ids = rows[:, :4], rows[:, 4], rows[:, 5]
    else:
        boxes, scores, class_ids = outputs[0], outputs[1].ravel(), outputs[2].ravel()
        if boxes.shape[-1:] != (4,) or not boxes.size / 4 == scores.size == class_ids.size:
            shapes = [output.shape for output in outputs]
            raise ValueError(f"boxes, scores and class ids of the shapes {shapes}. Check `output`.")
    scores = _check_scores(scores)
    is_kept = scores > min_score
    if (class_ids[is_kept] % 1).any():
        raise ValueError("class ids that are not integers. Check `output`.")
    return boxes.reshape(-1, 4)[is_kept], scores[is_kept], class_ids[is_kept].astype(int)


def convert_to_corners(boxes: np.ndarray, box_format: BoxFormat) -> np.ndarray:
    """Return `boxes` as left, top, right and bottom."""
    first, second = boxes[:, :2].astype(float), boxes[:, 2:].astype(float)
    starts, ends = {
        "xyxy": (first, second),
        "yxyx": (first[:, ::-1], second[:, ::-1]),
        "xywh": (first, first + second),
        "cxcywh": (first - second / 2, first + second / 2),
    }[box_format]
    # A network may regress an occasional box inside out, but a wrong format inverts many.
    if (ends < starts).any(axis=1).sum() > len(boxes) / 4:
        raise ValueError(f"boxes of negative size when read as {box_format}. Check `box_format`.")
    return np.hstack([starts, np.maximum(starts, ends)])


def suppress_overlaps(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, max_iou: float
) -> np.ndarray:
    """Return the indices that non-maximum suppression within each class keeps, best first."""
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept_indices = [
        indices[position]
        for indices in (np.flatnonzero(class_ids == class_id) for class_id in np.unique(class_ids))
        for position in cv2.dnn.NMSBoxes(
            rectangles[indices].tolist(), scores[indices].tolist(), 0, max_iou
        )
    ]
    return np.array(sorted(kept_indices, key=lambda index: -scores[index])[:_MAX_BOX_COUNT], int)


def _get_rows(
    output: np.ndarray, column_count: int, output_format: str, *, is_transposed: bool = False
) -> np.ndarray:
    """Return one row for each box of `output`, which may have a batch axis."""
    rows = output[0] if output.ndim == 3 else output
    rows = rows.T if is_transposed else rows
    if rows.shape[1:] != (column_count,):
        axes = f"{column_count}, boxes" if is_transposed else f"boxes, {column_count}"
        raise ValueError(
            f"the shape {output.shape}, but `output: {output_format}` with these `classes` has the "
            f"shape (1, {axes})."
        )
    return rows


def _check_scores(scores: np.ndarray) -> np.ndarray:
    """Return `scores`, without the rounding errors that a sigmoid may leave beyond 0 and 1."""
    if (invalid_scores := scores[~(abs(scores - 0.5) < 0.501)]).size:
        raise ValueError(f"the score {invalid_scores[0]:g}, outside 0 to 1. Check `output`.")
    return np.asarray(scores.clip(0, 1))


def _list_candidates(boxes: np.ndarray, class_scores: np.ndarray, min_score: float) -> Candidates:
    """A box is a candidate for each class above `min_score`, as in YOLO's own validation."""
    box_indices, class_ids = np.nonzero(class_scores > min_score)
    scores = class_scores[box_indices, class_ids]
    best = np.argsort(-scores, kind="stable")[:_MAX_CANDIDATE_COUNT]
    return boxes[box_indices[best]], scores[best], class_ids[best]
