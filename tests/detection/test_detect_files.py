"""`rainrig detect` on images and videos."""

import json
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import InputError, detect_files, read_image
from tests.support import detector_plugin, run_cli, write_file
from tests.support.videos import read_frames, write_video

PLUGINS = [detector_plugin.__file__]
SAMPLES = [detector_plugin.RectangleSample("a", index=index) for index in (0, 1, 1, 2)]


@pytest.fixture(autouse=True)
def _write_inputs(_isolated_environment):
    write_file(Path("in/a.png"), SAMPLES[0].image())
    write_video(Path("in/clip.mp4"), [sample.image() for sample in SAMPLES], 10)


def test_command_writes_json_for_images_and_videos_and_names_damaged_files():
    write_file(Path("in/broken.jpg"), "text")
    process = run_cli("detect", "in", "--out", "out", "--model", "bright", "--plugin", *PLUGINS)
    assert process.returncode == 1
    assert "broken.jpg" in process.stderr
    assert json.loads(Path("out/a.json").read_text()) == {
        "width": 64,
        "height": 48,
        "objects": [{"class": "traffic light", "box": [4, 2, 24, 14], "score": 0.9}],
    }
    frames = json.loads(Path("out/clip.json").read_text())["frames"]
    assert [frame["timestamp_s"] for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert [frame["objects"][0]["box"] for frame in frames] == [
        list(sample.get_box()) for sample in SAMPLES
    ]


def test_overlay_draws_only_boxes_that_reach_min_score():
    options = {"output": "overlay", "plugins": PLUGINS}
    assert detect_files("in", "out", "bright", **options)["written"] == 2
    assert len(read_frames(Path("out/clip.mp4"))) == len(SAMPLES)
    assert np.ptp(read_image(Path("out/a.png"))[14, 10]) > 100  # the coloured bottom edge
    detect_files("in/a.png", "plain.png", "bright", min_score=0.95, **options)
    assert np.array_equal(read_image(Path("plain.png")), SAMPLES[0].image())


def test_single_result_may_be_named_but_replaces_no_other_file():
    detect_files("in/a.png", "boxes.json", "bright", min_score=1, plugins=PLUGINS)
    assert json.loads(Path("boxes.json").read_text())["objects"] == []
    write_file(Path("in/a.json"), "labels")
    with pytest.raises(InputError, match="a.json"):
        detect_files("in", "in", "bright", plugins=PLUGINS)


@pytest.mark.parametrize(
    ("out", "options", "expected_message"),
    [
        ("out", {"min_score": 50}, "from 0 to 1, not 50"),
        ("out", {"output": "jsn"}, "no output 'jsn'"),
        ("out.png", {}, "ends in .json"),
    ],
)
def test_invalid_argument_is_named(out, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        detect_files("in/a.png", out, "bright", plugins=PLUGINS, **options)
