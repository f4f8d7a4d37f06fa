"""Reconstruction, segmentation and clustering metrics."""

from rainrig_core.metrics.clustering import (
    ExternalMeasures,
    InternalMeasures,
    external_measures,
    internal_measures,
)
from rainrig_core.metrics.input_checks import (
    PairInspection,
    describe_id_mismatch,
    describe_input_mismatches,
    inspect_pair,
)
from rainrig_core.metrics.reconstruction import apply_colour_correction, psnr, ssim
from rainrig_core.metrics.segmentation import (
    compute_class_ious,
    confusion,
    count_id_pairs,
    mean_iou,
)

__all__ = [
    "ExternalMeasures",
    "InternalMeasures",
    "PairInspection",
    "apply_colour_correction",
    "compute_class_ious",
    "confusion",
    "count_id_pairs",
    "describe_id_mismatch",
    "describe_input_mismatches",
    "external_measures",
    "inspect_pair",
    "internal_measures",
    "mean_iou",
    "psnr",
    "ssim",
]
