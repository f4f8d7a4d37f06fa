"""Building a run's index from its recipe, and checking it against the stored frames."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from rainrig_core.data.error_collection import SkippedImages
from rainrig_core.data.run_index import ALL_SPLITS, RunIndex, filter_by_split
from rainrig_core.data.run_reader import RunReader
from rainrig_core.data.subset_selection import select_subset
from rainrig_core.digests import compute_digest
from rainrig_core.errors import InputError, format_truncated_list
from rainrig_core.interfaces.datasets import Dataset
from rainrig_core.interfaces.progress import Progress
from rainrig_core.recipe.schema import DatasetEntry, Recipe
from rainrig_core.registry import Registry
from rainrig_core.selection import SampleRecord, apply_limit
from rainrig_core.selection.shards import Shard
from rainrig_core.selection.splits import TEST, TRAIN, VAL
from rainrig_core.source_code import fingerprint_class
from rainrig_core.storage.fingerprints import fingerprint_label_set, fingerprint_options
from rainrig_core.storage.run_directory import RunDirectory


def build_run_index(
    recipe: Recipe,
    registry: Registry,
    reader: RunReader,
    progress: Progress,
    shard: Shard | None = None,
) -> RunIndex:
    """Create the recipe's datasets and select their samples. `shard` defaults to the stored one.

    Each dataset's fingerprint is registered with `reader`, whose cached checksums depend on it.
    """
    run_directory, sources, skipped = reader.run_directory, reader.sources, SkippedImages(progress)
    datasets, records, scored_splits, all_records = {}, {}, {}, []
    for entry in recipe.dataset:
        name = entry.name
        dataset = datasets[name] = registry.create_plugin("dataset", entry.use, entry.options)
        subset = select_subset(name, dataset, entry.select, recipe.seed, sources, progress)
        sources.dataset_fingerprints[name] = _fingerprint_dataset(dataset, entry, run_directory)
        scored_splits[name] = recipe.evaluate.split or _get_default_split(
            subset.all_records, recipe
        )
        for note in dataset.notes:
            progress.note(f"{name}: {note}")
        for reason, file_names in list_unused_files(dataset, entry).items():
            progress.warn(f"{name}: left out, {reason}: {format_truncated_list(file_names)}.")
        for sample_id, error in subset.unreadable.items():
            skipped.add_error(f"{name}/{sample_id}", error)
        _require_captured_samples(run_directory, name, subset.all_records)
        records[name] = subset.selected_records
        all_records += subset.all_records
    passes = _merge_passes(recipe, chain(*records.values()))
    if shard is None and run_directory.exists():
        shard = Shard.from_manifest(run_directory.read_manifest())
    expected_records = _list_expected_records(recipe, records, scored_splits, shard)
    return RunIndex(
        datasets, records, scored_splits, passes, expected_records, shard, skipped, all_records
    )


def find_changed_sources(index: RunIndex, reader: RunReader) -> list[str]:
    """Return the names of the source images whose checksum differs from that in their frames."""
    recorded_checksums = {
        (frame.dataset, frame.id): frame.source_checksum for frame in reader.run_directory.frames
    }
    checksums = {
        record: reader.sources.get_cached_checksum(record)
        for record in index
        if (record.dataset, record.id) in recorded_checksums
    }
    if stale_records := [record for record, checksum in checksums.items() if checksum is None]:
        checksums |= index.skipped.map_readable_records(
            reader.sources.get_checksum, stale_records, "Checking sources"
        )
    return [
        str(record)
        for record, checksum in checksums.items()
        if checksum not in (None, recorded_checksums[record.dataset, record.id])
    ] + _find_changed_depths(index, reader)


def _find_changed_depths(index: RunIndex, reader: RunReader) -> list[str]:
    """Return the samples whose depth or intrinsics differ from those that their effects used."""
    recorded_checksums = {
        (frame.dataset, frame.id): frame.checks["depth_checksum"]
        for frame in reader.run_directory.frames
        if "depth_checksum" in frame.checks
    }
    records = [record for record in index if (record.dataset, record.id) in recorded_checksums]
    if not records:
        return []
    checksums = index.skipped.map_readable_records(
        reader.sources.get_depth_checksum, records, "Checking depth"
    )
    return [
        f"the depth or intrinsics of {record}"
        for record, checksum in checksums.items()
        if checksum != recorded_checksums[record.dataset, record.id]
    ]


def list_unused_files(dataset: Dataset, entry: DatasetEntry) -> dict[str, list[str]]:
    """Return the files that `dataset` left out, relative to its root and grouped by reason."""
    root = entry.options.get("root")
    reasons = dict.fromkeys(dataset.strays, "with no partner") | dict(dataset.unused_files)
    file_names: dict[str, list[str]] = {}
    for file, reason in reasons.items():
        path = Path(file)
        if isinstance(root, Path) and path.is_relative_to(root):
            path = path.relative_to(root)
        file_names.setdefault(reason.rstrip("."), []).append(path.as_posix())
    return file_names


def _list_expected_records(
    recipe: Recipe,
    records: Mapping[str, list[SampleRecord]],
    scored_splits: Mapping[str, str],
    shard: Shard | None,
) -> dict[str, list[SampleRecord]]:
    other_shards = shard.list_excluded_records([*chain(*records.values())]) if shard else set()
    if recipe.capture.skip_unused_splits and not recipe.has_training:
        records = {name: filter_by_split(records[name], scored_splits[name]) for name in records}
    return {
        pass_name: [
            record
            for dataset_records in records.values()
            for record in apply_limit(dataset_records, settings.limit, recipe.seed)
            if pass_name not in record.sample.passes() and record not in other_shards
        ]
        for pass_name, settings in recipe.passes_by_name.items()
    }


def _merge_passes(recipe: Recipe, records: Iterable[SampleRecord]) -> dict[str, bool]:
    passes = {name: settings.is_wet for name, settings in recipe.passes_by_name.items()}
    for record in records:
        for name, is_wet in record.sample.passes().items():
            if passes.setdefault(name, is_wet) != is_wet:
                raise InputError(
                    f"The pass '{name}' is {'wet' if is_wet else 'dry'} in the dataset "
                    f"'{record.dataset}', and not elsewhere in the recipe. Rename one."
                )
    return passes


def _require_captured_samples(
    run_directory: RunDirectory, dataset_name: str, records: list[SampleRecord]
) -> None:
    captured_ids = {frame.id for frame in run_directory.frames if frame.dataset == dataset_name}
    if missing_ids := sorted(captured_ids - {record.id for record in records}):
        raise InputError(
            f"{run_directory.path} holds frames of images that '{dataset_name}' no longer has: "
            f"{format_truncated_list(missing_ids)}. Restore them, or start a new run with --out."
        )


def _get_default_split(records: list[SampleRecord], recipe: Recipe) -> str:
    """Prefer the dataset's own val split, then its test split, to a val split drawn from train."""
    own_splits = {record.sample.split for record in records}
    is_one_scene = own_splits == {None} and all(record.split == TRAIN for record in records)
    if own_splits == {None} and recipe.capture.skip_unused_splits and not recipe.has_training:
        return ALL_SPLITS  # a seeded train split would only be discarded
    if is_one_scene and not recipe.has_training:
        return TRAIN  # nothing can be held out, and with no training nothing needs to be
    return TEST if TEST in own_splits and VAL not in own_splits else VAL


def _fingerprint_dataset(dataset: Dataset, entry: DatasetEntry, run_directory: RunDirectory) -> str:
    """Fingerprint the code, options and labels that determine how a sample's files are read."""
    options = {key: value for key, value in entry.options.items() if key != "root"}
    return compute_digest(
        fingerprint_class(type(dataset)).source,
        fingerprint_options(options, run_directory.path, directories=False),
        fingerprint_label_set(dataset.label_set),
        list(dataset.notes),
    )
