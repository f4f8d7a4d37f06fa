"""Checks, before any capture or training, that a recipe's models will have something to score."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import InputError, PictureError, format_truncated_list, suggest_name
from rainrig_core.interfaces.progress import Progress
from rainrig_core.metrics.detection import BoxMatcher, normalize_class_name
from rainrig_core.models.preparation import ModelPreparer
from rainrig_core.recipe.schema import Recipe
from rainrig_core.selection import SampleRecord
from rainrig_core.tasks import DETECT, SEGMENT


def check_scored_split(
    preparers: Sequence[ModelPreparer],
    recipe: Recipe,
    index: RunIndex,
    reader: RunReader,
    progress: Progress,
) -> None:
    """Raise `InputError` if the evaluate stage would have nothing to score."""
    if recipe.evaluate.split and not index.list_scored_records():
        hint = suggest_name(recipe.evaluate.split, {record.split for record in index})
        raise InputError(f"evaluate.split: no image is in '{recipe.evaluate.split}'. {hint}")
    restores_images = [preparer.task.restores_images for preparer in preparers]
    if not preparers or (recipe.footage and all(restores_images)):
        return
    if reason := _find_unscorable_reason(preparers, recipe, index, reader):
        raise InputError(
            f"There is nothing to score: {reason}. Choose another split with "
            "`evaluate: {split: NAME}`, or stop before scoring with "
            f"--until {preparers[-1].task.stage}."
        )
    if detectors := [preparer for preparer in preparers if preparer.task is DETECT]:
        _check_box_classes(detectors, recipe, index, progress)
    if any(restores_images) and not recipe.footage and not any(index.passes.values()):
        progress.warn("No pass has `spray` or `rain`, so no derainer will be scored.")


def _find_unscorable_reason(
    preparers: Sequence[ModelPreparer], recipe: Recipe, index: RunIndex, reader: RunReader
) -> str | None:
    records = index.list_scored_records()
    split = " or ".join(dict.fromkeys(index.scored_splits.values()))
    if not records:
        split_sizes = Counter(record.split for record in index).items()
        selection = ", ".join(f"{count} in {name}" for name, count in split_sizes)
        return (
            f"the {split} split has no image (selected: {selection}). "
            "Near-duplicate frames stay in one split, unless `select: {group_scenes: false}` is set"
        )
    if not _has_unseen_image(preparers, records, reader.open_read_only_copy()):
        return f"every image of the {split} split is unreadable, or is one that a model trains on"
    has_derainer = any(preparer.task.restores_images for preparer in preparers)
    if has_derainer and any(index.passes.values()) and not _has_wet_frame(records, index, reader):
        return f"no wet pass has a frame in the {split} split"
    segmenters = [preparer for preparer in preparers if preparer.task is SEGMENT]
    needs_labels = not recipe.evaluate.clustering and all(
        segmenter.label_set for segmenter in segmenters
    )
    # Without training, the other scores and the report's images still justify the run.
    is_wasted = any(segmenter.trainer for segmenter in segmenters) or not index.passes
    if segmenters and needs_labels and is_wasted and not reader.has_labels(records):
        return f"the {split} split has no labels"
    has_detector = any(preparer.task is DETECT for preparer in preparers)
    if has_detector and not index.passes and not segmenters and not reader.has_boxes(records):
        return f"the {split} split has no boxes"
    return None


def _check_box_classes(
    detectors: Sequence[ModelPreparer], recipe: Recipe, index: RunIndex, progress: Progress
) -> None:
    """Require each detector to share a class with the datasets, and each rename to apply."""
    dataset_classes = [name for dataset in index.datasets.values() for name in dataset.box_classes]
    if not dataset_classes:
        progress.warn("No dataset has boxes, so no detector will be scored.")
        return
    renames = recipe.evaluate.rename_classes
    classes_by_detector = {detector.name: detector.list_class_names() for detector in detectors}
    known_names = {*dataset_classes}.union(*classes_by_detector.values())
    known_keys = set(map(normalize_class_name, known_names))
    for name in renames:
        if normalize_class_name(name) not in known_keys:
            raise InputError(
                f"evaluate.rename_classes: no detector or dataset has the class '{name}'. "
                f"{suggest_name(name, known_names)}"
            )
    for name, classes in classes_by_detector.items():
        if not BoxMatcher(classes, dataset_classes, renames).classes:
            raise InputError(
                f"detect.{name}: none of its classes ({format_truncated_list(list(classes))}) is "
                f"among the dataset's ({format_truncated_list(dataset_classes)}). Match them with "
                "`evaluate: {rename_classes: {OLD: NEW}}`."
            )


def _has_wet_frame(records: list[SampleRecord], index: RunIndex, reader: RunReader) -> bool:
    """Return whether any of `records` has a wet frame, or is to get one."""
    readable_records = [record for record in records if record not in index.skipped]
    return any(
        any(reader.has_variant(record, pass_name) for record in readable_records)
        or not set(records).isdisjoint(index.expected_records.get(pass_name, ()))
        for pass_name in index.list_passes(is_wet=True)
    )


def _has_unseen_image(
    preparers: Sequence[ModelPreparer], records: list[SampleRecord], reader: RunReader
) -> bool:
    """Only training images of an equal file size are read, so this usually reads one image."""
    cards = [preparer.initial_card for preparer in preparers if preparer.initial_card]
    seen_checksums = {checksum for card in cards for checksum in card.trained_on}
    trainers = [preparer.trainer for preparer in preparers if preparer.trainer]
    training_records = {record for trainer in trainers for record in trainer.data_builder.records}
    records_by_file_size: dict[int | None, list[SampleRecord]] = {}
    for record in training_records:
        records_by_file_size.setdefault(_get_file_size(record), []).append(record)
    records_by_file_size.pop(None, None)

    def read_checksums(candidates: Iterable[SampleRecord]) -> set[str]:
        checksums = set()
        for candidate in candidates:
            with suppress(PictureError):  # the stage that needs it reports the cause
                checksums.add(reader.sources.get_checksum(candidate))
        return checksums

    for record in (record for record in records if record not in training_records):
        seen_checksums |= read_checksums(records_by_file_size.pop(_get_file_size(record), ()))
        if read_checksums([record]) - seen_checksums:
            return True
    return False


def _get_file_size(record: SampleRecord) -> int | None:
    with suppress(KeyError, OSError):
        return Path(record.sample.files["image"]).stat().st_size
    return None
