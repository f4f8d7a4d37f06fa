"""Runs that cover only part of a dataset, and their exports in the source layout."""

import json
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import InputError, curate, export_run, run
from rainrig_plugins.datasets.coco import CocoDataset
from rainrig_plugins.datasets.yolo import YoloDataset
from tests.support import write_file

POLYGON = [[4, 2, 14, 2, 14, 8]]


def write_images(directory):
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 48, 3), np.uint8)
    return [write_file(Path(directory, f"{index}.png"), images[index]) for index in range(3)]


def write_coco_file(path, file_names):
    annotation = {"category_id": 1, "bbox": [4, 2, 10, 6], "segmentation": POLYGON}
    document = {
        "images": [
            {"id": index, "file_name": name, "width": 48, "height": 32}
            for index, name in enumerate(file_names)
        ],
        "annotations": [{"image_id": index, **annotation} for index in range(len(file_names))],
        "categories": [{"id": 1, "name": "car"}],
    }
    write_file(Path(path), json.dumps(document))


def run_recipe(dataset, out="run", **options):
    text = f"dataset: {dataset}\npasses: [{{name: wet, rain: {{severity: 0}}}}]\n"
    return run(write_file(Path("recipe.yaml"), text), out=out, until="capture", **options)


@pytest.fixture
def coco():
    for split in ("train2017", "val2017"):
        names = [path.name for path in write_images(f"coco/{split}")]
        write_coco_file(f"coco/annotations/instances_{split}.json", names)


@pytest.fixture
def yolo():
    write_file(Path("yolo/data.yaml"), "names: [car]\ntrain: train.txt\nval: val.txt\n")
    for split in ("train", "val"):
        paths = [path.relative_to("yolo") for path in write_images(f"yolo/images/{split}")]
        write_file(Path(f"yolo/{split}.txt"), "".join(f"./{path}\n" for path in paths))
        for path in paths:
            write_file(Path(f"yolo/labels/{split}/{path.stem}.txt"), "0 0.5 0.5 0.2 0.2\n")


@pytest.mark.parametrize(("name", "dataset_class"), [("coco", CocoDataset), ("yolo", YoloDataset)])
def test_limited_export_reads_back_and_has_no_dry_image(coco, yolo, name, dataset_class):
    run_recipe(f"{{use: {name}, root: {name}, splits: [val]}}", limit=2)
    export_run("run", "copy")
    samples = list(dataset_class(root=Path("copy")).samples())
    assert [(sample.split, len(sample.load_boxes())) for sample in samples] == [("val", 1)] * 2
    assert len(list(Path("copy").rglob("*.png"))) == 2


def test_images_outside_an_inner_root_are_not_exported():
    write_file(Path("yolo/data.yaml"), "names: [car]\n")
    for city in ("bonn", "ulm"):
        write_images(f"yolo/images/{city}")
        write_file(Path(f"yolo/labels/{city}/0.txt"), "0 0.5 0.5 0.2 0.2\n")
    run_recipe("{use: yolo, root: yolo/images/ulm}")
    export_run("run", "copy")
    assert {path.parent.name for path in Path("copy").rglob("*.png")} == {"ulm"}


def test_filtered_coco_file_keeps_polygons_and_whole_file_is_unchanged(coco):
    dataset = CocoDataset(root=Path("coco"))
    sample_ids = [sample.id for sample in dataset.samples()]
    (train_path, train_content), (_, val_content) = dataset.filter_image_lists(
        sample_ids[:4]
    ).items()
    assert train_content == train_path.read_bytes()
    assert [entry["segmentation"] for entry in json.loads(val_content)["annotations"]] == [POLYGON]


def test_output_must_be_outside_the_dataset_that_contains_the_root(coco):
    dataset, paths = "{use: coco, root: coco/val2017}", set(Path("coco").rglob("*"))
    with pytest.raises(InputError, match="is inside the dataset"):
        run_recipe(dataset, out="coco/run")
    with pytest.raises(InputError, match="is inside the dataset"):
        curate("coco/val2017", "coco/chosen", dataset="coco")
    run_recipe(dataset)
    with pytest.raises(InputError, match="is inside the dataset"):
        export_run("run", "coco/copy")
    assert set(Path("coco").rglob("*")) == paths


def test_coco_splits_apply_to_one_file_for_all_splits():
    paths = [*write_images("coco/train"), *write_images("coco/val")]
    write_coco_file("coco/boxes.json", [path.relative_to("coco").as_posix() for path in paths])
    samples = CocoDataset(root=Path("coco"), splits=("val",)).samples()
    assert [sample.split for sample in samples] == ["val"] * 3


def test_coco_split_may_be_the_directory_of_the_annotation_file():
    write_coco_file("coco/test/boxes.json", [path.name for path in write_images("coco/images")])
    assert {sample.split for sample in CocoDataset(root=Path("coco")).samples()} == {"test"}


def test_yolo_needs_no_images_of_an_unselected_split(yolo):
    Path("yolo/images/train/0.png").unlink()
    assert len(list(YoloDataset(root=Path("yolo"), splits=("val",)).samples())) == 3
