"""The time and memory of bootstrap intervals, as the number of images grows."""

import time
import tracemalloc

import numpy as np

from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.metrics import count_id_pairs
from rainrig_core.metrics.aggregation import create_mean_aggregation
from rainrig_core.metrics.average_precision import create_map_aggregation
from rainrig_core.metrics.detection import ImageMatches
from rainrig_core.metrics.segmentation import create_iou_aggregation


def measure_interval_times(image_counts=(500, 5_000)):
    """Time one row's intervals on random scores: 19 classes for mIoU, 80 and 100 boxes for mAP."""
    rng, figures = np.random.default_rng(0), {}
    cases = {
        "mean": (create_mean_aggregation(["psnr_db"]), lambda: {"psnr_db": rng.random()}),
        "mIoU": (
            create_iou_aggregation(range(19)),
            lambda: count_id_pairs(*rng.integers(19, size=(2, 8, 8), dtype=np.uint8)),
        ),
        "mAP": (create_map_aggregation(range(80)), lambda: _create_matches(rng)),
    }
    for name, (aggregation, create_value) in cases.items():
        ScoreEstimate(aggregation, {"0": create_value()}, {})  # compiles the kernel
        for image_count in image_counts:
            values = {str(index): create_value() for index in range(image_count)}
            tracemalloc.start()
            start_s = time.process_time()
            ScoreEstimate(aggregation, values, {}).compute_intervals()
            figures[f"{name}, {image_count} images"] = {
                "cpu_s": round(time.process_time() - start_s, 2),
                "peak_mb": round(tracemalloc.get_traced_memory()[1] / 1e6),
            }
            tracemalloc.stop()
    return figures


def _create_matches(rng):
    class_ids, overlaps = np.sort(rng.integers(80, size=100)), rng.uniform(0.5, 1, 100)
    is_true = rng.random(100) < 0.07
    is_matched = is_true & (overlaps > np.linspace(0.5, 0.95, 10)[:, None])
    true_counts = np.bincount(class_ids[is_true], minlength=80)
    return ImageMatches(class_ids, rng.random(100), is_matched, is_matched & False, true_counts)
