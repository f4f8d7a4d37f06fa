"""Locking a run directory, validating it against a recipe, and recording the start of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from platform import python_version

import cv2

from rainrig_core.data.indexing import build_run_index, find_changed_sources
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.data.source_roots import list_enclosing_roots
from rainrig_core.errors import InputError, RainRigError, format_truncated_list
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media.files import require_outside_datasets
from rainrig_core.recipe.device_validation import validate_devices
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.selection.shards import Shard
from rainrig_core.storage.calibration_names import record_earlier_setups
from rainrig_core.storage.resume_validation import require_same_protocol, to_json_value
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.tasks import TASKS

_RECORDED_LIBRARIES = ("rainrig", "numpy", "numba", "pillow", "torch")


@contextmanager
def lock_run_directory(
    experiment: Experiment, run_directory: RunDirectory, progress: Progress
) -> Iterator[None]:
    """Hold the run's write lock, and convert an `OSError` to a `RainRigError` with its path."""
    for problem in (*experiment.registry.problems, *experiment.registry.list_name_conflicts()):
        progress.warn(problem)
    require_outside_datasets(run_directory.path, experiment.recipe.roots)
    if experiment.is_demo:
        progress.note("Demo run: no dataset root is given, so the recipe's `demo:` settings apply.")
    try:
        with run_directory.acquire_lock():
            yield
    except OSError as error:
        raise RainRigError(
            f"{error.filename or run_directory.path}: {error.strerror or error}. "
            "The stored files are intact; once that is fixed, the same command resumes."
        ) from error


def open_validated_run(
    experiment: Experiment, run_directory: RunDirectory, progress: Progress, shard: Shard | None
) -> tuple[RunIndex, RunReader]:
    """Raise `InputError` if the recipe, `shard` or source images conflict with the stored run."""
    path = run_directory.path
    require_same_protocol(run_directory, experiment.protocol)
    stored_frames = run_directory.frames if run_directory.exists() else ()
    validate_devices(experiment, {frame.pass_name for frame in stored_frames})
    stored_shard = (
        Shard.from_manifest(run_directory.read_manifest()) if run_directory.exists() else None
    )
    if stored_shard and stored_shard != shard:
        raise InputError(
            f"{path} is shard {stored_shard}. "
            f"Give --shard {stored_shard}, or join the shards with `rainrig merge`."
        )
    if shard and not stored_shard and len(run_directory.frames):
        raise InputError(f"{path} is a run that was started without --shard. Choose another --out.")
    reader = RunReader(run_directory)
    index = build_run_index(experiment.recipe, experiment.registry, reader, progress, shard)
    samples = (record.sample for record in index)
    require_outside_datasets(path, list_enclosing_roots(experiment.recipe.roots, samples))
    if changed_sources := find_changed_sources(index, reader):
        raise InputError(
            f"{path} holds frames of images that have changed since: "
            f"{format_truncated_list(changed_sources)}. "
            "Restore them, or start a new run with --out."
        )
    return index, reader


def record_start(
    experiment: Experiment, run_directory: RunDirectory, index: RunIndex | None
) -> None:
    """Write the manifest. `index` is None for a run that only calibrates."""
    record_earlier_setups(run_directory, experiment.protocol)
    if run_directory.exists() and "state" not in (manifest := run_directory.read_manifest()):
        # The first release stored this run, and its models are recognized by these entries.
        entries = {task.stage: manifest["recipe"].get(task.stage, []) for task in TASKS}
        run_directory.update_manifest(legacy_entries=entries)
    datasets = index.datasets if index else {}
    expected_records = index.expected_records if index else {}
    library_versions = {name: version(name) for name in _RECORDED_LIBRARIES}
    run_directory.update_manifest(
        state="running" if index else "stopped",
        error=None,
        models={},
        name=experiment.name,
        demo=experiment.is_demo,
        recipe=to_json_value(experiment.recipe),
        protocol=experiment.protocol,
        datasets={
            name: {key: getattr(dataset, key) for key in ("terms", "simulated", "provenance")}
            for name, dataset in datasets.items()
        },
        wanted={pass_name: len(records) for pass_name, records in expected_records.items()},
        skipped={},
        shard=index.shard.to_manifest_entry(list(index)) if index and index.shard else None,
        versions={"python": python_version(), "opencv": cv2.__version__} | library_versions,
    )
