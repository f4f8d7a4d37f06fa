"""`rainrig curate`: a diverse subset of a dataset, and its contact sheet."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

import cv2
import numpy as np

from rainrig_core.data.source_roots import list_enclosing_roots
from rainrig_core.data.subset_selection import SubsetSelection, select_subset
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, encode_image
from rainrig_core.media.arrays import downscale_image
from rainrig_core.media.files import expand_path, require_outside_datasets
from rainrig_core.media.video import is_video
from rainrig_core.recipe.resolver import Resolver
from rainrig_core.recipe.schema import DatasetEntry
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.registry import Registry
from rainrig_core.selection import SampleRecord, select_evenly_spaced
from rainrig_core.selection.image_features import read_thumbnail
from rainrig_core.storage.outputs import Output, OutputWriter
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.sources import SourceCache
from rainrig_core.workers import parallel_map

_MAX_THUMBNAIL_COUNT = 240
_MAX_COLUMN_COUNT = 10
_CELL_WIDTH, _CAPTION_HEIGHT = 192, 14


class SelectedImage(TypedDict):
    """One image of the subset that `curate` selected."""

    id: str
    split: str
    scene: str
    light: Literal["day", "dusk"]


class CurationSummary(TypedDict):
    """The result of `curate`, which is also the content of `selection.json`."""

    pictures: int
    """The number of images in the dataset."""
    scenes: int
    by_day: int
    """The number of daytime images in the dataset."""
    light_threshold: float | None
    select: dict[str, Any]
    """The selection rules that differ from their defaults."""
    chosen: list[SelectedImage]
    problems: list[str]
    """An error message for each unreadable image."""


def curate(
    source: Path | str,
    out: Path | str,
    select: Mapping[str, Any] | None = None,
    *,
    dataset: str | None = None,
    seed: int = 0,
    plugins: Iterable[Path | str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> CurationSummary:
    """Select a subset of a dataset, and write `selection.json` and `contact_sheet.jpg`.

    Args:
        source: A dataset root or a video.
        out: The output directory, which must be outside `source`.
        select: The selection rules, as under a recipe's `select:` key.
        dataset: The dataset plugin's name. The default is "video" or "folder", to match `source`.
        seed: The seed for sampling and for assigning splits.
        plugins: Python files that define additional plugins.
        overwrite: Whether to replace files that this function did not write.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The selected images, and counts for the whole dataset.

    Raises:
        InputError: An argument is invalid, no image matches `select`, or an existing file needs
            `overwrite`.
        RainRigError: A file cannot be written.
    """
    source, out, registry = expand_path(source), expand_path(out), Registry(plugins)
    require_outside_datasets(out, [source])
    progress = progress or Progress()
    selection_output, sheet_output = (
        Output(out, Path(name), "curate", source)
        for name in ("selection.json", "contact_sheet.jpg")
    )
    writer = OutputWriter([selection_output, sheet_output], overwrite=overwrite)
    plugin_name = dataset or ("video" if is_video(source) else "folder")
    rules = dict(select or {})
    errors = ValidationErrors.from_values(
        {"use": plugin_name, "root": str(source), "select": rules}
    )
    entry = errors.raise_if_any(
        Resolver(registry, errors).resolve_dataset(errors.parse_document(DatasetEntry))
    )
    dataset_plugin = registry.create_plugin("dataset", entry.use, entry.options)
    sources = SourceCache(RunDirectory(out))
    selection = select_subset(
        entry.name, dataset_plugin, entry.select, seed, sources, progress, force_features=True
    )
    samples = (record.sample for record in selection.all_records)
    require_outside_datasets(out, list_enclosing_roots([source], samples))
    summary: CurationSummary = {
        "pictures": len(selection.all_records),
        "scenes": len({record.scene for record in selection.all_records}),
        "by_day": sum(selection.is_daytime.values()),
        "light_threshold": selection.threshold,
        "select": entry.select.model_dump(exclude_defaults=True),
        "chosen": [_describe_record(record, selection) for record in selection.selected_records],
        "problems": [str(error) for error in selection.unreadable.values()],
    }
    sheet = encode_image(_render_contact_sheet(selection), ".jpg")
    with writer.acquire_locks(progress):
        writer.write_output(selection_output, json.dumps(summary, indent=2).encode() + b"\n")
        writer.write_output(sheet_output, sheet)
    return summary


def _describe_record(record: SampleRecord, selection: SubsetSelection) -> SelectedImage:
    return {
        "id": record.id,
        "split": record.split,
        "scene": record.scene_name,
        "light": "day" if selection.is_daytime[record.id] else "dusk",
    }


def _render_contact_sheet(selection: SubsetSelection) -> Image:
    scene_numbers = {
        scene: number
        for number, scene in enumerate(
            dict.fromkeys(record.scene for record in selection.selected_records), 1
        )
    }
    records = select_evenly_spaced(
        sorted(selection.selected_records, key=lambda record: scene_numbers[record.scene]),
        _MAX_THUMBNAIL_COUNT,
    )
    thumbnails = list(
        parallel_map(
            lambda record: downscale_image(read_thumbnail(record.sample), _CELL_WIDTH - 4), records
        )
    )
    cell_height = max(len(thumbnail) for thumbnail in thumbnails) + _CAPTION_HEIGHT + 4
    column_count = min(_MAX_COLUMN_COUNT, len(records))
    sheet = np.full(
        (-(-len(records) // column_count) * cell_height, column_count * _CELL_WIDTH, 3),
        24,
        np.uint8,
    )
    for index, (record, thumbnail) in enumerate(zip(records, thumbnails, strict=True)):
        top, left = index // column_count * cell_height, index % column_count * _CELL_WIDTH + 2
        sheet[top + _CAPTION_HEIGHT :, left:][: len(thumbnail), : thumbnail.shape[1]] = thumbnail
        caption = "scene {0}, {light}, {split}".format(
            scene_numbers[record.scene], **_describe_record(record, selection)
        )
        cv2.putText(
            sheet,
            caption,
            (left, top + 11),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.38,
            (230,) * 3,
            1,
            cv2.LINE_AA,
        )
    return sheet
