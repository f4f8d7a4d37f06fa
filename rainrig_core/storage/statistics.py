"""Summary statistics and provenance of a run."""

from collections import Counter
from statistics import fmean
from typing import Any, TypedDict

from rainrig_core.storage.run_directory import RunDirectory


class PassStatistics(TypedDict):
    """The capture progress of one pass."""

    name: str
    stored: int
    """The number of stored frames."""
    wanted: int
    """The expected number of frames."""
    retakes: dict[str, int]
    """The number of rejected exposures, by reason."""
    coverage: float | None
    """The mean fraction of a frame that water covers, or None if no frame records it."""


def compute_pass_statistics(run_directory: RunDirectory) -> list[PassStatistics]:
    rows: list[PassStatistics] = []
    for name, expected_count in run_directory.read_manifest()["wanted"].items():
        checks = [frame.checks for frame in run_directory.frames if frame.pass_name == name]
        coverages = [
            frame_checks["coverage"] for frame_checks in checks if "coverage" in frame_checks
        ]
        rows.append(
            {
                "name": name,
                "stored": len(checks),
                "wanted": expected_count,
                "retakes": dict(
                    Counter(
                        reason
                        for frame_checks in checks
                        for reason in frame_checks.get("retakes", ())
                    )
                ),
                "coverage": fmean(coverages) if coverages else None,
            }
        )
    return rows


def describe_provenance(manifest: dict[str, Any]) -> str:
    """Describe the simulated or rendered parts of a run. The result is empty if there are none."""
    parts = []
    if any(dataset.get("simulated") for dataset in manifest["datasets"].values()):
        parts.append("the pictures are drawn")
    if any(device.get("simulated") for device in manifest.get("devices", {}).values()):
        parts.append("the rig and its rain are simulated")
    if rendered := [
        pass_entry["name"] for pass_entry in manifest["recipe"]["passes"] if pass_entry.get("rain")
    ]:
        names = " and ".join(rendered) if len(rendered) <= 2 else f"{len(rendered)} passes"
        parts.append(f"the rain of {names} is rendered")
    if any(pass_entry.get("effects") for pass_entry in manifest["recipe"]["passes"]):
        parts.append("the weather in the air is rendered")
    text = f"T{', and '.join(parts)[1:]}." if parts else ""
    inherited = (dataset.get("provenance", "") for dataset in manifest["datasets"].values())
    text = " ".join(filter(None, dict.fromkeys([text, *inherited])))
    if manifest["demo"]:
        return f"This is a demo run. {text} For a real dataset, give --data DIR."
    return text
