"""`rainrig status`: the state of a run directory."""

from pathlib import Path
from typing import TypedDict

from rainrig_core.errors import InputError
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.run_state import get_state, list_finished_models, read_results
from rainrig_core.storage.statistics import (
    PassStatistics,
    compute_pass_statistics,
    describe_provenance,
)


class RunStatus(TypedDict):
    """The result of `status`."""

    name: str
    provenance: str
    """A description of the simulated parts of the run. Empty if there are none."""
    state: str
    """One of running, stopped, interrupted, failed, incomplete and complete."""
    error: str | None
    running: bool
    captured: bool
    """Whether every pass has all of its frames."""
    passes: list[PassStatistics]
    models: list[str]
    """The names of the current recipe's trained models."""
    kept_models: list[str]
    """The relative paths of the other model files in the run."""
    evaluated: bool
    skipped: dict[str, str]
    """The reason for each skipped image."""


def status(run: Path | str) -> RunStatus:
    """Return the state and progress of a run, which may still be running.

    Args:
        run: The run directory.

    Returns:
        The run's state, frame counts and models.

    Raises:
        InputError: `run` is not a run, or its manifest or frame index is corrupt.
    """
    run_directory = RunDirectory(run)
    manifest = run_directory.read_manifest()
    passes = compute_pass_statistics(run_directory)
    is_running = run_directory.is_locked()
    model_paths = list_finished_models(run_directory)
    is_evaluated, error = False, manifest.get("error")
    try:
        is_evaluated = bool(read_results(run_directory))
    except InputError as read_error:
        error = str(read_error)
    return {
        "name": manifest["name"],
        "provenance": describe_provenance(manifest),
        "state": "running" if is_running else get_state(run_directory),
        "error": error,
        "running": is_running,
        "captured": all(statistics["stored"] >= statistics["wanted"] for statistics in passes),
        "passes": passes,
        "models": [name for name, path in model_paths.items() if path.exists()],
        "kept_models": [
            path.relative_to(run_directory.path).as_posix()
            for path in run_directory.list_model_files()
            if path not in model_paths.values()
        ],
        "evaluated": is_evaluated,
        "skipped": manifest["skipped"],
    }
