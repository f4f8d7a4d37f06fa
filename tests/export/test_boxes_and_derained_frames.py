"""Boxes and derained frames in `open_run` and in each export format."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from rainrig_core import Detections, InputError, export_run, open_run, read_image, run
from rainrig_core.registry import Registry
from tests.support import RecordingProgress, write_file

RECIPE = """\
dataset: {use: annotated}
passes: [{name: wet, rain: {coverage: 0.3}}]
derain: {use: invert}
"""
PLUGIN_SOURCE = """\
from dataclasses import dataclass

from rainrig_core import Derainer, Detections, hookimpl
from tests.support.detector_plugin import RectangleDataset, RectangleSample


@dataclass(frozen=True, kw_only=True)
class AnnotatedSample(RectangleSample):
    def load_boxes(self):
        if self.index == 5:
            return None
        boxes = [self.get_box(), (1, 2, 30.5, 40)]
        return Detections(boxes, ["Traffic_Light", "no"], is_crowd=[False, self.index == 0])


class AnnotatedDataset(RectangleDataset):
    box_classes = ("Traffic_Light", "no")

    def samples(self):
        return [AnnotatedSample(s.id, s.split, index=s.index) for s in super().samples()]


class Invert(Derainer):
    def derain(self, image):
        return 255 - image


@hookimpl
def rainrig_datasets():
    return {"annotated": AnnotatedDataset}


@hookimpl
def rainrig_derainers():
    return {"invert": Invert}
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("boxes")
    plugins = [write_file(directory / "plugin.py", PLUGIN_SOURCE)]
    recipe = write_file(directory / "recipe.yaml", RECIPE)
    run(recipe, out=directory / "run", plugins=plugins, until="derain")
    return directory


@pytest.fixture
def options(directory):
    return {"plugins": [directory / "plugin.py"]}


def test_open_run_gives_boxes_on_request(directory, options):
    assert "boxes" not in open_run(directory / "run", **options)[0]
    items = {item["id"]: item for item in open_run(directory / "run", boxes=True, **options)}
    assert items["5.png"]["boxes"] is None
    left, top, right, bottom = items["1.png"]["boxes"].boxes[0].astype(int)
    assert (items["1.png"]["original"][top:bottom, left:right] == 250).all()


def test_open_run_gives_derained_frames_of_the_scored_split(directory, options):
    assert "derained" not in open_run(directory / "run", **options)[0]
    for selection in ({"split": "val"}, {"derainer": "invert"}):
        frames = pickle.loads(pickle.dumps(open_run(directory / "run", **selection, **options)))
        assert [item["split"] for item in frames] == ["val"] * 3
        assert all(np.array_equal(item["derained"], 255 - item["rainy"]) for item in frames)
    with pytest.raises(InputError, match="no derainer 'invrt'.*invert"):
        open_run(directory / "run", derainer="invrt", **options)
    with pytest.raises(InputError, match="derained none of the selected frames"):
        open_run(directory / "run", derainer="invert", split="train", **options)


@pytest.mark.parametrize("key", ["model", "input"])
def test_stale_derained_frame_is_refused(directory, options, key):
    copy = shutil.copytree(directory / "run", Path("copy"))
    journal = copy / "outputs/derain/invert/index.jsonl"
    first, *others = map(json.loads, journal.read_text().splitlines())
    journal.write_text("".join(f"{json.dumps(line)}\n" for line in [first | {key: "0"}, *others]))
    assert "derained" not in open_run(copy, split="val", **options)[0]
    with pytest.raises(InputError, match="no current result for .*png in the pass wet"):
        open_run(copy, derainer="invert", **options)


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_export_reads_back_with_the_same_boxes_and_frames(directory, options, format):
    progress = RecordingProgress()
    summary = export_run(directory / "run", "out", format, progress=progress, **options)
    assert summary["frames"] == 5
    assert "no box annotation: 1 frames" in progress.warnings[0]
    assert any("Crowd regions" in text for text in progress.warnings) == (format == "yolo")
    dataset = Registry().create_plugin("dataset", format, {"root": Path("out").resolve()})
    samples = [sample for sample in dataset.samples() if sample.split == "val"]
    items = open_run(directory / "run", split="val", boxes=True, **options)
    assert list(dataset.box_classes) == ["Traffic_Light", "no"]
    for sample, item in zip(samples, items, strict=True):
        expected = item["boxes"]
        expected = expected.select_boxes(~expected.is_crowd) if format == "yolo" else expected
        actual = sample.load_boxes()
        assert np.array_equal(sample.image(), item["rainy"])
        assert actual.class_names == expected.class_names
        assert np.array_equal(actual.is_crowd, expected.is_crowd)
        np.testing.assert_allclose(actual.boxes, expected.boxes, atol=1e-3)


def test_pycocotools_reads_a_coco_export_of_derained_frames(directory, options):
    export_run(directory / "run", "out", "coco", derainer="invert", **options)
    coco = COCO("out/annotations/instances_val.json")
    assert (len(coco.imgs), len(coco.anns)) == (3, 6)
    assert coco.anns[2] | {"bbox": [1, 2, 29.5, 38], "iscrowd": 1} == coco.anns[2]
    item = open_run(directory / "run", split="val", **options)[0]
    assert np.array_equal(read_image(Path("out/val", coco.imgs[1]["file_name"])), item["derained"])
    assert "Derained with: invert" in Path("out/README.md").read_text()


def test_imagefolder_has_boxes_and_derained_frames(directory, options):
    export_run(directory / "run", "out", "imagefolder", derainer="invert", **options)
    row = json.loads(Path("out/validation/metadata.jsonl").read_text().splitlines()[0])
    item = open_run(directory / "run", split="val", boxes=True, **options)[0]
    assert np.array_equal(
        read_image(Path("out/validation", row["derained_file_name"])), item["derained"]
    )
    objects = json.loads(row["boxes"])
    boxes, names, crowd_flags = (
        [entry[key] for entry in objects] for key in ("box", "class", "is_crowd")
    )
    assert Detections(boxes, names, is_crowd=crowd_flags) == item["boxes"]


def test_dataset_without_boxes_is_refused(captured_directory):
    with pytest.raises(InputError, match="simulated has no boxes"):
        export_run(captured_directory, "out", "yolo")
    with pytest.raises(InputError, match="no boxes in simulated"):
        open_run(captured_directory, boxes=True)
