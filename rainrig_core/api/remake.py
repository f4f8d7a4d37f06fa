"""Comparing a remade run with the run or export that it was made from."""

from collections import defaultdict
from pathlib import Path

from rainrig_core.errors import format_truncated_list
from rainrig_core.interfaces.progress import Progress
from rainrig_core.storage.export_manifest import FrameSummary, Provenance, summarize_frame
from rainrig_core.storage.run_directory import RunDirectory


def list_remake_problems(
    source: Path,
    original: Provenance,
    run_directory: RunDirectory,
    progress: Progress,
    *,
    is_partial: bool,
) -> list[str]:
    """Return a message for each kind of difference. If `is_partial`, frames may be missing."""
    names_by_difference, compared_count = defaultdict(list), 0
    for expected in original["frames"]:
        key = expected["pass_name"], expected["dataset"], expected["id"]
        frame = run_directory.frames.get_frame(*key)
        if frame is None and not is_partial:
            names_by_difference["were not remade"].append("/".join(key))
        elif frame and (difference := _describe_difference(expected, summarize_frame(frame))):
            names_by_difference[difference].append("/".join(key))
        elif frame and frame.renderer_version:
            compared_count += 1
    if not names_by_difference:
        progress.note(f"{compared_count:,} rendered frames are identical to those of {source}.")
    versions = ", ".join(f"{name} {version}" for name, version in original["versions"].items())
    return [
        f"{len(names):,} frames of {source}, which was made with {versions}, {difference}: "
        f"{format_truncated_list(names)}."
        for difference, names in names_by_difference.items()
    ]


def _describe_difference(expected: FrameSummary, actual: FrameSummary) -> str | None:
    if actual["source_checksum"] != expected["source_checksum"]:
        return "had another source image"
    if actual["split"] != expected["split"]:
        return "were in another split"
    # No two photographs are identical.
    if expected["renderer_version"] is None or actual["checksum"] == expected["checksum"]:
        return None
    if actual["renderer_version"] != expected["renderer_version"]:
        return f"had the different rain of renderer version {expected['renderer_version']}"
    return "differ from the remade ones"
