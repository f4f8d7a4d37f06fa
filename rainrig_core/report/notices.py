"""Warnings and notes about the data and models on which a run's scores are based."""

from collections.abc import Iterator

from rainrig_core.errors import format_truncated_list
from rainrig_core.report.formatting import Record, format_variant_label
from rainrig_core.report.model_scores import list_model_scores


def list_score_warnings(results: Record) -> list[str]:
    """Return a warning for each condition that may bias a score in `results`."""
    warnings = []
    if excluded_ids := results.get("left_out"):
        warnings.append(
            f"{len(excluded_ids)} images are left out of the scores, because a model or the "
            f"weights that it started from trained on them: {format_truncated_list(excluded_ids)}."
        )
    for name, dataset in results.get("datasets", {}).items():
        warnings += [f"{name}: {warning}" for warning in _list_dataset_warnings(dataset)]
    for record in (*results.get("reconstruction", ()), *results.get("segmentation", ())):
        subject = ", ".join(
            filter(None, [record["dataset"], record.get("segmenter"), format_variant_label(record)])
        )
        warnings += [f"{subject}: {mismatch}" for mismatch in record.get("mixups", ())]
    return warnings + list(_list_identical_pairs(results))


def list_dataset_notes(results: Record) -> list[str]:
    """Return how each dataset was read, and which of its splits and files were not used."""
    notes = []
    for name, dataset in results.get("datasets", {}).items():
        sizes = ", ".join(f"{count} in {split}" for split, count in dataset["split_sizes"].items())
        notes.append(f"{name}: the {dataset['split']} split is scored. Images: {sizes}.")
        notes += [f"{name}: {note}" for note in dataset["notes"]]
        notes += [
            f"{name}: {len(files)} files are left out, {reason}: {format_truncated_list(files)}."
            for reason, files in dataset["unused_files"].items()
        ]
    for model in list_model_scores(results):
        notes += [
            f"{model.title}: {len(names)} of the {side}'s classes match none of the other's by "
            f"name, and are not scored: {format_truncated_list(names)}."
            for side, names in model.records[0].get("unmatched_classes", {}).items()
            if names
        ]
    return notes


def describe_model_independence(results: Record) -> str:
    """Describe what `results` records about overlap between training data and scored images."""
    if not (models := results.get("models")):
        return ""
    sentences = ["No scored image is one that a model's file lists as training data."]
    if trained_names := [model["name"] for model in models if model.get("file")]:
        sentences.append(
            f"In this run, {' and '.join(trained_names)} received images of the train split only, "
            "both to train on and to select a checkpoint."
        )
    sentences.append(
        "Any weights or settings that come from outside this run may have been selected on the "
        "scored images, and weights with no such list may have been trained on them."
    )
    return " ".join(sentences)


def _list_dataset_warnings(dataset: Record) -> Iterator[str]:
    split, image_count = dataset["split"], dataset["images"]
    if not image_count:
        yield f"the {split} split has no image to score."
    if unlabelled := dataset["unlabelled"]:
        yield (
            f"{len(unlabelled)} of the {image_count} {split} images have no labels, and are not "
            f"in any mIoU or mAP: {format_truncated_list(unlabelled)}."
        )
    for pass_name, frame_count in dataset["frames_by_pass"].items():
        if frame_count < image_count:
            yield (
                f"the pass '{pass_name}' has {frame_count} of the {image_count} {split} images, so "
                "its scores are not comparable with those over all of them."
            )


def _list_identical_pairs(results: Record) -> Iterator[str]:
    groups: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
    for record in results.get("reconstruction", ()):
        # Severity 0 is the original by definition.
        if (names := record.get("identical")) and record.get("severity") != 0:
            key = (record["dataset"], len(names) == record["frames"], tuple(names))
            groups.setdefault(key, []).append(format_variant_label(record))
    for (dataset, is_every_frame, names), labels in groups.items():
        subject = f"{dataset}, {', '.join(labels)}"
        if is_every_frame:
            yield f"{subject}: no frame has a finite PSNR, so the value shown is only a cap."
        else:
            yield (
                f"{subject}: {len(names)} frames are left out of the mean PSNR, because a version "
                f"is identical to its original: {format_truncated_list(list(names))}."
            )
