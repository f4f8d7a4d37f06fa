"""Whether a run has finished, and which of its results and models are current."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rainrig_core.digests import compute_digest
from rainrig_core.errors import InputError
from rainrig_core.storage.model_store import MODEL_FILE
from rainrig_core.storage.run_directory import RunDirectory, read_json, report_damage, write_json

_PREVIOUS_RESULTS = "previous_results.json"
_RESULT_LISTS = ("reconstruction", "segmentation", "models", "left_out", "examples")


def withdraw_results(run_directory: RunDirectory) -> None:
    """Move the results aside, since a rerun may invalidate them."""
    if run_directory.results_path.exists():
        run_directory.results_path.replace(run_directory.path / _PREVIOUS_RESULTS)


@contextmanager
def record_failure(run_directory: RunDirectory) -> Iterator[None]:
    """Record in the manifest an exception that ends the block."""
    try:
        yield
    except BaseException as error:
        is_failure = isinstance(error, Exception)
        with suppress(OSError, InputError):  # "running" with no lock also reads as interrupted
            run_directory.update_manifest(
                state="failed" if is_failure else "interrupted",
                error=(str(error) or type(error).__name__) if is_failure else None,
            )
        raise


def get_state(run_directory: RunDirectory) -> str:
    """Return running, complete, incomplete, stopped, failed or interrupted."""
    manifest = run_directory.read_manifest()
    state: str | None = manifest.get("state")  # the first release stored none
    if state == "running":
        return "running" if run_directory.is_locked() else "interrupted"
    if state not in (None, "complete"):
        return str(state)
    with suppress(InputError):
        if read_results(run_directory) and not manifest["skipped"]:
            return "complete"
    return "incomplete"


def read_results(run_directory: RunDirectory) -> dict[str, Any]:
    """Return the current results: empty if there are none. Damaged ones raise `InputError`."""
    if not run_directory.results_path.exists():
        return {}
    results = read_json(run_directory.results_path, dict[str, Any])
    expected_checksum = run_directory.read_manifest().get("results_checksum")
    has_lists = all(isinstance(results.get(key), list) for key in _RESULT_LISTS)
    if not has_lists or expected_checksum not in (None, compute_digest(results)):
        raise InputError(
            f"{run_directory.results_path} is damaged. Run the recipe again to rewrite it."
        )
    return results


def find_cached_results(run_directory: RunDirectory, fingerprint: str) -> dict[str, Any] | None:
    """Return the withdrawn results if they have `fingerprint` and are intact."""
    with suppress(InputError):
        results = read_json(run_directory.path / _PREVIOUS_RESULTS, dict[str, Any])
        is_intact = compute_digest(results) == run_directory.read_manifest().get("results_checksum")
        if is_intact and results["fingerprint"] == fingerprint:
            return results
    return None


def write_results(run_directory: RunDirectory, results: dict[str, Any]) -> None:
    is_unchanged = run_directory.read_manifest().get("results_checksum") == compute_digest(results)
    write_json(run_directory.results_path, results)
    run_directory.update_manifest(results_checksum=compute_digest(results))
    if is_unchanged:
        (run_directory.path / _PREVIOUS_RESULTS).unlink(missing_ok=True)


def record_model(run_directory: RunDirectory, name: str, directory: str, *, finished: bool) -> None:
    """Record that the latest run trains the model `name` in `directory`, a relative path."""
    record = {"directory": directory, "finished": finished}
    run_directory.update_manifest(
        models=run_directory.read_manifest().get("models", {}) | {name: record}
    )


def list_finished_models(run_directory: RunDirectory) -> dict[str, Path]:
    """Return the model files that the latest run trained or reused, by `<stage>/<name>`."""
    with report_damage(run_directory.path / "run.json"):
        return {
            name: run_directory.path / record["directory"] / MODEL_FILE
            for name, record in list_current_models(run_directory).items()
            if record["finished"]
        }


def list_current_models(run_directory: RunDirectory) -> dict[str, dict[str, Any]]:
    """Return what `record_model` stored since the latest run began, by `<stage>/<name>`."""
    if (models := run_directory.read_manifest().get("models")) is not None:
        return dict(models)
    return {  # the first release recorded none
        f"{path.parent.name}/{path.name}": {
            "directory": path.relative_to(run_directory.path).as_posix(),
            "finished": run_directory.get_model_path(path.parent.name, path.name).exists(),
        }
        for path in sorted(run_directory.path.glob("models/*/*/"))
    }
