"""The evaluate stage: scores on images that no model has trained on, into `results.json`."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from rainrig_core.data.indexing import list_unused_files
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_digest
from rainrig_core.errors import PictureError
from rainrig_core.evaluation.examples import get_examples_directory, write_examples
from rainrig_core.evaluation.footage import list_footage_files, write_footage
from rainrig_core.evaluation.metric_spec import MetricSpec
from rainrig_core.evaluation.results import DatasetDescription, ModelDescription, RunResults
from rainrig_core.evaluation.row_builder import encode_image_scores, get_pass_severities
from rainrig_core.evaluation.run_scoring import SCORERS, DatasetScorer
from rainrig_core.evaluation.score_cache import ScoreCache
from rainrig_core.evaluation.score_csv import get_image_scores_path
from rainrig_core.evaluation.variant_comparison import VariantComparer
from rainrig_core.interfaces.progress import Progress
from rainrig_core.interfaces.weather import SEVERITY_VERSION
from rainrig_core.media import write_atomically
from rainrig_core.models.input_selection import (
    filter_available_variants,
    list_readable_scored_records,
    list_variants,
)
from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import DatasetEntry, Recipe
from rainrig_core.selection import SampleRecord
from rainrig_core.source_code import fingerprint_core
from rainrig_core.storage.resume_validation import to_json_value
from rainrig_core.storage.run_directory import FORMAT_VERSION
from rainrig_core.storage.run_state import find_cached_results, write_results
from rainrig_core.tasks import DERAIN, DETECT, SEGMENT, TASKS


def evaluate_run(
    caches: Sequence[PredictionCache],
    metric_specs: Sequence[MetricSpec],
    recipe: Recipe,
    index: RunIndex,
    reader: RunReader,
    progress: Progress,
) -> RunResults:
    """Write and return the results, which are recomputed only if one of their inputs changed."""
    run_directory, variants = reader.run_directory, list_variants(index, caches)
    unseen_records, seen_records = _partition_by_training(caches, index, reader)
    tasks, box_checksums = {cache.task for cache in caches}, {}
    if DETECT in tasks:
        box_checksums = index.skipped.map_readable_records(
            reader.sources.get_boxes_checksum, unseen_records, "Reading boxes"
        )
    label_checksums = index.skipped.map_readable_records(
        reader.sources.get_labels_checksum, unseen_records, "Reading labels"
    )
    unlabelled_records = {
        record
        for task, checksums in ((SEGMENT, label_checksums), (DETECT, box_checksums))
        for record in checksums
        if task in tasks and not checksums[record]
    }
    inputs = {
        "datasets": {
            entry.name: _describe_dataset(entry, index, reader, label_checksums, unlabelled_records)
            for entry in recipe.dataset
        },
        "models": [_describe_model(cache) for cache in caches],
        "left_out": [str(record) for record in seen_records],
        "metric_descriptions": {metric.name: metric.get_description() for metric in metric_specs},
        "severity_version": SEVERITY_VERSION,
    }
    fingerprint = compute_digest(
        inputs,
        fingerprint_core(),
        reader.sources.dataset_fingerprints,
        [cache.model.fingerprint for cache in caches],
        [metric.compute_fingerprint(run_directory.path) for metric in metric_specs],
        [variant.to_result_keys() for variant in variants],
        get_pass_severities(recipe),
        [
            (str(record), record.scene, label_checksum, _stamp_variants(reader, record, variants))
            for record, label_checksum in label_checksums.items()
        ],
        list(box_checksums.values()),
        [list(dataset.box_classes) for dataset in index.datasets.values()],
        to_json_value(recipe.evaluate),
        [_stamp_file(path) for path in list_footage_files(recipe.footage)],
    )
    examples_directory = get_examples_directory(run_directory)
    results = find_cached_results(run_directory, fingerprint)
    image_scores_path = get_image_scores_path(run_directory)
    if results is None or not image_scores_path.exists() or not examples_directory.exists():
        run_directory.update_manifest(results_checksum=None)  # they refer to the old examples
        image_scores_path.unlink(missing_ok=True)
        shutil.rmtree(examples_directory, ignore_errors=True)
        results = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        results |= _compute_results(
            caches, metric_specs, label_checksums, recipe, index, reader, progress
        )
        results |= inputs
    for name, reason in results["skipped_footage"].items():
        index.skipped.add_error(name, PictureError(reason))
    write_results(run_directory, results)
    return cast(RunResults, results)


def _partition_by_training(
    caches: Sequence[PredictionCache], index: RunIndex, reader: RunReader
) -> tuple[list[SampleRecord], list[SampleRecord]]:
    """Return the scored samples that no model has trained on, and the others."""
    cards = [cache.model.card for cache in caches if cache.model.card]
    training_checksums = {checksum for card in cards for checksum in card.trained_on}
    unseen_records: list[SampleRecord] = []
    seen_records: list[SampleRecord] = []
    for record in list_readable_scored_records(index, reader):
        is_seen = reader.sources.get_checksum(record) in training_checksums
        (seen_records if is_seen else unseen_records).append(record)
    return unseen_records, seen_records


def _compute_results(
    caches: Sequence[PredictionCache],
    metric_specs: Sequence[MetricSpec],
    label_checksums: Mapping[SampleRecord, str],
    recipe: Recipe,
    index: RunIndex,
    reader: RunReader,
    progress: Progress,
) -> dict[str, Any]:
    """`label_checksums` has the samples to score, with an empty value if one is unlabelled."""
    variants, records = list_variants(index, caches), list(label_checksums)
    caches_by_task = {task: [cache for cache in caches if cache.task is task] for task in TASKS}
    results: dict[str, Any] = {key: [] for task in TASKS for key in task.score_keys}
    score_cache = ScoreCache(reader.run_directory.get_output_directory("evaluate", "cache.jsonl"))
    comparer, row_builders = VariantComparer(reader, score_cache, progress), []
    for name in index.datasets:
        dataset_checksums = {
            record: checksum
            for record, checksum in label_checksums.items()
            if record.dataset == name
        }
        scorer = DatasetScorer(dataset_checksums, variants, metric_specs, recipe, index, comparer)
        for task, task_caches in caches_by_task.items():
            for key in task.score_keys:
                results[key] += SCORERS[key](scorer, task_caches)
        row_builders.append(scorer.rows)
    score_cache.remove_unused_values()
    write_atomically(get_image_scores_path(reader.run_directory), encode_image_scores(row_builders))
    worst_frames = [frame for builder in row_builders for frame in builder.worst_frames]
    results["examples"] = write_examples(
        index, reader, records, worst_frames, variants, caches_by_task[SEGMENT]
    )
    results["footage"], results["skipped_footage"] = write_footage(
        reader.run_directory, recipe.footage, caches_by_task[DERAIN]
    )
    return results


def _describe_dataset(
    entry: DatasetEntry,
    index: RunIndex,
    reader: RunReader,
    label_checksums: Mapping[SampleRecord, str],
    unlabelled_records: set[SampleRecord],
) -> DatasetDescription:
    """Account for every image and file of the dataset that does not contribute to a score."""
    dataset = index.datasets[entry.name]
    records = [record for record in label_checksums if record.dataset == entry.name]
    return {
        "split": index.scored_splits[entry.name],
        "images": len(records),
        "split_sizes": dict(Counter(record.split for record in index.records[entry.name])),
        "frames_by_pass": {
            name: sum(reader.has_variant(record, name) for record in records)
            for name in index.passes
            if name in index.expected_records
            or any(name in record.sample.passes() for record in records)
        },
        "unlabelled": [record.id for record in records if record in unlabelled_records],
        "unused_files": list_unused_files(dataset, entry),
        "notes": list(dataset.notes),
    }


def _describe_model(cache: PredictionCache) -> ModelDescription:
    model = cache.model
    return {
        "stage": cache.task.stage,
        "name": cache.name,
        "use": model.entry.use,
        "trained_on": model.trained_on,
        "file": model.file,
        "pictures": len(model.card.trained_on) if model.card else None,
        "terms": model.card.terms if model.card else [],
    }


def _stamp_variants(
    reader: RunReader, record: SampleRecord, variants: Sequence[ImageVariant]
) -> list[tuple[str, float | None]]:
    return [
        (variant.get_checksum(reader, record), reader.get_coverage(record, variant.source))
        for variant in filter_available_variants(reader, [record], variants)
    ]


def _stamp_file(path: Path) -> list[object]:
    try:
        status = path.stat()
    except OSError:  # reading it reports the cause
        return [path.name]
    return [path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
