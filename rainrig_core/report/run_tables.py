"""Tables of a run's passes, calibrations and timings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta

from rainrig_core.report.formatting import Record
from rainrig_core.report.tables import Table

_WORK_LABELS = {
    "capture": "Calibration and capture",
    "training": "Training",
    "derain": "Deraining",
    "segment": "Segmenting",
    "detect": "Detecting",
    "evaluate": "Scoring",
}


def create_passes_table(passes: Iterable[Record]) -> Table:
    rows = [
        [
            statistics["name"],
            f"{statistics['stored']} of {statistics['wanted']}",
            ", ".join(f"{count} {reason}" for reason, count in statistics["retakes"].items())
            or "0",
            "dry" if statistics["coverage"] is None else f"{statistics['coverage']:.0%}",
        ]
        for statistics in passes
    ]
    return Table("Capture", ["Pass", "Frames", "Retakes", "Mean coverage"], rows)


def create_calibration_table(calibrations: Mapping[str, Record]) -> Table:
    rows = [
        [
            name,
            f"{metadata['figures.dense_error_px']:.3f}",
            f"{metadata['figures.homography_error_px']:.2f}",
            f"{metadata['figures.colour_error_levels']:.2f}",
            f"{metadata['settle_s']:.3f}",
        ]
        for name, metadata in calibrations.items()
    ]
    header = [
        "Calibration",
        "Alignment error, px",
        "With a homography alone",
        "Colour error, levels",
        "Settle time, s",
    ]
    return Table("Calibration", header, rows, note="Errors are in the screen's pixels and levels.")


def create_timing_table(timings: Iterable[Record]) -> Table:
    seconds: dict[str, float] = defaultdict(float)
    for timing in filter(lambda timing: timing.get("seconds"), timings):
        seconds[_WORK_LABELS.get(str(timing.get("work")), "Other")] += timing["seconds"]
    rows = [
        [
            work,
            str(timedelta(seconds=round(duration_s))),
            f"{duration_s / sum(seconds.values()):.0%}",
        ]
        for work, duration_s in seconds.items()
    ]
    return Table("Where the time went", ["Work", "Time", "Share"], rows)
