"""The recipe stage `detect`, and the validation of a detector's output."""

import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from rainrig_core import Detections, InputError, load_detector, run
from rainrig_core.tasks.output_validation import ModelOutputError, validate_output_detections
from tests.support import detector_plugin, write_file

PLUGINS = ["plugin.py"]
RECIPE = """\
dataset: {use: rectangles}
passes: [{name: level_0, rain: {severity: 0}}, {name: level_5, rain: {severity: 5}}]
detect: {use: bright}
"""


def run_recipe(*settings, **options):
    recipe = write_file(Path("recipe.yaml"), RECIPE)
    return run(recipe, out="run", settings=settings, plugins=PLUGINS, **options)


@pytest.fixture(autouse=True)
def detector_class():
    """The plugin file imports the class, so that patches apply to the one that a run uses."""
    write_file(Path(*PLUGINS), f"from {detector_plugin.__name__} import *")
    return detector_plugin.BrightDetector


def test_run_scores_each_pass_and_predicts_each_distinct_image_once(mocker, detector_class):
    spy = mocker.spy(detector_class, "detect_objects")
    original, level_0, level_5 = run_recipe(until="evaluate").results["detection"]
    assert spy.call_count == 3 * 2
    assert original["map"] == level_0["map"] == pytest.approx(1)
    assert level_5["map"] < 1
    assert original["unmatched_classes"] == {"detector": ["person"], "dataset": ["pedestrian"]}

    settings = "detect=[{use: bright}, {use: bright, name: strict, min_level: 251}]"
    rows = run_recipe(settings, until="evaluate").results["detection"]
    assert {call.args[0].min_level for call in spy.call_args_list[6:]} == {251}
    assert (rows[0], rows[3]["detector"], rows[3]["map"]) == (original, "strict", 0)


def test_renamed_class_is_scored():
    summary = run_recipe("evaluate.rename_classes={pedestrian: person}", until="evaluate")
    assert list(summary.results["detection"][0]["ap"]) == ["Traffic_Light", "person"]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (["evaluate.rename_classes={pedestrain: person}"], "class 'pedestrain'.*pedestrian"),
        (["dataset.use=simulated", "passes=null"], "the val split has no boxes"),
        (["dataset.use=simulated", "detect.train={}"], "train split of simulated has no boxes"),
    ],
)
def test_unscorable_recipe_is_refused_before_any_work(settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_recipe(*settings)
    assert not Path("run/frames").exists()


def test_detector_with_no_shared_class_is_refused(mocker, detector_class):
    mocker.patch.object(detector_class, "class_names", ("LABEL_0",))
    with pytest.raises(InputError, match=r"detect.bright: none of its classes \(LABEL_0\)"):
        run_recipe()


def test_detector_trains_on_boxes_under_rain():
    settings = "detect={use: bright, min_level: 255, train: {rain: {severity: 1}}}"
    summary = run_recipe(settings, until="evaluate")
    assert summary.results["detection"][0]["map"] == pytest.approx(1)
    assert 90 < load_detector("run", plugins=PLUGINS).min_level <= 204


def test_concurrent_calls_overlap_and_keep_their_images(mocker, detector_class):
    barrier, detect_objects = threading.Barrier(2, timeout=30), detector_class.detect_objects

    def detect_in_pairs(model, image):
        barrier.wait()
        return detect_objects(model, image)

    mock = mocker.patch.object(detector_class, "detect_objects", autospec=True)
    mock.side_effect = detect_in_pairs
    mocker.patch.object(detector_class, "allow_concurrency", return_value=nullcontext(2))
    rows = run_recipe(until="evaluate").results["detection"]
    assert rows[0]["map"] == rows[1]["map"] == pytest.approx(1)
    assert mock.call_count == 3 * 2


def test_loaded_detector_takes_a_pil_image():
    sample = detector_plugin.RectangleSample("a", index=1)
    detections = load_detector("bright", plugins=PLUGINS).detect_objects(
        PIL.Image.fromarray(sample.image())
    )
    assert np.array_equal(detections.boxes, sample.load_boxes().boxes)


@pytest.mark.parametrize(
    ("output", "expected_message"),
    [
        ({}, "Detections, but returned dict"),
        (Detections([(0, 0, 1, 1)], ["car"]), "a score for each box"),
        (Detections([(0, 0, 1, 1)], ["car"], [87]), "from 0 to 1, but returned 87"),
        (Detections([(0, 0, 1, 1)], ["car"], [np.nan]), "returned nan"),
        (Detections([(5, 5, 2, 2)], ["car"], [1]), "left, top, right, bottom"),
        (Detections([(0, 0, np.inf, 1)], ["car"], [1]), "finite boxes"),
        (Detections([(0, 0, 1, 1)], ["bus"], [1]), "returned 'bus'"),
    ],
)
def test_invalid_output_is_named(output, expected_message):
    with pytest.raises(ModelOutputError, match=expected_message):
        validate_output_detections(output, ["car"])
