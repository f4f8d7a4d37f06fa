"""`rainrig plan`: the estimated duration and disk usage of a run."""

import math
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from shutil import disk_usage
from statistics import fmean, median
from typing import TypedDict, cast

from rainrig_core.api.run_setup import open_validated_run
from rainrig_core.capture import resolution_loss
from rainrig_core.capture.coverage_meter import MAX_PROBE_INTERVAL
from rainrig_core.capture.pending_passes import PendingPass, list_pending_passes
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.errors import PictureError
from rainrig_core.evaluation.split_validation import check_scored_split
from rainrig_core.interfaces.devices import Bench, Geometry
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import encode_image
from rainrig_core.models.preparation import create_model_preparers
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.loading import DatasetRoots, load_experiment
from rainrig_core.recipe.schema import Pass
from rainrig_core.recipe.stored_selection import inherit_selection
from rainrig_core.selection.shards import Shard
from rainrig_core.storage.run_directory import RunDirectory

_ASSUMED_SHOT_S = 1.5  # DSLR bodies take 1.1 to 2 s over USB
_CALIBRATION_SHOT_COUNT = 100
_SIZE_SAMPLE_COUNT = 8
_NOISE_SIZE_FACTOR = 1.2  # a photo's noise compresses worse than its source


class PassPlan(TypedDict):
    """The frame counts of one pass: `wanted` in total, and `left` to capture or render."""

    name: str
    wanted: int
    left: int


class TrainingEstimate(TypedDict):
    """The estimated training duration of one model."""

    model: str
    hours: float | None
    """None if the model gives no estimate."""
    trained: bool
    """Whether the run already has a trained file of this model."""


class RunPlan(TypedDict):
    """The result of `plan`."""

    folder: str
    """The run directory."""
    demo: bool
    pictures: dict[str, int]
    """The number of selected images, by dataset name."""
    passes: list[PassPlan]
    frames: int
    """The number of remaining frames in all passes."""
    shot_s: float
    shot_s_measured: bool
    """Whether `shot_s` is measured from the run's frames, rather than assumed."""
    hours: float
    """The remaining duration of calibration and capture."""
    disk_bytes: int
    free_bytes: int
    training: list[TrainingEstimate]
    missing: list[str]
    """A message for each missing requirement, such as pretrained weights."""
    resolution: str | None
    """The resolution that the largest images lose on the display, or the display that they need."""


def plan(
    recipe: Path | str,
    *,
    rig: Path | str | None = None,
    data: DatasetRoots | None = None,
    out: Path | str | None = None,
    limit: int | None = None,
    shard: str | None = None,
    device: str | None = None,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
) -> RunPlan:
    """Estimate the remaining work of a run, without opening a rig device or writing a file.

    Args:
        recipe: A recipe file, or the name of a shipped recipe.
        rig: A rig file or shipped name, which replaces the recipe's rig.
        data: The dataset root, or a mapping from dataset names to roots.
        out: The run directory. The default is `runs/<recipe>`.
        limit: The maximum number of images from each dataset.
        shard: The shard to plan, such as "2/3".
        device: The torch device for all models, which overrides the recipe's.
        settings: `KEY=VALUE` overrides of the recipe.
        plugins: Python files that define additional plugins.

    Returns:
        Frame counts, durations, disk usage and missing requirements.

    Raises:
        InputError: An argument or the recipe is invalid, or conflicts with the run in `out`.
    """
    experiment = load_experiment(
        recipe, rig=rig, data=data, limit=limit, settings=settings, plugins=plugins
    )
    parsed_shard = None if shard is None else Shard.from_string(shard)
    run_directory = RunDirectory(out or experiment.get_default_directory(parsed_shard))
    experiment = inherit_selection(experiment, run_directory)
    progress = Progress()
    index, reader = open_validated_run(experiment, run_directory, progress, parsed_shard)
    preparers = []
    if not parsed_shard:
        preparers = create_model_preparers(experiment, index, reader, progress, device=device)
        check_scored_split(preparers, experiment.recipe, index, reader, progress)
    pending_passes = list_pending_passes(experiment, index, reader)
    expected_records = index.expected_records
    remaining_counts = {
        name: len(reader.list_missing_records(name, expected_records[name]))
        for name, pass_settings in experiment.recipe.passes_by_name.items()
        if pass_settings.is_rendered
    }
    remaining_counts |= {
        pending_pass.name: len(pending_pass.records_to_capture) for pending_pass in pending_passes
    }
    frame_count = sum(remaining_counts.values())
    measured_s = _measure_shot_seconds(experiment, run_directory)
    shot_s = measured_s or _ASSUMED_SHOT_S
    setups = {
        repr(experiment.get_imaging_devices(pending_pass.settings))
        for pending_pass in pending_passes
        if pending_pass.records_to_capture
    }
    calibration_s = (
        0 if len(run_directory.frames) else len(setups) * _CALIBRATION_SHOT_COUNT * (shot_s + 0.4)
    )
    capture_s = sum(
        _estimate_capture_seconds(experiment, pending_pass, shot_s)
        for pending_pass in pending_passes
    )
    existing_directory = next(
        path
        for path in (run_directory.path, *run_directory.path.absolute().parents)
        if path.exists()
    )
    return {
        "folder": str(run_directory.path),
        "demo": experiment.is_demo,
        "pictures": {name: len(records) for name, records in index.records.items()},
        "passes": [
            {"name": name, "wanted": len(records), "left": remaining_counts[name]}
            for name, records in expected_records.items()
        ],
        "frames": frame_count,
        "shot_s": shot_s,
        "shot_s_measured": measured_s is not None,
        "hours": (calibration_s + capture_s) / 3600,
        "disk_bytes": round(frame_count * _estimate_frame_bytes(index, reader)),
        "free_bytes": disk_usage(existing_directory).free,
        "training": [
            cast(TrainingEstimate, preparer.trainer.estimate_training())
            for preparer in preparers
            if preparer.trainer
        ],
        "missing": [
            message for preparer in preparers for message in preparer.list_missing_requirements()
        ],
        "resolution": _describe_resolution(experiment, reader, pending_passes),
    }


