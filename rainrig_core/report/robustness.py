"""The opening of the report: each score against the rain, with and without deraining."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rainrig_core.report.charts import Chart
from rainrig_core.report.formatting import (
    Record,
    describe_intervals,
    format_difference,
    format_fraction,
    format_score,
    get_difference,
    get_interval,
    get_score,
    list_image_scores,
)
from rainrig_core.report.model_scores import ModelScores, list_model_scores
from rainrig_core.report.tables import Table, join_sentences

_MAX_CLASS_COUNT = 5
_WET_ROLES = ("rainy", "derained")


@dataclass(frozen=True)
class RainLevel:
    """A position on the x axis: a severity, or a pass that has none."""

    position: int
    label: str
    records: dict[str | None, Record]
    """By derainer, with None for the frames that are not derained."""


@dataclass(frozen=True)
class ModelRobustness:
    title: str
    summary: str
    chart: Chart
    table: Table
    class_table: Table


def summarize_robustness(results: Record) -> Iterator[ModelRobustness]:
    """Yield a summary for each segmenter and detector that has scores under rain."""
    for model in list_model_scores(results):
        key, title = model.score_list.main_key, model.score_list.main_title
        axis_name, levels = _list_levels(model.records)
        wet_levels = [level for level in levels if get_score(level.records[None], key) is not None]
        if len(wet_levels) > 1:
            yield ModelRobustness(
                model.title,
                _describe_largest_loss(model, axis_name, wet_levels[1:]),
                _create_chart(title, key, axis_name, levels),
                _create_level_table(model, axis_name, levels),
                _create_class_table(model),
            )


def create_image_score_charts(results: Record) -> Iterator[Chart]:
    """Yield PSNR, SSIM and each metric against the rain, for each dataset with several passes."""
    for dataset, records in groupby(results.get("reconstruction", ()), lambda row: row["dataset"]):
        axis_name, levels = _list_levels(list(records))
        # Identical images have no finite PSNR.
        finite_levels = [level for level in levels if not _is_identical(level.records[None])]
        for key, title in list_image_scores(results).items() if len(finite_levels) > 1 else ():
            shown_levels = finite_levels if key == "psnr_db" else levels
            yield _create_chart(f"{title} on {dataset}", key, axis_name, shown_levels)


def _is_identical(record: Record) -> bool:
    return bool(len(record.get("identical", ())) == record["frames"])


def _list_levels(records: Sequence[Record]) -> tuple[str, list[RainLevel]]:
    """Return the axis name and its levels, from the dry images up if `records` has them."""
    records_by_pass: dict[str, dict[str | None, Record]] = defaultdict(dict)
    for record in records:
        if record["pictures"] in _WET_ROLES:
            records_by_pass[record["pass"]][record["derainer"]] = record
    by_severity: dict[Any, dict[str | None, Record]] = {
        group[None].get("severity"): group for group in records_by_pass.values()
    }
    originals = [record for record in records if record["pictures"] == "original"]
    if None in by_severity or len(by_severity) < len(records_by_pass):
        levels = [RainLevel(0, "dry", {None: record}) for record in originals]
        levels += [RainLevel(index, *item) for index, item in enumerate(records_by_pass.items(), 1)]
        return "pass", levels
    if originals:
        by_severity.setdefault(0, {None: originals[0]})
    return "severity", [
        RainLevel(severity, str(severity), by_severity[severity])
        for severity in sorted(by_severity)
    ]


def _list_derainers(levels: Sequence[RainLevel]) -> list[str]:
    return list(dict.fromkeys(name for level in levels for name in level.records if name))


def _create_chart(title: str, key: str, axis_name: str, levels: Sequence[RainLevel]) -> Chart:
    lines, intervals = defaultdict(list), defaultdict(list)
    for level in levels:
        for derainer, record in level.records.items():
            name = f"derained by {derainer}" if derainer else "not derained"
            if (score := get_score(record, key)) is not None:
                lines[name].append((level.position, score))
            if interval := get_interval(record, key):
                intervals[name].append((level.position, interval[0], interval[1]))
    return Chart(title, axis_name, lines, intervals, {lv.position: lv.label for lv in levels})


def _create_level_table(model: ModelScores, axis_name: str, levels: Sequence[RainLevel]) -> Table:
    key, title = model.score_list.main_key, model.score_list.main_title
    header = [axis_name.capitalize(), "Frames", title, "Change from dry"]
    for name in _list_derainers(levels):
        header += [f"With {name}", "Change from rainy"]
    rows = []
    for level in levels:
        record = level.records[None]
        row = [level.label, str(record["frames"]), format_score(record, key)]
        row.append(format_difference(_find_difference(record, "original", model.records[0], key)))
        for name in _list_derainers(levels):
            derained = level.records.get(name)
            difference = derained and _find_difference(derained, "rainy", record, key)
            row += [format_score(derained, key), format_difference(difference or None)]
        rows.append(row)
    note = join_sentences(describe_intervals(model.records), _describe_rare_classes(model))
    return Table(f"{title} against {axis_name}: {model.title}", header, rows, note=note)


def _describe_rare_classes(model: ModelScores) -> str:
    """A resample can only include or omit a class of one image, which understates its variance."""
    record = model.records[-1]
    differences = record.get("class_differences", {}).values()
    rare_count = sum(difference["interval"] is None for difference in differences)
    if not get_interval(record, model.score_list.main_key) or 4 * rare_count <= len(differences):
        return ""
    return (
        f"{rare_count} of the {len(differences)} classes occur in too few images for an interval "
        f"of their own, so these intervals may be too narrow, and {model.score_list.main_title} "
        "is not comparable with that of a larger set."
    )


def _find_difference(record: Record, name: str, baseline: Record, key: str) -> Record | None:
    """Return the stored difference from `baseline`, or compute it for earlier releases' rows."""
    if "differences" in record or record is baseline:
        return get_difference(record, name, key)
    scores = record[key], record.get(name, baseline)[key]
    return None if None in scores else {"value": scores[0] - scores[1], "interval": None}


