"""Scores, intervals and the names of image variants as text."""

from collections.abc import Iterable, Mapping
from typing import Any

from rainrig_core.metrics.bootstrap import MIN_UNIT_COUNT, RESAMPLE_COUNT

Record = Mapping[str, Any]
"""A row of `results.json`. One that an earlier release stored has no intervals or differences."""

_UNIT_NAMES = {"blocks": "blocks of consecutive frames"}


def format_variant_label(record: Record) -> str:
    """Return the display name of a record's image variant, such as "Derained (rainy, compact)"."""
    role = str(record["pictures"])
    names = [name for name in (record["pass"], record["derainer"]) if name and name != role]
    return role.replace("_", " ").capitalize() + (f" ({', '.join(names)})" if names else "")


def get_split(record: Record) -> str:
    """Return a record's split. The first release stored none, and always scored val."""
    return str(record.get("split", "val"))


def get_score(record: Record, key: str) -> float | None:
    """`key` is a built-in score or the name of a metric plugin."""
    score: float | None = record.get("metrics", {}).get(key, record.get(key))
    return score


def get_interval(record: Record, key: str) -> list[float] | None:
    interval: list[float] | None = record.get("intervals", {}).get(key)
    return interval


def get_difference(record: Record, baseline: str, key: str) -> Record | None:
    difference: Record | None = record.get("differences", {}).get(baseline, {}).get(key)
    return difference


def list_image_scores(results: Record) -> dict[str, str]:
    """Return the title of PSNR, SSIM and each metric plugin, by key."""
    return {"psnr_db": "PSNR", "ssim": "SSIM"} | {
        name: f"{name} {'↑' if description['higher_is_better'] else '↓'}"
        for name, description in results.get("metric_descriptions", {}).items()
    }


def format_fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def format_score(record: Record | None, key: str) -> str:
    """Return a table cell with the score, and its interval on a second line."""
    if record is None or (score := get_score(record, key)) is None:
        return "-"
    return _format_estimate(score, get_interval(record, key), _get_format(key))


def format_difference(difference: Record | None, key: str = "") -> str:
    if difference is None:
        return "-"
    return _format_estimate(difference["value"], difference["interval"], f"+z{_get_format(key)}")


def describe_intervals(records: Iterable[Record]) -> str:
    """Describe how the intervals of `records` were computed, or why they have none."""
    resamplings = [record["resampled"] for record in records if "resampled" in record]
    if not resamplings:
        return ""
    largest = max(resamplings, key=lambda resampling: resampling["count"])
    if largest["count"] < MIN_UNIT_COUNT:
        return f"An interval needs at least {MIN_UNIT_COUNT} images."
    units = _UNIT_NAMES.get(largest["unit"], largest["unit"])
    description = (
        f"In brackets: 95% intervals, from {RESAMPLE_COUNT:,} bootstrap resamples of "
        f"{'up to ' * any(resampling != largest for resampling in resamplings)}"
        f"{largest['count']:,} {units}."
    )
    if largest["unit"] == "blocks":
        description += (
            f" There are fewer than {MIN_UNIT_COUNT} scenes, so the intervals do not extend to "
            "other scenes."
        )
    return description


def _get_format(key: str) -> str:
    return ".2f" if key == "psnr_db" else ".4f"


def _format_estimate(value: float, interval: list[float] | None, number_format: str) -> str:
    bounds = ", ".join(format(bound, number_format) for bound in interval or ())
    return format(value, number_format) + (f"\n[{bounds}]" if bounds else "")
