"""Exporting several passes side by side, verifying the export, and remaking it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import InputError, export_run, open_run, read_image, run, verify
from tests.support import dataset_layouts, make_street_image, write_file
from tests.support.dataset_trees import write_tree
from tests.support.driving_trees import KITTI_OBJECT

MANIFEST = Path("out/rainrig_export.json")
PASS_NAMES = ("drizzle", "downpour", "fog")


@pytest.fixture
def kitti_export():
    write_tree(KITTI_OBJECT)
    assert run(
        "driving_weather",
        data="data",
        out="run",
        settings=["dataset={use: kitti, views: [left, right]}"],
    ).complete
    export_run("run", "out")


def test_the_export_has_every_pass_with_both_views_masks_and_annotations(kitti_export):
    for pass_name in PASS_NAMES:
        for name in KITTI_OBJECT:
            is_copy = Path("out", pass_name, name).read_bytes() == Path("data", name).read_bytes()
            assert is_copy == ("/image_" not in name)
    items = {(item["pass"], item["view"]): item for item in open_run("run")}
    assert len(items) == 6
    for (pass_name, _), item in items.items():
        mask = read_image(Path("out/drop_masks", pass_name, item["id"]))
        assert np.array_equal(mask[..., 0], item["mask"])
    assert not np.array_equal(items["drizzle", "left"]["mask"], items["drizzle", "right"]["mask"])


def test_verify_reports_changed_missing_and_added_files(kitti_export):
    assert verify("out") == {"ok": True, "frames": 6, "problems": [], "unchecked": None}
    Path("out/fog/training/label_2/000000.txt").write_text("")
    Path("out/drizzle/training/image_3/000000.png").unlink()
    Path("out/notes.txt").touch()
    result = verify("out")
    assert sorted(problem.split()[-1] for problem in result["problems"]) == ["changed.", "missing."]
    assert "notes.txt" in result["unchecked"]
    MANIFEST.write_text("{")
    with pytest.raises(InputError, match="is damaged"):
        verify("out")


@pytest.mark.parametrize("source", ["run", "out"])
def test_a_remake_from_moved_data_exports_the_same_files(kitti_export, source):
    assert str(Path.cwd()) not in MANIFEST.read_text()
    shutil.move("data", "moved")
    summary = run(source, data="moved", until="capture")
    assert (summary.folder, summary.problems) == (Path("runs/driving_weather-remake"), [])
    export_run(summary.folder, "again")
    expected, actual = (
        json.loads(Path(name, MANIFEST.name).read_text())["files"] | {"README.md": None}
        for name in ("out", "again")
    )
    assert actual == expected


def test_a_remake_reports_another_source_or_renderer(kitti_export):
    manifest = json.loads(MANIFEST.read_text())
    manifest["frames"][0] |= {"checksum": "0", "renderer_version": 1}
    MANIFEST.write_text(json.dumps(manifest))
    write_file(Path("data/training/image_3/000000.png"), make_street_image(1, (96, 48)))
    problems = run("out", data="data", until="capture").problems
    assert len(problems) == 2
    assert "the different rain of renderer version 1" in problems[0]
    assert "had another source image" in problems[1]


@pytest.mark.parametrize("has_data", [False, True])
def test_driving_weather_runs_as_a_demo_and_on_cityscapes(has_data):
    data = dataset_layouts.write_cityscapes(Path("data")) if has_data else None
    summary = run("driving_weather", data=data, limit=1, until="capture")
    assert summary.complete
    assert {item["pass"] for item in open_run(summary.folder)} == set(PASS_NAMES)


def test_a_directory_that_is_no_run_is_rejected():
    with pytest.raises(InputError, match="neither a run nor an export"):
        run(".")
