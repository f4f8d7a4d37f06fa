"""`recipes/robustness.yaml` on a user's own dataset and model, and the report that it writes."""

import json
from pathlib import Path

import pytest

from rainrig_core import run, write_report
from rainrig_core.cli.shortcuts import expand_shortcuts
from rainrig_core.interfaces.weather import SEVERITY_VERSION
from rainrig_core.report.robustness import summarize_robustness
from tests.support import PROJECT_ROOT, RecordingProgress, make_street_image, write_file
from tests.support.robustness_run import run_robustness


def test_a_detector_is_scored_at_each_severity_with_paired_differences():
    progress = RecordingProgress()
    summary = run_robustness("first", progress=progress)
    assert (summary.results["severity_version"], summary.results["segmentation"]) == (
        SEVERITY_VERSION,
        [],
    )
    assert not [warning for warning in progress.warnings if "PSNR" in warning]
    assert len(list(summary.folder.glob("frames/*/mine/*.png"))) == 6 * 8
    original, *rows = summary.results["detection"]
    assert [row["severity"] for row in rows] == sorted([*range(6)] * 2)
    assert rows[0]["differences"]["original"]["map"] == {"value": 0, "interval": [0, 0]}
    rainy, derained = rows[-2:]
    loss = rainy["differences"]["original"]["map"]
    assert loss["value"] == pytest.approx(rainy["map"] - original["map"])
    assert loss["interval"][0] < loss["value"] < loss["interval"][1] < 0
    gain = derained["differences"]["rainy"]["map"]["value"]
    assert gain == pytest.approx(derained["map"] - rainy["map"])
    (model,) = summarize_robustness(summary.results)
    assert [row[0] for row in model.table.rows] == list("012345")
    assert model.chart.lines["derained by brighten"][-1] == (5, derained["map"])
    assert model.class_table.rows[0][0] == "Traffic_Light"
    page = summary.report.read_text()
    assert page.index(model.summary) < page.index("Ground truth") < page.index("<h2>Scores")


def test_adding_a_model_recomputes_nothing_else():
    expected, progress = run_robustness("first").results["detection"], RecordingProgress()
    results = run_robustness("first", "second", progress=progress).results
    assert results["detection"][: len(expected)] == expected
    tasks = [task for task in progress.tasks if not task.startswith(("Reading", "Checking"))]
    assert all("second" in task for task in tasks), tasks


def test_every_image_of_a_dataset_without_splits_is_scored():
    for index in range(5):
        write_file(Path(f"data/{index}.png"), make_street_image(index, (64, 32)))
    settings = ["dataset.use=folder", "segment=null", "derain=null"]
    rows = run("robustness", data="data", settings=settings).results["reconstruction"]
    assert {(row["split"], row["frames"]) for row in rows} == {("all", 5)}
    assert (rows[0]["psnr_db"], rows[0]["intervals"]["psnr_db"]) == (100, None)


def test_shortcuts_name_each_model_after_its_file_or_repo():
    segment, detect = expand_shortcuts(None, None, ["acme/detr-50", "yolo.v8.onnx"], None, None)
    assert segment == "segment=null"
    assert json.loads(detect.removeprefix("detect=")) == [
        {"name": "detr-50", "use": "huggingface", "repo": "acme/detr-50"},
        {"name": "yolo_v8", "use": "onnx", "file": "yolo.v8.onnx"},
    ]


def test_results_of_the_first_release_are_reported_without_intervals():
    directory = (PROJECT_ROOT / "tests/fixtures/format_v1/run").copy(Path("run"))
    original = json.loads((directory / "results.json").read_text())["segmentation"][0]
    page = write_report(directory, overwrite=True).read_text()
    assert f"mIoU is {original['miou']:.4f} when dry." in page
    assert "Ground truth" in page
    assert "95%" not in page.partition("<body>")[2]
