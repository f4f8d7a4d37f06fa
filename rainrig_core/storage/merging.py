"""`rainrig merge`: combining the shards of a capture into one run."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from rainrig_core.errors import InputError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import write_atomically
from rainrig_core.media.files import expand_path, require_outside_datasets
from rainrig_core.storage.destination import stage_directory
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.journal import Journal
from rainrig_core.storage.resume_validation import list_differences
from rainrig_core.storage.run_directory import RunDirectory, read_verified_bytes
from rainrig_core.workers import parallel_map


class MergeSummary(TypedDict):
    """The result of `merge`."""

    frames: int
    """The frame count of the merged run."""
    missing: int
    """The number of expected frames that no shard contains."""


def merge(
    parts: Iterable[Path | str], out: Path | str, *, progress: Progress | None = None
) -> MergeSummary:
    """Copy all the shards of a capture into a new run. The shards are not modified.

    Args:
        parts: The run directory of each shard.
        out: The output directory, which must be new or empty.
        progress: The receiver of progress messages. By default they are logged.

    Returns:
        The counts of merged and missing frames.

    Raises:
        InputError: A shard is missing, duplicated, running, damaged or incompatible, or `out` is
            not empty or is inside a dataset.
        RainRigError: The output cannot be written.
    """
    shards, progress = [RunDirectory(part) for part in parts], progress or Progress()
    _check_shards(shards)
    shards.sort(key=lambda shard: shard.read_manifest()["shard"]["index"])
    manifests = [shard.read_manifest() for shard in shards]
    for shard in shards[1:]:
        _check_compatibility(shards[0], shard)
    out = expand_path(out)
    for shard in shards:
        require_outside_datasets(out, _list_dataset_roots(shard))
    with stage_directory(out, "run.json") as staging_directory:
        merged = RunDirectory(staging_directory)
        for number, shard in enumerate(shards, start=1):
            if shard.is_locked():
                raise InputError(f"{shard.path} is still running.")
            _copy_shard(shard, merged, number, progress)
        expected_counts = sum(
            (Counter(manifest["wanted"]) for manifest in manifests), Counter[str]()
        )
        merged.update_manifest(
            **manifests[0]
            | {
                "shard": None,
                "wanted": {name: expected_counts[name] for name in manifests[0]["wanted"]},
                "skipped": {
                    name: reason
                    for manifest in manifests
                    for name, reason in manifest["skipped"].items()
                },
                "merged_from": [
                    {"rig": manifest["protocol"]["rig"], "devices": manifest.get("devices", {})}
                    for manifest in manifests
                ],
            }
        )
        return {
            "frames": len(merged.frames),
            "missing": expected_counts.total() - len(merged.frames),
        }


def _list_dataset_roots(shard: RunDirectory) -> list[Path]:
    """Return each `root` of the recipe, and any ancestor that the frames' ids are relative to."""
    entries = shard.read_manifest()["recipe"]["dataset"]
    roots = [Path(entry["root"]).absolute() for entry in entries if entry.get("root")]
    sample_ids = {frame.dataset: frame.id for frame in shard.frames}.values()
    return roots + [
        ancestor
        for root in roots
        for ancestor in root.parents
        for sample_id in sample_ids
        if (path := ancestor / sample_id).is_relative_to(root) and path.is_file()
    ]


def _check_shards(runs: Sequence[RunDirectory]) -> None:
    runs_by_index: dict[int, RunDirectory] = {}
    shard_counts = set()
    for run in runs:
        if not (shard := run.read_manifest().get("shard")):
            raise InputError(f"{run.path} is not a shard: it was not run with --shard.")
        if (duplicate := runs_by_index.setdefault(shard["index"], run)) is not run:
            raise InputError(f"{duplicate.path} and {run.path} are both shard {shard['index']}.")
        shard_counts.add(shard["count"])
    if len(shard_counts) != 1:
        raise InputError("Expected the shards of one capture, all with the same shard count.")
    shard_count = shard_counts.pop()
    if missing := sorted(set(range(1, shard_count + 1)) - runs_by_index.keys()):
        raise InputError(f"Shard {missing[0]}/{shard_count} is missing.")


def _check_compatibility(first: RunDirectory, other: RunDirectory) -> None:
    """Raise `InputError` if the protocols differ, or if only one of the rigs is simulated."""

    def get_compared_fields(run: RunDirectory) -> dict[str, Any]:
        manifest = run.read_manifest()
        protocol, devices = manifest["protocol"], manifest.get("devices", {}).values()
        passes = {
            name: options | dict.fromkeys(("camera", "display", "sprayer"))
            for name, options in protocol["passes"].items()
        }
        return {
            "seed": protocol["seed"],
            "datasets": sorted(protocol["dataset"]),
            "dataset": protocol["dataset"],
            "pass names": sorted(passes),
            "passes": passes,
            "rectify": manifest["recipe"]["capture"]["rectify"],
            "image selection": manifest["shard"]["pictures"],
        } | ({"simulated rig": any(device["simulated"] for device in devices)} if devices else {})

    defaults: dict[str, Any] = {}
    for run in (first, other):
        defaults |= run.read_manifest()["protocol"].get("defaults", {})
    first_fields, other_fields = get_compared_fields(first), get_compared_fields(other)
    if differences := list(list_differences("", first_fields, other_fields, defaults)):
        raise InputError(
            f"{first.path} and {other.path} are incompatible:\n  " + "\n  ".join(differences)
        )


def _copy_shard(
    shard: RunDirectory, merged: RunDirectory, shard_index: int, progress: Progress
) -> None:
    # Two benches with one rig file give their calibrations the same name.
    def get_calibration_name(calibration: str) -> str:
        return f"{calibration}-shard{shard_index}"

    def copy_frame(frame: Frame) -> Frame:
        for path, expected in shard.list_frame_files(frame).items():
            if not path.is_relative_to(shard.path) or ".." in path.relative_to(shard.path).parts:
                raise InputError(f"{shard.path} names a file outside itself: {path}.")
            write_atomically(
                merged.path / path.relative_to(shard.path), read_verified_bytes(path, expected)
            )
        return replace(
            frame, calibration=frame.calibration and get_calibration_name(frame.calibration)
        )

    for calibration in shard.path.glob("calibration/*"):
        shutil.copytree(
            calibration, merged.get_calibration_directory(get_calibration_name(calibration.name))
        )
    if (shard.path / "photos").is_dir():  # with the companion files, such as RAW beside JPEG
        shutil.copytree(shard.path / "photos", merged.path / "photos", dirs_exist_ok=True)
    frames = list(shard.frames)
    merged.frames.add_frames(
        *progress.track(parallel_map(copy_frame, frames), f"Merging {shard.path}", len(frames))
    )
    for name in ("sources.jsonl", "looks.jsonl", "timings.jsonl"):
        Journal(merged.path / name).append_records(*Journal(shard.path / name))
