"""COCO's average precision with a weight for each image, so that it can be resampled."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from rainrig_core.media import Array
from rainrig_core.metrics.aggregation import Aggregation, average_classes
from rainrig_core.metrics.bootstrap import Statistic
from rainrig_core.metrics.detection import ImageMatches

_RECALL_THRESHOLDS = np.linspace(0, 1, 101)


def create_map_aggregation(classes: Sequence[str]) -> Aggregation[ImageMatches]:
    """With weights of 1, the scores equal those of pycocotools."""
    return Aggregation(_create_statistic, ("map", "map50"), "ap", classes)


def decode_matches(lists: Sequence[Any]) -> ImageMatches:
    """Restore `ImageMatches` from JSON. An empty list does not imply its dtype."""
    dtypes = np.intp, np.float64, bool, bool, np.intp
    return ImageMatches(*map(np.array, lists, dtypes, strict=True))


def _create_statistic(images: Sequence[ImageMatches]) -> Statistic:
    """The detections are sorted once. A resample only changes how often each one counts."""
    class_ids = np.concatenate([image.class_ids for image in images])
    order = np.lexsort((-np.concatenate([image.scores for image in images]), class_ids))
    image_indices = np.repeat(np.arange(len(images)), [len(image.scores) for image in images])
    is_matched = np.hstack([image.is_matched for image in images]).T[order]
    is_ignored = np.hstack([image.is_ignored for image in images]).T[order]
    true_counts = np.array([image.true_counts for image in images], np.float64)
    detections = (
        np.searchsorted(class_ids[order], np.arange(true_counts.shape[1] + 1)),
        image_indices[order],
        (is_matched | is_ignored).any(axis=1),
        np.ascontiguousarray(is_matched),
        np.ascontiguousarray(is_ignored),
    )

    def compute_scores(weights: Array) -> Array:
        precisions = _compute_average_precisions(weights, weights @ true_counts, *detections)
        class_scores = precisions.mean(axis=2)
        return np.column_stack(
            [average_classes(class_scores), average_classes(precisions[..., 0]), class_scores]
        )

    return compute_scores


@numba.njit(cache=True, nogil=True)
def _compute_average_precisions(
    weights: Array,
    true_totals: Array,
    class_starts: Array,
    image_indices: Array,
    has_match: Array,
    is_matched: Array,
    is_ignored: Array,
) -> Array:
    """Return the AP by resample, class and IoU threshold; NaN for a class with no true box."""
    resample_count, class_count = true_totals.shape
    iou_count, recall_count = is_matched.shape[1], len(_RECALL_THRESHOLDS)
    result = np.full((resample_count, class_count, iou_count), np.nan)
    for resample in range(resample_count):
        for class_id in range(class_count):
            true_total = true_totals[resample, class_id]
            if true_total == 0:
                continue
            # The highest precision in each interval between two recall thresholds.
            precisions = np.zeros((iou_count, recall_count))
            matched, ignored = np.zeros(iou_count), np.zeros(iou_count)
            levels, rank = np.zeros(iou_count, np.int64), 0.0
            for detection in range(class_starts[class_id], class_starts[class_id + 1]):
                weight = weights[resample, image_indices[detection]]
                rank += weight
                if not has_match[detection] or weight == 0:
                    continue
                for iou in range(iou_count):
                    if is_ignored[detection, iou]:
                        ignored[iou] += weight
                    elif is_matched[detection, iou]:
                        matched[iou] += weight
                        level, recall = levels[iou], matched[iou] / true_total
                        while level + 1 < recall_count and _RECALL_THRESHOLDS[level + 1] <= recall:
                            level += 1
                        precision = matched[iou] / (rank - ignored[iou])
                        precisions[iou, level] = max(precisions[iou, level], precision)
                        levels[iou] = level
            for iou in range(iou_count):
                total = envelope = 0.0
                for level in range(levels[iou], -1, -1):
                    envelope = max(envelope, precisions[iou, level])
                    total += envelope
                result[resample, class_id, iou] = total / recall_count
    return result