def _describe_largest_loss(model: ModelScores, axis_name: str, levels: Sequence[RainLevel]) -> str:
    key, original = model.score_list.main_key, model.records[0]

    def get_dry_score(level: RainLevel) -> float:
        return float(level.records[None].get("original", original)[key])

    def describe_change(record: Record, name: str, baseline: Record) -> str:
        difference = _find_difference(record, name, baseline, key)
        change = format_difference(difference).replace("\n", " ")
        return f"{format_fraction(record[key])}, a change of {change}"

    worst = min(levels, key=lambda level: level.records[None][key] - get_dry_score(level))
    rainy = worst.records[None]
    location = f"In the pass '{worst.label}'"
    if axis_name == "severity":
        location = f"At severity {worst.label}"
    return " ".join(
        [
            f"{model.score_list.main_title} is {format_fraction(get_dry_score(worst))} when dry.",
            f"{location} it is {describe_change(rainy, 'original', original)}.",
            *(
                f"After {name} it is {describe_change(record, 'rainy', rainy)}."
                for name, record in worst.records.items()
                if name
            ),
        ]
    )


def _create_class_table(model: ModelScores) -> Table:
    """Tabulate the largest losses in any pass, against the originals of the same frames."""
    class_key, class_title = model.score_list.class_key, model.score_list.class_title
    losses = []
    for record in filter(lambda record: record["pictures"] == "rainy", model.records):
        for name, dry_score in record.get("original", model.records[0])[class_key].items():
            score = record[class_key][name] or 0
            if dry_score and score < dry_score:
                interval = record.get("class_differences", {}).get(name, {}).get("interval")
                change = format_difference({"value": score - dry_score, "interval": interval})
                row = [name, record["pass"], *map(format_fraction, (dry_score, score)), change]
                # A class in a few images has no interval, and a large change by chance.
                losses.append((interval is None, score - dry_score, row))
    rows_by_class: dict[str, list[str]] = {}
    for *_, row in sorted(losses):
        rows_by_class.setdefault(row[0], row)
    header = ["Class", "Worst pass", f"Dry {class_title}", f"Rainy {class_title}", "Change"]
    rows = list(rows_by_class.values())[:_MAX_CLASS_COUNT]
    return Table("Classes that suffer most", header, rows, 2)
