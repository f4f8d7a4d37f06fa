"""Building the manifest of an export."""

from typing import Any

from rainrig_core.data.run_dataset import RunFrameDataset
from rainrig_core.recipe.stored_document import make_portable
from rainrig_core.registry import Registry
from rainrig_core.storage.export_manifest import (
    EXPORT_FORMAT_VERSION,
    ExportManifest,
    summarize_frame,
)
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.tasks import DERAIN, TASKS


def build_export_manifest(
    run_directory: RunDirectory,
    run: RunFrameDataset,
    registry: Registry,
    format: str,
    checksums: dict[str, str],
) -> ExportManifest:
    manifest = run_directory.read_manifest()
    return {
        "format_version": EXPORT_FORMAT_VERSION,
        "format": format,
        "name": manifest["name"],
        "versions": manifest["versions"],
        "recipe": _reduce_recipe(manifest["recipe"], run, registry),
        "frames": [
            summarize_frame(sample.frames[pass_name])
            for _, sample, pass_name in run.frames
            if pass_name in sample.frames
        ],
        "files": checksums,
    }


def _reduce_recipe(
    recipe: dict[str, Any], run: RunFrameDataset, registry: Registry
) -> dict[str, Any]:
    """Omit the dataset roots, the footage, and the models that made no exported file."""
    reduced: dict[str, Any] = recipe | {task.stage: [] for task in TASKS} | {"footage": []}
    if any(entry["train"] for task in TASKS for entry in recipe.get(task.stage, [])):
        # Training had turned this option off, and the training may now be omitted.
        reduced["capture"] = recipe["capture"] | {"skip_unused_splits": False}
    if run.derained and run.is_derainer_selected:
        reduced[DERAIN.stage] = [
            entry for entry in recipe[DERAIN.stage] if entry["name"] == run.derained.derainer
        ]
    else:  # the other datasets may be a derainer's training data
        reduced["dataset"] = [entry for entry in recipe["dataset"] if entry["name"] in run.datasets]
    reduced = make_portable(reduced, registry)
    for entry in reduced["dataset"]:
        entry.pop("root", None)
    return reduced
