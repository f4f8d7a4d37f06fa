"""`rainrig export`: a run as a standard dataset, or a model as ONNX."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from rainrig_core.data.run_dataset import open_run
from rainrig_core.data.source_roots import list_enclosing_roots
from rainrig_core.digests import checksum_file
from rainrig_core.errors import InputError, suggest_name
from rainrig_core.export.box_layouts import plan_coco, plan_yolo
from rainrig_core.export.dataset_card import describe_missing_frames, render_dataset_card
from rainrig_core.export.layouts import plan_imagefolder, plan_pairs, plan_webdataset
from rainrig_core.export.manifest import build_export_manifest
from rainrig_core.export.plan import find_unused_name
from rainrig_core.export.source_tree import plan_source
from rainrig_core.interfaces.models import Model
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import write_atomically
from rainrig_core.media.files import expand_path, require_outside_datasets
from rainrig_core.models.model_lookup import find_model
from rainrig_core.recipe.loading import DatasetRoots
from rainrig_core.registry import Registry
from rainrig_core.storage.destination import stage_directory
from rainrig_core.storage.export_manifest import EXPORT_MANIFEST_NAME
from rainrig_core.storage.model_file import read_card
from rainrig_core.storage.outputs import write_output_file
from rainrig_core.storage.run_directory import RunDirectory, write_json
from rainrig_core.workers import parallel_map

LAYOUTS = {
    "source": plan_source,
    "pairs": plan_pairs,
    "imagefolder": plan_imagefolder,
    "webdataset": plan_webdataset,
    "coco": plan_coco,
    "yolo": plan_yolo,
}


class ExportSummary(TypedDict):
    """The result of `export_run`."""

    files: int
    """The number of files written, including the dataset card and the manifest."""
    frames: int


def export_run(
    path: Path | str,
    out: Path | str,
    format: str = "source",
    *,
    dataset: str | None = None,
    passes: Iterable[str] | None = None,
    derainer: str | None = None,
    data: DatasetRoots | None = None,
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> ExportSummary:
    """Write a run as a standard dataset, with a dataset card.

    Args:
        path: The run directory.
        out: The output directory, which must be new or empty.
        format: "source", "pairs", "imagefolder", "webdataset", "coco" or "yolo".
        dataset: The name of the only dataset to export. The default is all of them.
        passes: The names of the passes to export. The default is all of them.
        derainer: The derainer whose results to export, for the split that it was applied to. They
            replace the wet frames in the formats "source", "coco" and "yolo".
        data: The current dataset root, or a mapping from names to roots, if a source has moved.
        plugins: Python files that define additional plugins.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The numbers of files and frames written.

    Raises:
        InputError: An argument is invalid, `format` cannot represent the selected frames, or a
            source image is missing or has changed.
        RainRigError: A file cannot be written.
    """
    if format not in LAYOUTS:
        raise InputError(f"There is no format '{format}'. {suggest_name(format, LAYOUTS)}")
    out, progress = expand_path(out), progress or Progress()
    run_directory = RunDirectory(path)
    run = open_run(
        path, dataset=dataset, passes=passes, derainer=derainer, data=data, plugins=plugins
    )
    if not len(run):
        raise InputError(f"{run_directory.path} contains no frames to export.")
    samples = (sample for _, sample, _ in run.frames)
    require_outside_datasets(out, list_enclosing_roots(run.roots, samples))
    plan = LAYOUTS[format](run)
    plan.files.pop(EXPORT_MANIFEST_NAME, None)  # that of a source that is itself an export
    for warning in (*describe_missing_frames(run_directory, run), *plan.omissions):
        progress.warn(warning)
    top_level_names = {name.partition("/")[0].casefold() for name in plan.files}
    card_name = find_unused_name("README", top_level_names, ".md")
    plan.files[card_name] = render_dataset_card(run_directory, run, plan).encode
    with stage_directory(out, card_name) as staging_directory:

        def write_file(name: str) -> tuple[str, str]:
            write_atomically(staging_directory / name, plan.files[name]())
            return name, checksum_file(staging_directory / name)

        written = progress.track(parallel_map(write_file, plan.files), "Exporting", len(plan.files))
        registry = Registry.get_current(plugins)
        manifest = build_export_manifest(run_directory, run, registry, format, dict(written))
        write_json(staging_directory / EXPORT_MANIFEST_NAME, manifest)
    return {"files": len(plan.files) + 1, "frames": len(run) - plan.omitted_frame_count}


def export_onnx(
    source: Path | str,
    out: Path | str,
    *,
    overwrite: bool = False,
    plugins: Iterable[Path | str] = (),
) -> None:
    """Write a model as an ONNX file.

    Args:
        source: A model file, or the name of a derainer that ships with weights.
        out: The output file, whose name must end in `.onnx`.
        overwrite: Whether to replace a file that this function did not write.
        plugins: Python files that define additional plugins.

    Raises:
        InputError: The model is unknown or has no ONNX export, or `out` is invalid or needs
            `overwrite`.
        RainRigError: The file cannot be written.
    """
    out, registry = expand_path(out), Registry(plugins)
    if out.suffix != ".onnx":
        raise InputError(f"--out: the file name must end in .onnx, and {out.name} does not.")
    path = expand_path(source)
    kind = read_card(path).kind if path.suffix or path.exists() else "derainer"
    model = find_model(kind, source, {}, registry).model
    if type(model).to_onnx is Model.to_onnx:
        raise InputError(f"{source} can't be exported to ONNX.")
    write_output_file(out, model.to_onnx(), command="export", source=path, overwrite=overwrite)
