"""Thumbnails of a few scored images in every variant, so that the report needs no dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.evaluation.worst_frames import WorstFrame
from rainrig_core.interfaces.box_drawing import draw_boxes
from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.labels import LabelSet, colourize_ids
from rainrig_core.media import Image, encode_image, write_atomically
from rainrig_core.media.arrays import downscale_image
from rainrig_core.models.input_selection import filter_available_variants, filter_complete_records
from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import ORIGINAL
from rainrig_core.selection import SampleRecord, select_evenly_spaced
from rainrig_core.storage.resume_validation import to_json_value
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.tasks import DETECT

_MAX_EXAMPLE_COUNT = 4
_MAX_WORST_COUNT = 12
_MAX_VARIANT_COUNT = 13  # the original, and six severities before and after a derainer
_MAX_SEGMENTER_COUNT = 3
_MAX_SIDE_PX = 768


def get_examples_directory(run_directory: RunDirectory) -> Path:
    return run_directory.get_output_directory("evaluate", "examples")


def write_examples(
    index: RunIndex,
    reader: RunReader,
    records: Sequence[SampleRecord],
    worst_frames: Sequence[WorstFrame],
    variants: Sequence[ImageVariant],
    segmenters: Sequence[PredictionCache],
) -> list[dict[str, Any]]:
    """Write evenly spaced `records`, regardless of their scores, and then the `worst_frames`."""
    variants_by_dataset: dict[str, list[ImageVariant]] = {}
    spaced_records: list[SampleRecord] = []
    for name in index.datasets:
        dataset_records = [record for record in records if record.dataset == name]
        available_variants = filter_available_variants(reader, dataset_records, variants)
        variants_by_dataset[name] = available_variants[:_MAX_VARIANT_COUNT]
        complete_records = filter_complete_records(
            reader, dataset_records, variants_by_dataset[name]
        )
        example_count = max(1, _MAX_EXAMPLE_COUNT // len(index.datasets))
        spaced_records += select_evenly_spaced(complete_records or dataset_records, example_count)
    examples = [
        _write_example(
            reader,
            example_index,
            record,
            filter_available_variants(reader, [record], variants_by_dataset[record.dataset]),
            segmenters[:_MAX_SEGMENTER_COUNT],
        )
        | {
            "worst": False,
            "elbows": {} if example_index else _compute_elbows(reader, record, segmenters),
        }
        for example_index, record in enumerate(spaced_records)
    ]
    return examples + [
        _write_worst_frame(reader, example_index, frame)
        for example_index, frame in enumerate(worst_frames[:_MAX_WORST_COUNT], len(examples))
    ]


def write_thumbnail(
    run_directory: RunDirectory, name: str, image: Image, label_set: LabelSet | None = None
) -> str:
    """Store a downscaled image, or ids in colour, and return its path relative to the run."""
    thumbnail, suffix = downscale_image(image, _MAX_SIDE_PX), ".jpg"
    if image.ndim != 3:
        thumbnail, suffix = colourize_ids(thumbnail, label_set), ".png"
    path = get_examples_directory(run_directory) / f"{name}{suffix}"
    write_atomically(path, encode_image(thumbnail, suffix))
    return path.relative_to(run_directory.path).as_posix()


def _compute_elbows(
    reader: RunReader, record: SampleRecord, segmenters: Sequence[PredictionCache]
) -> dict[str, Any]:
    image = reader.read_image(record, ORIGINAL)
    elbows = {
        segmenter.name: segmenter.model.spec.model.elbow(image)
        for segmenter in segmenters
        if segmenter.model.label_set is None
    }
    return {name: to_json_value(elbow._asdict()) for name, elbow in elbows.items() if elbow}


def _write_worst_frame(reader: RunReader, example_index: int, frame: WorstFrame) -> dict[str, Any]:
    model, record, scores = frame
    if model.task is DETECT:
        example = _write_box_example(reader, example_index, record, list(scores), model)
    else:
        example = _write_example(reader, example_index, record, list(scores), [model])
    for version, score in zip(example["versions"], scores.values(), strict=True):
        version["score"] = score
    return example | {"worst": True, "elbows": {}, model.task.kind: model.name}


def _write_box_example(
    reader: RunReader,
    example_index: int,
    record: SampleRecord,
    variants: Sequence[ImageVariant],
    detector: PredictionCache,
) -> dict[str, Any]:
    def write_image(name: str, variant: ImageVariant, detections: Detections) -> str:
        image = variant.read_image(reader, record)
        thumbnail = downscale_image(image, _MAX_SIDE_PX)
        scale = thumbnail.shape[1] / image.shape[1]
        drawing = draw_boxes(thumbnail, detections.scale_boxes(scale, scale))
        return write_thumbnail(reader.run_directory, f"{example_index}/{name}", drawing)

    true_boxes = reader.sources.read_boxes(record)
    assert true_boxes is not None
    return {
        "dataset": record.dataset,
        "id": record.id,
        "labels": None,
        "boxes": write_image("boxes/labels", variants[0], true_boxes),
        "versions": [
            {
                **variant.to_result_keys(),
                "picture": write_image(
                    variant.name, variant, detector.read_prediction(record, variant)
                ),
                "segmented": {},
            }
            for variant in variants
        ],
    }


def _write_example(
    reader: RunReader,
    example_index: int,
    record: SampleRecord,
    variants: Sequence[ImageVariant],
    segmenters: Sequence[PredictionCache],
) -> dict[str, Any]:
    def write_image(name: str, image: Image, label_set: LabelSet | None = None) -> str:
        return write_thumbnail(reader.run_directory, f"{example_index}/{name}", image, label_set)

    labels = reader.sources.read_labels(record)
    return {
        "dataset": record.dataset,
        "id": record.id,
        "labels": None if labels is None else write_image("masks/labels", labels, record.label_set),
        "versions": [
            {
                **variant.to_result_keys(),
                "picture": write_image(variant.name, variant.read_image(reader, record)),
                "segmented": {
                    segmenter.name: write_image(
                        f"masks/{segmenter.name}/{variant.name}",
                        segmenter.read_prediction(record, variant),
                        segmenter.model.label_set,
                    )
                    for segmenter in segmenters
                },
            }
            for variant in variants
        ],
    }
