"""`report.html`, generated from the run directory alone."""

import json
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from rainrig_core.errors import InputError, RainRigError
from rainrig_core.rectification.calibration_record import METADATA_FILE
from rainrig_core.report import figures, notices, robustness, run_tables, tables
from rainrig_core.report.charts import create_elbow_chart
from rainrig_core.report.formatting import format_fraction, format_variant_label
from rainrig_core.report.model_scores import DETECTION, SEGMENTATION
from rainrig_core.report.paths import list_known_paths
from rainrig_core.report.templating import encode_data_url, is_replaceable_page, write_page
from rainrig_core.storage.run_directory import RunDirectory, read_json, report_damage
from rainrig_core.storage.run_state import get_state, read_results
from rainrig_core.storage.statistics import compute_pass_statistics, describe_provenance

_MAX_EMBEDDED_BYTES = 12_000_000  # before Base64 encoding; further images are omitted
_STATE_NOTICES = {
    "running": "Incomplete: the run is still in progress.",
    "stopped": "Incomplete: the run stopped before scoring, as it was asked to.",
    "failed": "Incomplete: the run failed.",
    "interrupted": "Incomplete: the run was interrupted.",
    "incomplete": "Incomplete: some inputs or results are missing.",
}


def write_report(run: Path | str, *, overwrite: bool = False) -> Path:
    """Write a run's `report.html`. The run may be unfinished.

    Args:
        run: The run directory.
        overwrite: Whether to replace a page that was edited, or that RainRig did not write.

    Returns:
        The path of the page.

    Raises:
        InputError: `run` is not a run or is corrupt, or the existing page needs `overwrite`.
        RainRigError: A file cannot be read or written.
    """
    run_directory = RunDirectory(run)
    try:
        if run_directory.exists() and not (
            overwrite or is_replaceable_page(run_directory.report_path)
        ):
            raise InputError(
                f"{run_directory.report_path} was edited, or is not RainRig's. "
                "To replace it, pass --overwrite."
            )
        with report_damage(run_directory.path):
            return _write_run_page(run_directory)
    except UndefinedError as error:
        raise InputError(
            f"{run_directory.path} has a damaged run.json or results.json: {error}."
        ) from error
    except OSError as error:
        raise RainRigError(
            f"{error.filename or run_directory.report_path}: {error.strerror}."
        ) from error


def _write_run_page(run_directory: RunDirectory) -> Path:
    manifest, results, damaged_files = run_directory.read_manifest(), {}, []
    try:
        results = read_results(run_directory)
    except InputError as error:
        damaged_files.append(str(error))
    remaining_bytes = _MAX_EMBEDDED_BYTES

    def embed_image(name: str) -> str:
        nonlocal remaining_bytes
        path = (run_directory.path / name).resolve()
        # The run directory is untrusted: never embed a file from outside it.
        if not (path.is_relative_to(run_directory.path.resolve()) and path.is_file()):
            return ""
        remaining_bytes -= path.stat().st_size
        return encode_data_url(path.read_bytes(), path.suffix) if remaining_bytes >= 0 else ""

    calibrations = {}
    for path in sorted(run_directory.path.glob(f"calibration/*/{METADATA_FILE}")):
        try:
            calibrations[path.parent.name] = read_json(path, dict[str, Any])
        except InputError as error:
            damaged_files.append(str(error))
    examples = results.get("examples", [])
    return write_page(
        run_directory.report_path,
        "run.html",
        list_known_paths(
            manifest["recipe"],
            run_directory.path.absolute(),
            run_directory.path.resolve(),
            Path.cwd(),
            Path.home(),
        ),
        manifest=manifest,
        state_notice=_STATE_NOTICES.get(get_state(run_directory), ""),
        damaged_files=damaged_files,
        warnings=notices.list_score_warnings(results),
        dataset_notes=notices.list_dataset_notes(results),
        independence=notices.describe_model_independence(results),
        provenance=describe_provenance(manifest),
        results=results,
        scores=tables.create_score_tables(results),
        examples=[
            _create_example_slider(example) for example in examples if not example.get("worst")
        ],
        worst=[_create_worst_panels(example) for example in examples if example.get("worst")],
        footage=[_create_footage_slider(frame) for frame in results.get("footage", [])],
        robustness=list(robustness.summarize_robustness(results)),
        image_score_charts=list(robustness.create_image_score_charts(results)),
        coverage_score_charts=figures.create_coverage_score_charts(results),
        elbows=[
            create_elbow_chart(name, **elbow)
            for example in examples
            for name, elbow in example.get("elbows", {}).items()
        ],
        details=tables.create_detail_tables(results),
        trainings=figures.load_training_summaries(run_directory, damaged_files),
        run_tables=[
            run_tables.create_passes_table(compute_pass_statistics(run_directory)),
            run_tables.create_calibration_table(calibrations),
            run_tables.create_timing_table(run_directory.timings),
        ],
        coverage=figures.create_coverage_chart(run_directory),
        recipe=json.dumps(manifest["recipe"], indent=2, ensure_ascii=False),
        embed_image=embed_image,
    )


def _create_example_slider(example: dict[str, Any]) -> dict[str, Any]:
    """Return slider arguments that initially compare the last variant with its input."""
    variants = example["versions"]
    input_index = [variant["pass"] for variant in variants].index(variants[-1]["pass"])
    return {
        "title": f"{example['dataset']}/{example['id']}",
        "layers": [
            (format_variant_label(variant), variant["picture"], variant["segmented"])
            for variant in variants
        ],
        "before": input_index if variants[-1]["derainer"] else 0,
        "truth": example["labels"],
    }


def _create_worst_panels(example: dict[str, Any]) -> dict[str, Any]:
    """Return the ground truth and then the model's prediction on each variant, as panels."""
    variants = example["versions"]
    score_list = DETECTION if "detector" in example else SEGMENTATION
    # Earlier releases stored the masks of several segmenters, and no scores.
    model = example.get(score_list.model_key) or next(iter(variants[0]["segmented"]))
    panels = [("Ground truth", example.get("boxes", variants[0]["picture"]), example["labels"])]
    for variant in variants:
        caption = format_variant_label(variant)
        if "score" in variant:
            caption += f": {score_list.main_title} {format_fraction(variant['score'])}"
        panels.append((caption, variant["picture"], variant["segmented"].get(model)))
    return {"title": f"{model} on {example['dataset']}/{example['id']}", "panels": panels}


def _create_footage_slider(frame: dict[str, Any]) -> dict[str, Any]:
    derained_layers: list[Any] = [
        (f"Derained ({name})", image_path, {}) for name, image_path in frame["derained"].items()
    ]
    return {
        "title": frame["id"],
        "layers": [("Rainy", frame["rainy"], {}), *derained_layers],
        "before": 0,
    }
