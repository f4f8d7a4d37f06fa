"""`rainrig verify`: checking the files of a run or an export against their checksums."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypedDict

from rainrig_core.data.indexing import build_run_index, find_changed_sources
from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import InputError, format_truncated_list
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media.files import scan_directory
from rainrig_core.recipe.loading import DatasetRoots, load_stored_recipe
from rainrig_core.recipe.schema import Recipe
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.registry import Registry
from rainrig_core.storage.export_manifest import (
    EXPORT_MANIFEST_NAME,
    check_exported_file,
    is_export,
    read_export_manifest,
)
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.model_file import verify_model
from rainrig_core.storage.model_store import CURVES_FILE, read_curves
from rainrig_core.storage.run_directory import RunDirectory, read_verified_bytes, report_damage
from rainrig_core.storage.run_state import list_finished_models, read_results
from rainrig_core.storage.statistics import compute_pass_statistics
from rainrig_core.workers import parallel_map

_CURVES_PATTERN = f"models/*/*/training/{CURVES_FILE}"


class VerificationResult(TypedDict):
    """The result of `verify`."""

    ok: bool
    """Whether `problems` is empty."""
    frames: int
    """The number of frames checked."""
    problems: list[str]
    unchecked: str | None
    """A description of what could not be checked, if anything."""


def verify(
    run: Path | str,
    *,
    data: DatasetRoots | None = None,
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> VerificationResult:
    """Check every stored file against its checksum, and the run against its source dataset.

    Args:
        run: The run directory, or an export, whose files alone are checked.
        data: The current dataset root, or a mapping from names to roots, if a source has moved.
        plugins: Python files that define additional plugins.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The corrupt, changed and missing files, as messages in `problems`.

    Raises:
        InputError: `run` is no run or export, its manifest is corrupt, or `data` is invalid.
    """
    run_directory, progress = RunDirectory(run), progress or Progress()
    if is_export(run_directory.path):
        return _verify_export(run_directory.path, progress)
    passes, frames = compute_pass_statistics(run_directory), list(run_directory.frames)
    problems_by_frame = parallel_map(lambda frame: _check_frame(run_directory, frame), frames)
    problems = [
        problem
        for frame_problems in progress.track(problems_by_frame, "Verifying", len(frames))
        for problem in frame_problems
    ]
    calibration_names = {frame.calibration for frame in frames if frame.calibration}
    checks: list[Callable[[], object]] = [
        *(
            partial(Calibration.load, run_directory.get_calibration_directory(name))
            for name in calibration_names
        ),
        *(partial(read_curves, path.parent) for path in run_directory.path.glob(_CURVES_PATTERN)),
        partial(read_results, run_directory),
    ]
    for check in checks:
        try:
            check()
        except InputError as error:
            problems.append(str(error))
    model_problems, unchecked_notes = _check_models(run_directory)
    problems += model_problems

    registry = Registry(plugins)
    try:
        with report_damage(run_directory.path / "run.json"):
            recipe = load_stored_recipe(run_directory, data, registry)
        if missing_roots := [root for root in recipe.roots if not root.exists()]:
            raise InputError(f"{missing_roots[0]} does not exist. Pass its new path with --data.")
    except InputError as error:
        if data:
            raise
        unchecked_notes.append(f"The sources were not checked: {error}")
        incomplete_passes = [entry for entry in passes if entry["stored"] < entry["wanted"]]
        problems += [
            f"{entry['name']} has {entry['stored']} of {entry['wanted']} frames."
            for entry in incomplete_passes
        ]
    else:
        problems += _check_sources(run_directory, recipe, registry, progress)
    return {
        "ok": not problems,
        "frames": len(frames),
        "problems": problems,
        "unchecked": " ".join(unchecked_notes) or None,
    }


def _verify_export(directory: Path, progress: Progress) -> VerificationResult:
    manifest = read_export_manifest(directory)
    checksums = {directory / name: checksum for name, checksum in manifest["files"].items()}
    outcomes = parallel_map(lambda path: check_exported_file(path, checksums[path]), checksums)
    problems = [*filter(None, progress.track(outcomes, "Verifying", len(checksums)))]
    added_names = [
        path.relative_to(directory).as_posix()
        for path in scan_directory(directory).files
        if path not in checksums and path != directory / EXPORT_MANIFEST_NAME
    ]
    note = f"These files are not part of the export: {format_truncated_list(added_names)}."
    return {
        "ok": not problems,
        "frames": len(manifest["frames"]),
        "problems": problems,
        "unchecked": note if added_names else None,
    }


def _check_models(run_directory: RunDirectory) -> tuple[list[str], list[str]]:
    """Return the problems of the models and checkpoints, and a note on those with no checksum."""
    current_paths = list_finished_models(run_directory).values()
    checkpoint_paths = sorted(run_directory.path.glob("models/*/*/training/*.safetensors"))
    problems, unchecked_names = [], []
    for path in dict.fromkeys(
        [*current_paths, *run_directory.list_model_files(), *checkpoint_paths]
    ):
        try:
            if not verify_model(path):
                unchecked_names.append(path.relative_to(run_directory.path).as_posix())
        except InputError as error:
            problems.append(str(error))
    note = (
        "These files have no checksum, so their tensors are unchecked: "
        f"{format_truncated_list(unchecked_names)}."
    )
    return problems, [note] if unchecked_names else []


def _check_frame(run_directory: RunDirectory, frame: Frame) -> list[str]:
    problems = []
    for path, expected_checksum in run_directory.list_frame_files(frame).items():
        try:
            read_verified_bytes(path, expected_checksum)
        except InputError as error:
            problems.append(str(error))
    return problems


def _check_sources(
    run_directory: RunDirectory, recipe: Recipe, registry: Registry, progress: Progress
) -> list[str]:
    try:
        reader = RunReader(run_directory)
        index = build_run_index(recipe, registry, reader, progress)
    except InputError as error:
        return [str(error)]
    problems = [
        f"The source {record} has changed since it was captured."
        for record in find_changed_sources(index, reader)
    ]
    for pass_name in recipe.passes_by_name:
        if missing_ids := [
            str(record)
            for record in index.expected_records[pass_name]
            if not reader.get_frame(record, pass_name)
        ]:
            problems.append(
                f"{pass_name} is missing {len(missing_ids)} frames: "
                f"{format_truncated_list(missing_ids)}."
            )
    return problems + list(index.skipped.reasons.values())
