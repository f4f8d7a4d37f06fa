"""The charts of a run's report."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from rainrig_core.errors import InputError
from rainrig_core.report.charts import Chart
from rainrig_core.report.formatting import format_variant_label
from rainrig_core.report.model_scores import list_model_scores
from rainrig_core.selection import select_evenly_spaced
from rainrig_core.storage.model_store import CURVES_FILE, TRAINING_DIRECTORY, read_curves
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.run_state import list_current_models

_MAX_LINE_COUNT = 8
_MAX_SAMPLE_COUNT = 3


def create_coverage_chart(run_directory: RunDirectory) -> Chart | None:
    coverages_by_pass = defaultdict(list)
    for frame in sorted(run_directory.frames, key=lambda frame: frame.time):
        if "coverage" in frame.checks:
            coverages_by_pass[frame.pass_name].append(100 * frame.checks["coverage"])
    lines = {
        name: list(enumerate(values, 1))
        for name, values in list(coverages_by_pass.items())[:_MAX_LINE_COUNT]
    }
    return Chart("Rain coverage, %", "frames, in the order taken", lines) if lines else None


def create_coverage_score_charts(results: Mapping[str, Any]) -> list[Chart]:
    """Plot mIoU or mAP against rain coverage over all passes, with the originals at coverage 0."""
    charts = []
    for model in list_model_scores(results):
        key, (original, *records) = model.score_list.main_key, model.records
        lines: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for record in records:
            for band in record.get("by_coverage", ()):
                if band[key] is not None:
                    name = format_variant_label({**record, "pass": None})
                    lines[name].append((100 * band["coverage"], band[key]))
        if lines and original[key] is not None:
            lines_with_baseline = {
                name: [(0, original[key]), *sorted(points)] for name, points in lines.items()
            }
            title = f"{model.score_list.main_title}: {model.title}"
            charts.append(Chart(title, "rain coverage, %", lines_with_baseline))
    return charts


def load_training_summaries(
    run_directory: RunDirectory, problems: list[str]
) -> list[dict[str, Any]]:
    """Load each current model's curves and samples. Append read errors to `problems`."""
    summaries = []
    for model_name, record in list_current_models(run_directory).items():
        path = run_directory.path / record["directory"] / TRAINING_DIRECTORY / CURVES_FILE
        if not path.exists():
            continue
        try:
            stored_curves = read_curves(path.parent)
        except InputError as error:
            problems.append(str(error))
            stored_curves = {}
        curves = {name: sorted(points.items()) for name, points in stored_curves.items() if points}
        scores = {name: curves.pop(name) for name in list(curves) if name.startswith("holdout")}
        samples = sorted(path.parent.glob(f"sample-{'[0-9]' * 5}.jpg"))
        selected_samples = dict.fromkeys(
            [*samples[:1], *select_evenly_spaced(samples, _MAX_SAMPLE_COUNT - 2), *samples[-1:]]
        )
        summaries.append(
            {
                "name": model_name.partition("/")[2]
                + ("" if record["finished"] else " (unfinished)"),
                "charts": [
                    Chart(title, "epoch", lines)
                    for title, lines in (("Training loss", curves), ("Holdout", scores))
                    if lines
                ],
                "samples": {
                    int(sample.stem.removeprefix("sample-")): sample.relative_to(run_directory.path)
                    for sample in selected_samples
                },
            }
        )
    return summaries