def _describe_resolution(
    experiment: Experiment, reader: RunReader, pending_passes: list[PendingPass]
) -> str | None:
    if not (size := resolution_loss.find_largest_size(reader, pending_passes)):
        return None
    entry = experiment.get_device_entry("display", pending_passes[0].settings)
    display = experiment.registry.create_plugin("display", entry.use, entry.options)
    if not display.simulated:  # its size is unknown until it is opened
        return (
            f"Images of {size[0]}x{size[1]} keep their resolution only on a display that is about "
            "50 pixels wider and taller. A smaller display shows them downscaled."
        )
    display.attach(Bench(VirtualClock(), experiment.recipe.seed, Geometry(), lambda _: None))
    with closing(display):
        display.open()
        per_screen = experiment.recipe.capture.per_screen
        shown_size = resolution_loss.estimate_shown_size(size, display.size, per_screen)
    return resolution_loss.describe_resolution_loss(size, shown_size)


def _estimate_capture_seconds(
    experiment: Experiment, pending_pass: PendingPass, shot_s: float
) -> float:
    screen_count = len(pending_pass.records_to_capture) / experiment.recipe.capture.per_screen
    shot_count = screen_count * (1 + _estimate_probes_per_screen(pending_pass.settings))
    spray = pending_pass.settings.spray
    if not spray or not shot_count:
        return shot_count * shot_s
    spraying_s, idle_s = spray.soak_s + shot_count * shot_s, 0.0
    if spray.regime == "bursts":
        burst_count = screen_count / spray.hold_frames
        spraying_s = spray.soak_s + burst_count * spray.burst_s
        idle_s = shot_count * shot_s + burst_count * spray.pause_s
    return max(spraying_s + idle_s, spraying_s / spray.max_duty)


def _estimate_probes_per_screen(settings: Pass) -> float:
    """Return the number of probe shots for each screen, if the coverage changes slowly."""
    spray = settings.spray
    if not spray:
        return 0
    if settings.accessories or spray.regime == "coverage":
        return 1
    if spray.regime == "bursts":
        return math.ceil(spray.hold_frames / MAX_PROBE_INTERVAL) / spray.hold_frames
    return 1 / MAX_PROBE_INTERVAL


def _measure_shot_seconds(experiment: Experiment, run_directory: RunDirectory) -> float | None:
    # The median excludes occasional probes, but not a probe before every frame.
    shots_per_frame = {
        name: 1 + int(_estimate_probes_per_screen(settings))
        for name, settings in experiment.recipe.passes_by_name.items()
    }
    shot_counts = {
        datetime.fromisoformat(frame.time): shots_per_frame.get(frame.pass_name, 1)
        for frame in run_directory.frames
        if frame.calibration
    }
    intervals_s = [
        (end - start).total_seconds() / shot_counts[end]
        for start, end in pairwise(sorted(shot_counts)[-200:])
    ]
    return median(intervals_s) if len(intervals_s) >= 10 else None


def _estimate_frame_bytes(index: RunIndex, reader: RunReader) -> float:
    records, sizes = list(index), []
    for record in records[:: max(1, len(records) // _SIZE_SAMPLE_COUNT)]:
        with suppress(PictureError):
            sizes.append(len(encode_image(reader.sources.read_image(record)[0])))
    return _NOISE_SIZE_FACTOR * fmean(sizes or [0])
