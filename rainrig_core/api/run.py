"""`rainrig run`: running the stages of a recipe."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rainrig_core.api.remake import list_remake_problems
from rainrig_core.api.run_setup import lock_run_directory, open_validated_run, record_start
from rainrig_core.data.indexing import build_run_index
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import InputError, suggest_name
from rainrig_core.evaluation.metric_spec import create_metric_specs
from rainrig_core.evaluation.results import RunResults
from rainrig_core.evaluation.run_evaluation import evaluate_run
from rainrig_core.evaluation.split_validation import check_scored_split
from rainrig_core.interfaces.progress import Progress
from rainrig_core.models.inference import apply_models
from rainrig_core.models.preparation import ModelPreparer, create_model_preparers
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.loading import DatasetRoots, load_experiment
from rainrig_core.recipe.stored_document import find_stored_directory
from rainrig_core.recipe.stored_selection import inherit_selection
from rainrig_core.report.notices import list_score_warnings
from rainrig_core.report.run_page import write_report
from rainrig_core.report.templating import is_replaceable_page
from rainrig_core.selection.shards import Shard
from rainrig_core.storage.export_manifest import read_provenance
from rainrig_core.storage.run_directory import RunDirectory, move_to_unused_name
from rainrig_core.storage.run_state import record_failure, withdraw_results
from rainrig_core.storage.statistics import describe_provenance
from rainrig_core.tasks import TASKS, TaskSpec

STAGES = ("calibrate", "capture", *(task.stage for task in TASKS), "evaluate", "report")
_SHARD_STAGES = ("calibrate", "capture", "report")


@dataclass(frozen=True)
class RunSummary:
    """The outcome of `run`."""

    folder: Path
    """The run directory."""
    provenance: str
    """A description of what is simulated in the run. Empty if nothing is."""
    results: RunResults = field(default_factory=RunResults)
    """As in `results.json`. Empty if the run stopped before `evaluate`."""
    report: Path | None = None
    problems: list[str] = field(default_factory=list)
    """The reasons why the run is incomplete."""

    @property
    def complete(self) -> bool:
        return not self.problems

    def to_json(self) -> dict[str, Any]:
        """Return the fields and `complete` as JSON values."""
        report = self.report and str(self.report)
        return vars(self) | {
            "folder": str(self.folder),
            "report": report,
            "complete": self.complete,
        }


def run(
    recipe: Path | str,
    *,
    rig: Path | str | None = None,
    data: DatasetRoots | None = None,
    out: Path | str | None = None,
    limit: int | None = None,
    until: str = "report",
    shard: str | None = None,
    device: str | None = None,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> RunSummary:
    """Run a recipe. The same call again resumes it, and redoes only what has changed.

    Args:
        recipe: A recipe file, the name of a shipped recipe, or a run or an export to remake.
        rig: A rig file, or the name of a shipped rig. It replaces the recipe's.
        data: The dataset's root directory, or a root for each dataset name.
        out: The run directory. By default it is under `runs`, and named after the recipe.
        limit: The maximum number of images from each dataset.
        until: The last stage: calibrate, capture, derain, segment, detect, evaluate or report.
        shard: A part of the capture, such as "2/3". Models run only after the shards are merged.
        device: The torch device for all models. It overrides the recipe's.
        settings: Overrides of recipe keys, each as `key=value`.
        plugins: Python files that register more plugins.
        progress: The receiver of notes, warnings and progress.

    Returns:
        The run's directory, results and report, and the problems that left it incomplete.

    Raises:
        InputError: An argument, the recipe or a dataset is invalid, or conflicts with `out`.
        RainRigError: A device, a model or the disk failed. The stored files are intact.
    """
    if until not in STAGES:
        raise InputError(f"--until: there is no stage '{until}'. {suggest_name(until, STAGES)}")
    stages, progress = STAGES[: STAGES.index(until) + 1], progress or Progress()
    parsed_shard = None if shard is None else Shard.from_string(shard)
    if parsed_shard:
        stages = tuple(stage for stage in stages if stage in _SHARD_STAGES)
    tasks = [task for task in TASKS if task.stage in stages]
    experiment = load_experiment(
        recipe, rig=rig, data=data, limit=limit, settings=settings, plugins=plugins
    )
    run_directory = RunDirectory(out or experiment.get_default_directory(parsed_shard))
    experiment = inherit_selection(experiment, run_directory)
    if not is_main_process():
        _join_distributed_training(experiment, run_directory, tasks, device)
        return RunSummary(run_directory.path, "")
    remake_source = find_stored_directory(recipe)
    original = remake_source and read_provenance(remake_source)
    with lock_run_directory(experiment, run_directory, progress):
        index, reader = open_validated_run(experiment, run_directory, progress, parsed_shard)
        preparers = create_model_preparers(
            experiment, index, reader, progress, tasks, device=device
        )
        metric_specs = []
        if "evaluate" in stages:
            check_scored_split(preparers, experiment.recipe, index, reader, progress)
            metric_specs = create_metric_specs(
                experiment.recipe.evaluate.metrics, experiment.registry, device
            )
        _check_requirements(preparers)
        _withdraw_report(run_directory.report_path, progress)
        withdraw_results(run_directory)
        record_start(experiment, run_directory, index)
        with record_failure(run_directory):
            reader.sources.save_features()
            with run_directory.record_timing("capture"):
                if "capture" in stages:
                    _capture_frames(experiment, index, reader, progress)
                else:
                    _calibrate_rig(experiment, run_directory, progress)
            caches = apply_models(preparers, index, reader, progress, is_trial=limit is not None)
            results = RunResults()
            if "evaluate" in stages:
                with run_directory.record_timing("evaluate"):
                    results = evaluate_run(
                        caches, metric_specs, experiment.recipe, index, reader, progress
                    )
            problems = []
            if remake_source and original and "capture" in stages:
                is_partial = bool(limit or shard)
                problems = list_remake_problems(
                    remake_source, original, run_directory, progress, is_partial=is_partial
                )
            return _finish_run(
                run_directory, index, results, problems, progress, "report" in stages
            )


def is_main_process() -> bool:
    """Return False only in a torchrun process whose rank is not 0."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def _join_distributed_training(
    experiment: Experiment,
    run_directory: RunDirectory,
    tasks: list[TaskSpec[Any]],
    device: str | None,
) -> None:
    reader, progress = RunReader(run_directory), Progress()
    index = build_run_index(experiment.recipe, experiment.registry, reader, progress)
    preparers = create_model_preparers(experiment, index, reader, progress, tasks, device=device)
    for preparer in preparers:
        if preparer.trainer:
            preparer.trainer.join_distributed_training()


