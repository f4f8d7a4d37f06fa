"""The `coco` and `yolo` datasets."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import Detections, InputError, PictureError, read_image, read_image_header
from rainrig_plugins.datasets.coco import CocoDataset
from rainrig_plugins.datasets.yolo import YoloDataset
from tests.support import SHARED_DATA, requires_real_data, write_file

IMAGE = np.zeros((20, 40, 3), np.uint8)
CAR = Detections([[4, 2, 14, 8]], ["car"], areas=[60])
YOLO_CAR = "1 0.225 0.25 0.25 0.3\n"


def write_coco_file(path, file_name="a.png", size=(40, 20), **annotation):
    entry = {"id": 9, "image_id": 5, "category_id": 3, "bbox": [4, 2, 10, 6]} | annotation
    document = {
        "images": [{"id": 5, "file_name": file_name, "width": size[0], "height": size[1]}],
        "annotations": [entry],
        "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
    }
    return write_file(Path(path), json.dumps(document))


def write_files(contents):
    for name, content in contents.items():
        write_file(Path(name), content)


def write_oriented_image(path, orientation):
    """Store a 40x20 image whose only bright pixels are those of `CAR`."""
    pixels, exif = IMAGE.copy(), PIL.Image.Exif()
    pixels[2:8, 4:14], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(pixels).save(path, exif=exif.tobytes())


def measure_bright_box(image):
    rows, columns = np.nonzero(image[..., 0] > 127)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@requires_real_data
def test_real_coco_has_the_annotations_that_pycocotools_reads():
    from pycocotools.coco import COCO

    reference = COCO(SHARED_DATA / "coco/annotations/instances_val2017.json")
    dataset = CocoDataset(root=SHARED_DATA / "coco")
    samples = list(dataset.samples())
    assert (len(samples), len(dataset.box_classes)) == (60, 80)
    for sample in samples:
        entries = reference.imgToAnns[int(sample.files["image"].stem)]
        boxes = np.reshape([entry["bbox"] for entry in entries], (-1, 4))
        boxes[:, 2:] += boxes[:, :2]
        assert sample.split == "val"
        assert pickle.loads(pickle.dumps(sample)).load_boxes() == Detections(
            boxes,
            [reference.cats[entry["category_id"]]["name"] for entry in entries],
            is_crowd=[entry["iscrowd"] for entry in entries],
            areas=[entry["area"] for entry in entries],
        )


@pytest.mark.parametrize(
    ("annotation_path", "file_name", "image_path", "root", "split"),
    [
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png", "", "val"),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png", "val2017", "val"),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png", "annotations", "val"),
        ("x/zip/annotations/instances_val2017.json", "a.png", "x/val2017/val2017/a.png", "", "val"),
        ("valid/_annotations.coco.json", "a.png", "valid/a.png", "", "val"),
        ("annotations/instances_default.json", "a.png", "images/default/a.png", "", None),
        ("annotations/train.json", "day/a.png", "images/day/a.png", "", "train"),
        ("train_data/annotations/val.json", "a.png", "train_data/images/a.png", "", "val"),
        ("result.json", "images\\a.png", "images/a.png", "", None),
        ("labels.json", "/home/me/export/a.png", "data/a.png", "", None),
    ],
)
def test_coco_layouts(annotation_path, file_name, image_path, root, split):
    write_coco_file(f"d/{annotation_path}", file_name)
    write_files({f"d/{image_path}": IMAGE, "d/__MACOSX/annotations/instances_x.json": "\0"})
    write_file(Path("d", annotation_path).with_name("._instances_x.json"), "\0")
    (sample,) = CocoDataset(root=Path("d", root)).samples()
    assert (sample.id, sample.split, sample.load_boxes()) == (image_path, split, CAR)


def test_coco_keeps_equal_file_names_of_two_splits_apart_and_reports_a_split_with_no_images():
    for index, split in enumerate(["train", "val", "test"]):
        path = write_coco_file(f"d/annotations/instances_{split}.json", area=index)
    write_files({"d/train/a.png": IMAGE, "d/val/a.png": IMAGE})
    dataset = CocoDataset(root=Path("d"))
    areas = {sample.id: sample.load_boxes().areas[0] for sample in dataset.samples()}
    assert (areas, list(dataset.unused_files)) == ({"train/a.png": 0, "val/a.png": 1}, [path])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"category_id": 7}, r"annotations\[0\] \(id 9\): no category has the id 7"),
        ({"image_id": 6}, r"annotations\[0\] \(id 9\): no image has the id 6"),
        ({"bbox": [35, 2, 10, 6]}, r"\(id 9\): the box from \(35, 2\) to \(45, 8\) is outside"),
        ({"bbox": [9, 2, -3, 6]}, r"\(id 9\): .* negative"),
        ({"bbox": [9, 2, 3]}, r"annotations\[0\]\.bbox\[3\]: Field required"),
        ({"bbox": [9, 2, 3, float("nan")]}, r"annotations\[0\]\.bbox\[3\]: .*finite"),
        ({"file_name": "b.png"}, "none of the images that labels.json lists"),
        ({"size": (80, 40)}, r"a\.png is 40x20, but its entry in .*labels\.json says 80x40"),
    ],
)
def test_coco_errors_name_the_entry(change, expected):
    write_coco_file("d/labels.json", **change)
    write_file(Path("d/a.png"), IMAGE)
    with pytest.raises(InputError, match=expected):
        [sample.load_boxes() for sample in CocoDataset(root=Path("d")).samples()]


def test_coco_names_a_missing_image_and_can_skip_it():
    document = json.loads(write_coco_file("d/labels.json").read_text())
    document["images"].append({"id": 6, "file_name": "b.png", "width": 40, "height": 20})
    write_files({"d/labels.json": json.dumps(document), "d/a.png": IMAGE})
    with pytest.raises(InputError, match=r"images\[1\] \(id 6\): the file b.png is missing"):
        list(CocoDataset(root=Path("d")).samples())
    dataset = CocoDataset(root=Path("d"), skip_invalid=True)
    assert [sample.id for sample in dataset.samples()] == ["a.png"]
    assert list(dataset.unused_files) == [Path("d/b.png")]


def test_coco_clips_a_small_overshoot_and_accepts_numbers_as_strings():
    write_coco_file("d/labels.json", bbox=["-0.4", 2, 40.9, 6], image_id="5", iscrowd=1, area=7)
    write_file(Path("d/a.png"), IMAGE)
    (sample,) = CocoDataset(root=Path("d")).samples()
    assert sample.load_boxes() == Detections([[0, 2, 40, 8]], ["car"], None, [True], [7])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_header_has_the_size_of_the_decoded_image(orientation, suffix):
    write_oriented_image(path := Path(f"a{suffix}"), orientation)
    assert read_image_header(path) == (read_image(path).shape[1::-1], orientation)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_follow_exif_orientation(orientation):
    def load_coco_box(**options):
        (sample,) = CocoDataset(root=Path("d"), **options).samples()
        return sample.load_boxes().boxes[0].tolist()

    write_coco_file("d/labels.json")
    write_oriented_image(path := Path("d/a.png"), orientation)
    left, top, right, bottom = expected = measure_bright_box(read_image(path))
    assert load_coco_box(box_orientation="stored") == expected
    if orientation in (2, 3, 4):
        with pytest.raises(PictureError, match="box_orientation"):
            load_coco_box()
    else:
        assert load_coco_box() == expected
    width, height = size = read_image_header(path).size
    write_coco_file(
        "d/labels.json", size=size, bbox=[*map(int, (left, top, right - left, bottom - top))]
    )
    assert load_coco_box(box_orientation="upright" if orientation < 5 else None) == expected
    polygon = np.divide([left, top, right, top, right, bottom], [width, height] * 3)
    write_file(Path("d/a.txt"), " ".join(map(str, [0, *polygon])))
    (sample,) = YoloDataset(root=Path("d"), classes=("car",)).samples()
    assert np.allclose(sample.load_boxes().boxes, [expected])


def test_label_studios_boxes_are_upright_although_it_states_the_stored_size():
    document = json.loads(write_coco_file("d/result.json", bbox=[12, 24, 6, 10]).read_text())
    write_files({"d/result.json": json.dumps(document | {"info": {"contributor": "Label Studio"}})})
    write_oriented_image(Path("d/a.png"), 6)
    (sample,) = CocoDataset(root=Path("d")).samples()
    assert sample.load_boxes().boxes.tolist() == [[12, 24, 18, 34]]


NAMES = "names: [person, car]\n"


@pytest.mark.parametrize(
    ("class_files", "image_path", "label_path", "root", "split"),
    [
        ({"data.yaml": NAMES}, "images/val/a.png", "labels/val/a.txt", "", "val"),
        ({"data.yaml": NAMES}, "images/val/a.png", "labels/val/a.txt", "images", "val"),
        ({"data.yaml": NAMES}, "images/val/a.png", "labels/val/a.txt", "images/val", "val"),
        (
            {"x/data.yaml": f"{NAMES}val: ../valid/images\ntest: ../test/images"},
            *("x/valid/images/a.png", "x/valid/labels/a.txt", "", "val"),
        ),
        (
            {
                "my.yaml": "path: /home/me\nnames: {0: person, 1: car}\nval: [list.txt]",
                "list.txt": "C:\\me\\images\\a.png\r\n",
            },
            *("images/a.png", "labels/a.txt", "", "val"),
        ),
        (
            {"data.yaml": f"{NAMES}path: ../x\ntrain: ../train/images\nval: images/val"},
            *("x/images/val/a.png", "x/labels/val/a.txt", "", "val"),
        ),
        (
            {"data.yaml": f"{NAMES}train: ../train/images\nval: ../val/images"},
            *("images/val/a.png", "labels/val/a.txt", "", "val"),
        ),
        ({"classes.txt": "\ufeffperson\r\ncar\r\n"}, "images/a.png", "labels/a.txt", "", None),
        ({"obj.names": "person\ncar"}, "obj_train_data/a.png", "obj_train_data/a.txt", "", "train"),
    ],
)
def test_yolo_layouts(class_files, image_path, label_path, root, split):
    files = class_files | {image_path: IMAGE, label_path: YOLO_CAR, "._data.yaml": "\0"}
    write_files({f"d/{name}": content for name, content in files.items()})
    dataset = YoloDataset(root=Path("d", root))
    (sample,) = dataset.samples()
    assert (sample.id, sample.split, dataset.box_classes) == (image_path, split, ["person", "car"])
    assert sample.load_boxes().class_names == ("car",)
    assert np.allclose(sample.load_boxes().boxes, CAR.boxes)


@pytest.fixture
def yolo_root():
    write_files({"d/data.yaml": NAMES, "d/labels/val/a.txt": YOLO_CAR})
    write_files({f"d/images/{name}.png": IMAGE for name in ("val/a", "val/b", "test/c")})
    return Path("d")


def test_yolo_tells_a_background_image_from_an_unlabelled_split(yolo_root):
    boxes = {sample.id: sample.load_boxes() for sample in YoloDataset(root=yolo_root).samples()}
    assert (boxes["images/val/b.png"], boxes["images/test/c.png"]) == (Detections(), None)
    shutil.rmtree(yolo_root / "labels")
    with pytest.raises(InputError, match="none of its 3 images has a label file"):
        list(YoloDataset(root=yolo_root).samples())


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("a", "2 0.5 0.5 0.1 0.1", "a.txt, line 2: no class has the id 2"),
        ("a", "0 20 10 4 4", "a.txt, line 2: .* is outside the image"),
        ("a", "0 0.5 0.5 0.1 0.1 0.9", "a.txt, line 2: .* found 5 numbers"),
        ("a", "0 0.5 0.5 nan 0.1", "a.txt, line 2: .* undefined"),
        ("a", "0 0,5 0,5 0,1 0,1", "a.txt, line 2: .*'0,5'"),
        ("z", "", "z.txt: there is no image named z"),
    ],
)
def test_yolo_errors_name_the_line(yolo_root, name, line, expected):
    write_file(yolo_root / f"labels/val/{name}.txt", YOLO_CAR + line)
    with pytest.raises(InputError, match=expected):
        list(YoloDataset(root=yolo_root).samples())
    dataset = YoloDataset(root=yolo_root, skip_invalid=True)
    assert len(list(dataset.samples())) == 3 - (name == "a")
    assert [path.stem for path in dataset.unused_files] == [name]


def test_any_yolo_line_gives_a_box_inside_the_image_or_an_input_error(yolo_root):
    numbers = st.floats(-0.1, 1.1).map(str) | st.sampled_from(["0", "1", "nan", "inf", "x"])

    @given(st.lists(numbers, min_size=3, max_size=7))
    def check_line(words):
        (yolo_root / "labels/val/a.txt").write_text(" ".join(["0", *words]))
        for sample in YoloDataset(root=yolo_root, splits=("val",), skip_invalid=True).samples():
            corners = sample.load_boxes().boxes.reshape(-1, 2)
            assert ((corners >= 0) & (corners <= (40, 20))).all()

    check_line()
