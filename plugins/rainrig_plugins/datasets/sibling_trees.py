"""Cityscapes' convention, which ACDC shares: each kind of annotation has a parallel tree."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from rainrig_core import CITYSCAPES, Dataset, MaskEncoding, find_label_set, scan_directory
from rainrig_plugins.datasets.directory_layouts import get_relative_id, has_directory
from rainrig_plugins.datasets.masks import MaskReader, create_mask_reader

FilesByKey = dict[str, dict[str, Path]]
"""By the path below a split's directory without its ending, and then by role."""


def get_image_key(directory: Path, path: Path, ending: str) -> str:
    return get_relative_id(directory, path).rpartition(".")[0].removesuffix(ending)


def index_annotations(directory: Path | None, endings: Mapping[str, str]) -> FilesByKey:
    """Index the files below `directory` whose names end in one of `endings`, given by role."""
    if not (directory and has_directory(directory)):
        return {}
    index: FilesByKey = defaultdict(dict)
    paths, errors = scan_directory(directory)
    for path in (*paths, *errors):
        for role, ending in endings.items():
            # A dangling symlink to a mask is kept, so that reading it reports the cause.
            if path.name.endswith(ending) and (path not in errors or role == "labels"):
                index[get_relative_id(directory, path).removesuffix(ending)][role] = path
    return dict(index)


def select_masks(
    dataset: Dataset, records: list[dict[str, Path]], encoding: MaskEncoding | None
) -> MaskReader:
    """Return the reader of the `labels` in `records`, which `train_ids` replace if it has none."""
    label_set = find_label_set("cityscapes_label_ids")
    if not any("labels" in files for files in records):
        label_set = CITYSCAPES
        for files in records:
            if "train_ids" in files:
                files["labels"] = files.pop("train_ids")
    masks = (files["labels"] for files in records if "labels" in files)
    return create_mask_reader(dataset, label_set, masks, encoding)


def list_masks(index: FilesByKey) -> list[Path]:
    return [
        files[role] for files in index.values() for role in ("labels", "train_ids") if role in files
    ]