def _check_requirements(preparers: list[ModelPreparer]) -> None:
    messages = [
        message for preparer in preparers for message in preparer.list_missing_requirements()
    ]
    if messages:
        raise InputError("\n".join(messages))


def _withdraw_report(path: Path, progress: Progress) -> None:
    if is_replaceable_page(path):
        path.unlink(missing_ok=True)
    else:
        kept_path = move_to_unused_name(path, path.with_stem("edited_report"))
        progress.note(f"{path} was edited, and is kept as {kept_path}.")


def _calibrate_rig(experiment: Experiment, run_directory: RunDirectory, progress: Progress) -> None:
    if experiment.recipe.captured_passes:
        from rainrig_core.capture.session import calibrate_cameras
        from rainrig_core.report.calibration_page import write_calibration_page

        for name in calibrate_cameras(experiment, run_directory, progress):
            write_calibration_page(run_directory.get_calibration_directory(name))


def _capture_frames(
    experiment: Experiment, index: RunIndex, reader: RunReader, progress: Progress
) -> None:
    # Both imports are slow, so each is made only for its own kind of pass.
    if experiment.recipe.captured_passes:
        from rainrig_core.capture.session import capture_passes

        capture_passes(experiment, index, reader, progress)
    if any(settings.is_rendered for settings in experiment.recipe.passes):
        from rainrig_core.rendering.passes import render_passes

        render_passes(experiment, index, reader, progress)


def _finish_run(
    run_directory: RunDirectory,
    index: RunIndex,
    results: RunResults,
    problems: list[str],
    progress: Progress,
    with_report: bool,
) -> RunSummary:
    for warning in list_score_warnings(results):
        progress.warn(warning)
    problems += [f"{name} was skipped. {reason}" for name, reason in index.skipped.reasons.items()]
    if results.get("models") and not (
        results["footage"] or any(dataset["images"] for dataset in results["datasets"].values())
    ):
        problems.append("Nothing was scored: every image is unreadable or was trained on.")
    state = "incomplete" if problems else "complete" if results else "stopped"
    run_directory.update_manifest(skipped=index.skipped.reasons, state=state, error=None)
    report_path = write_report(run_directory.path) if with_report else None
    provenance = describe_provenance(run_directory.read_manifest())
    return RunSummary(run_directory.path, provenance, results, report_path, problems)
