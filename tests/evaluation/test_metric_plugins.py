"""Metric plugins, intervals and per-image CSV, for loose files and for runs."""

import csv
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import InputError, RainRigError, evaluate_files
from rainrig_core.evaluation.score_csv import encode_csv
from rainrig_core.report.file_tables import create_file_tables
from tests.support import RecordingProgress, make_street_image, metric_plugin, write_file

PLUGINS = [metric_plugin.__file__]
RUN_SETTINGS = (
    "dataset={train: 1, val: 6, width: 64, height: 32}",
    "passes=[{name: wet, rain: any}]",
)


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def write_pairs(names):
    """Write pairs whose absolute error is 1 for the first name, 2 for the second, and so on."""
    for error, name in enumerate(names, 1):
        reference = make_street_image(error, (64, 32)) // 2
        write_file(Path("clean", name), reference)
        write_file(Path("results", name), reference + error)


def test_files_get_metric_scores_intervals_and_csv():
    write_pairs([*(f"{index}.png" for index in range(5)), "=1+1.png"])
    metrics = ["mae", {"use": "mae", "name": "doubled", "scale": 2}]
    scores = evaluate_files("results", "clean", metrics=metrics, plugins=PLUGINS, csv="scores.csv")
    assert scores["metrics"] == {"mae": 3.5, "doubled": 7}
    assert scores["pictures"]["0.png"]["metrics"] == {"mae": 1, "doubled": 2}
    low, high = scores["intervals"]["mae"]
    assert 1 < low < 3.5 < high < 6
    assert create_file_tables(scores)[0].rows[-1][3] == f"3.5000\n[{low:.4f}, {high:.4f}]"
    rows = read_csv("scores.csv")
    assert (rows[-1]["id"], rows[-1]["mae"]) == ("'=1+1.png", "6.0")
    assert np.mean([float(row["psnr_db"]) for row in rows]) == pytest.approx(scores["psnr_db"])


def test_directories_of_files_are_resampled_as_scenes():
    write_pairs([f"drive_{index // 2}/{index}.png" for index in range(10)])
    assert evaluate_files("results", "clean")["resampled"] == {"unit": "scenes", "count": 5}


def test_csv_replaces_only_its_own_earlier_file():
    write_pairs(["a.png"])
    for _ in range(2):
        evaluate_files("results", "clean", csv="scores.csv")
    write_file(Path("scores.csv"), "edited")
    with pytest.raises(InputError, match="--overwrite"):
        evaluate_files("results", "clean", csv="scores.csv")
    assert Path("scores.csv").read_text() == "edited"


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@A1", " =A1", "\t=A1", "\uff1dA1"])
def test_csv_escapes_formulas_but_not_numbers(text):
    data = encode_csv(["id", "score", "absent"], [{"id": text, "score": -0.5}])
    assert data.decode().endswith(f'"\'{text}",-0.5,\r\n')


@pytest.mark.parametrize(
    ("metrics", "expected_message"),
    [
        (["mea"], "Did you mean 'mae'"),
        ([{"use": "mae", "scael": 2}], "scael"),
        (["mae", "mae"], "the name 'mae' is taken"),
        ([{"use": "mae", "name": "ssim"}], "the name 'ssim' is taken"),
        (["not_finite"], "a.png: The metric 'not_finite' must return a finite number, not nan"),
    ],
)
def test_an_invalid_metric_raises_an_error(metrics, expected_message):
    write_pairs(["a.png"])
    with pytest.raises(RainRigError, match=expected_message):
        evaluate_files("results", "clean", metrics=metrics, plugins=PLUGINS)


def test_a_missing_requirement_stops_a_run_before_capture(run_recipe, output_directory):
    with pytest.raises(InputError, match="its weights are missing"):
        run_recipe(*RUN_SETTINGS, "evaluate.metrics=without_weights", plugins=PLUGINS)
    assert not output_directory.exists()


def test_adding_a_metric_to_a_run_computes_only_that_metric(run_recipe, output_directory):
    before, progress = run_recipe(*RUN_SETTINGS).results, RecordingProgress()
    summary = run_recipe(
        *RUN_SETTINGS, "evaluate.metrics=[mae]", plugins=PLUGINS, progress=progress
    )
    assert [task for task in progress.tasks if task.startswith("Scoring")] == [
        "Scoring rainy by mae on simulated"
    ]
    rainy = summary.results["reconstruction"][0]
    assert rainy["psnr_db"] == pytest.approx(before["reconstruction"][0]["psnr_db"])
    assert rainy["intervals"]["mae"][0] < rainy["metrics"]["mae"] < rainy["intervals"]["mae"][1]
    assert "Rainy mae ↓" in summary.report.read_text()
    rows = read_csv(output_directory / "outputs/evaluate/scores.csv")
    errors = [float(row["mae"]) for row in rows if row["pictures"] == "rainy"]
    assert (len(errors), np.mean(errors)) == (6, pytest.approx(rainy["metrics"]["mae"]))


def test_a_damaged_cached_score_is_recomputed(run_recipe, output_directory):
    expected = run_recipe(*RUN_SETTINGS).results["reconstruction"]
    cache_path = output_directory / "outputs/evaluate/cache.jsonl"
    cache_path.write_text(cache_path.read_text().replace('psnr_db\\":', 'psnr_db\\":-'))
    (output_directory / "outputs/evaluate/scores.csv").unlink()
    assert run_recipe(*RUN_SETTINGS).results["reconstruction"] == expected
