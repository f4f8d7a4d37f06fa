"""Selection of the images that a run uses, and their assignment to splits."""

from rainrig_core.selection.sample_selection import (
    SampleRecord,
    apply_limit,
    create_sample_records,
    list_samples,
    select_evenly_spaced,
    subsample_scenes,
)
from rainrig_core.selection.splits import TEST, TRAIN, VAL, select_holdout_scenes

__all__ = [
    "TEST",
    "TRAIN",
    "VAL",
    "SampleRecord",
    "apply_limit",
    "create_sample_records",
    "list_samples",
    "select_evenly_spaced",
    "select_holdout_scenes",
    "subsample_scenes",
]
