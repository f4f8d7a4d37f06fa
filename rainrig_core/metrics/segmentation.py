"""Segmentation scores, from one confusion matrix summed over all frames, as Cityscapes does."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rainrig_core.errors import PictureError
from rainrig_core.media import Array, Image
from rainrig_core.metrics.aggregation import Aggregation, average_classes, divide_or_nan
from rainrig_core.metrics.bootstrap import Statistic


class JointHistogram(NamedTuple):
    """The distinct (true id, predicted id) pairs of two masks, with their pixel counts."""

    true_ids: Array
    predicted_ids: Array
    pixel_counts: Array

    def map_ids(self, true_table: Array, predicted_table: Array) -> JointHistogram:
        """Apply a look-up table to each side, which is cheaper than mapping the masks."""
        return JointHistogram(
            true_table[self.true_ids], predicted_table[self.predicted_ids], self.pixel_counts
        )

    def to_confusion(self, class_count: int) -> Array:
        """Return the matrix that `confusion` describes."""
        matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
        cells = tuple(
            np.minimum(ids, class_count, dtype=np.int64)
            for ids in (self.true_ids, self.predicted_ids)
        )
        np.add.at(matrix, cells, self.pixel_counts)
        return matrix[:class_count]


def count_id_pairs(truth: Image, prediction: Image) -> JointHistogram:
    """Count the id pairs of two masks of equal size.

    Runs of equal pixels are counted as a whole: on 2048x1024 street masks, that takes 0.4 times
    as long as `cv2.calcHist` and 0.25 times as long as `np.bincount` over all pixels.
    """
    if truth.shape != prediction.shape:
        raise ValueError(f"The masks differ in size: {truth.shape} and {prediction.shape}.")
    true_ids, predicted_ids = truth.ravel(), prediction.ravel()
    is_start = np.ones(truth.size, bool)
    np.not_equal(true_ids[1:], true_ids[:-1], out=is_start[1:])
    is_start[1:] |= predicted_ids[1:] != predicted_ids[:-1]
    starts = np.flatnonzero(is_start)
    rows, columns = true_ids[starts], predicted_ids[starts]
    width = int(columns.max(initial=0)) + 1
    counts = np.bincount(
        rows.astype(np.int64) * width + columns, np.diff(starts, append=truth.size)
    )
    codes = np.flatnonzero(counts != 0)
    return JointHistogram(
        (codes // width).astype(rows.dtype),
        (codes % width).astype(columns.dtype),
        counts[codes].astype(np.int64),
    )


def confusion(truth: Image, prediction: Image, classes: int) -> Array:
    """Compute the confusion matrix of two masks. Pixels whose ground truth is void are excluded.

    Args:
        truth: The true class ids. An id outside the classes is void.
        prediction: The predicted class ids, with the same shape.
        classes: The class count.

    Returns:
        The pixel counts, with one row per true class, one column per predicted class, and a last
        column for void predictions.

    Raises:
        ValueError: The masks differ in shape.
        PictureError: A mask contains non-integer values.
    """
    masks = _convert_ids(truth, classes, "truth"), _convert_ids(prediction, classes, "prediction")
    return count_id_pairs(*masks).to_confusion(classes)


def _convert_ids(mask: Any, class_count: int, name: str) -> Array:
    """Return `mask` as small integers. Ids outside the classes, such as -1, become void."""
    ids = np.asarray(mask)
    if ids.dtype == np.uint8:
        return ids
    if ids.dtype.kind not in "biuf" or (ids.dtype.kind == "f" and (ids != ids.round()).any()):
        raise PictureError(
            f"`{name}` must hold integer class ids, but has other {ids.dtype} values."
        )
    is_class = (ids >= 0) & (ids < class_count)
    return np.where(is_class, ids, np.int32(class_count)).astype(np.int32)


def sum_confusions(histograms: Iterable[JointHistogram], class_count: int) -> Array:
    return reduce(np.add, (histogram.to_confusion(class_count) for histogram in histograms))


def compute_class_ious(matrix: Array) -> list[float | None]:
    """Intersection over union per class; None for a class neither present nor predicted."""
    return [
        float(intersection / union) if union else None
        for intersection, union in zip(matrix.diagonal(), _count_unions(matrix), strict=True)
    ]


def _count_unions(matrix: Array) -> Array:
    unions: Array = matrix.sum(axis=1) + matrix.sum(axis=0)[:-1] - matrix.diagonal()
    return unions


def mean_iou(matrix: Array) -> float | None:
    """Compute the mean intersection over union.

    Args:
        matrix: A result of `confusion`, or the sum of several.

    Returns:
        The mean over the classes that are present or predicted, or None if there are none.
    """
    ious = [iou for iou in compute_class_ious(matrix) if iou is not None]
    return sum(ious) / len(ious) if ious else None


def create_iou_aggregation(classes: Collection[str]) -> Aggregation[JointHistogram]:
    """The scores are those of the weighted sum of the images' confusion matrices."""
    class_count = len(classes)

    def create_statistic(histograms: Sequence[JointHistogram]) -> Statistic:
        counts = np.empty((len(histograms), 2 * class_count + 1))
        for row, histogram in zip(counts, histograms, strict=True):
            matrix = histogram.to_confusion(class_count)
            np.concatenate([matrix.diagonal(), _count_unions(matrix), [matrix.sum()]], out=row)

        def compute_scores(weights: Array) -> Array:
            totals = weights @ counts
            intersections, unions = totals[:, :class_count], totals[:, class_count:-1]
            ious = divide_or_nan(intersections, unions)
            accuracies = divide_or_nan(intersections.sum(axis=1), totals[:, -1])
            return np.column_stack([average_classes(ious), accuracies, ious])

        return compute_scores

    return Aggregation(create_statistic, ("miou", "pixel_accuracy"), "iou", list(classes))
