"""The labels, boxes, depth and sequences of CamVid, Cityscapes, BDD100K and KITTI."""

import numpy as np
import pytest

from rainrig_core import VOID, Detections, PictureError
from rainrig_plugins.datasets.bdd100k import Bdd100k
from rainrig_plugins.datasets.camvid import CamVid
from rainrig_plugins.datasets.cityscapes import Cityscapes
from rainrig_plugins.datasets.kitti import Kitti
from tests.support import SHARED_DATA, requires_real_data
from tests.support.dataset_layouts import CAMERA
from tests.support.dataset_trees import IMAGE, ROOT, create_map, list_samples, write_tree
from tests.support.driving_trees import (
    BDD_NAME,
    CAMVID_COLOURS,
    CAR,
    CAR_LABEL,
    CITY_NAME,
    DRIVE,
    IDENTITY,
    KITTI_CAR,
    KITTI_OBJECT,
    KITTI_PROJECTIONS,
    LASER_SCAN,
    LAYOUTS,
)


def test_camvid_voids_a_few_unknown_pixels_and_rejects_many():
    write_tree({"val/a_1.png": IMAGE, "val_labels/a_1_L.png": (colours := CAMVID_COLOURS.copy())})
    (sample,) = list_samples(CamVid(root=ROOT, splits=("val",)))
    colours[0, :2] = 26
    write_tree({"val_labels/a_1_L.png": colours})
    assert sample.labels()[0, :3].tolist() == [VOID, VOID, 3]
    colours[0] = (1, 2, 3)
    write_tree({"val_labels/a_1_L.png": colours})
    with pytest.raises(PictureError, match=r"a_1_L.png holds the colour \(1, 2, 3\)"):
        sample.labels()


@requires_real_data
def test_camvids_original_archives_get_the_splits_of_segnets_version():
    expected = {
        s.files["image"].name: s.split for s in CamVid(root=SHARED_DATA / "camvid").samples()
    }
    write_tree({f"701_StillsRaw_full/{name}": b"" for name in [*expected, "0001TP_008550.jpg"]})
    samples = CamVid(root=ROOT, unlabelled=True).samples()
    assert {sample.files["image"].name: sample.split for sample in samples} == expected


def test_cityscapes_groups_are_crowds_and_unevaluated_classes_have_no_box():
    instance_ids = create_map(7, 26001, np.uint16)
    instance_ids[10:20, 40:50], instance_ids[:5, :4], instance_ids[40:, 90:] = 7, 24, 29000
    write_tree(LAYOUTS["cityscapes_fine"][1])
    write_tree({f"gtFine/val/{CITY_NAME}_gtFine_instanceIds.png": instance_ids})
    (sample,) = list_samples(dataset := Cityscapes(root=ROOT))
    assert sample.load_boxes() == Detections(
        [[0, 0, 4, 5], [40, 10, 60, 30]], ["person", "car"], None, [True, False], [20, 300]
    )
    assert len(dataset.box_classes) == 8


def test_cityscapes_gives_depth_for_both_views():
    disparity = create_map(2 * 256 + 1, 8 * 256 + 1, np.uint16)
    disparity[0, :2] = 0, 1
    write_tree(LAYOUTS["cityscapes_fine"][1])
    write_tree({f"camera/val/{CITY_NAME}_camera.json": CAMERA})
    write_tree({f"disparity/val/{CITY_NAME}_disparity.png": disparity})
    dataset = Cityscapes(root=ROOT, views=("left", "right"))
    assert (len(list_samples(dataset)), "no rightImg8bit/val" in dataset.notes[-1]) == (1, True)
    write_tree({f"rightImg8bit/val/{CITY_NAME}_rightImg8bit.png": IMAGE})
    left, right = list_samples(dataset)
    assert list_samples(Cityscapes(root=ROOT)) == [left]
    assert (left.view, right.view, right.labels(), right.load_boxes()) == (
        "left",
        "right",
        None,
        None,
    )
    assert (left.scene, left.sequence) == (right.scene, right.sequence)
    assert left.intrinsics == right.intrinsics == (400, 401, 48, 24)
    expected_m = create_map(40, 10, np.float32)
    expected_m[0, :2] = np.nan
    np.testing.assert_allclose(left.load_depth(), expected_m, rtol=1e-6)
    # The car moves 8 px to the left, and uncovers background that the left camera does not see.
    expected_row_m = [40] * 32 + [10] * 20 + [np.nan] * 6 + [40] * 36 + [np.nan] * 2
    np.testing.assert_allclose(right.load_depth()[20], expected_row_m, rtol=1e-6)
    write_tree({f"disparity/val/{CITY_NAME}_disparity.png": disparity[:24]})
    with pytest.raises(PictureError, match=r"_disparity.png has the shape \(24, 96\)"):
        left.load_depth()


def test_cityscapes_sequences_are_runs_of_consecutive_frames():
    write_tree(LAYOUTS["cityscapes_fine"][1] | {f"camera/val/{CITY_NAME}_camera.json": CAMERA})
    for number in (18, 19, 20, 300, 301):
        name = f"val/ulm/ulm_000003_{number:06d}"
        write_tree({f"leftImg8bit_sequence/{name}_leftImg8bit.png": IMAGE})
        if number >= 300:
            write_tree({f"timestamp_sequence/{name}_timestamp.txt": f"{number * 50_000_000}\n"})
    assert len(list_samples(Cityscapes(root=ROOT))) == 1
    samples = list_samples(Cityscapes(root=ROOT, sequences=True))
    assert [sample.timestamp_s for sample in samples] == [0, 1 / 17, 2 / 17, 15, 15.05]
    assert [sample.sequence[-3:] for sample in samples] == ["018"] * 3 + ["300"] * 2
    assert [index for index, sample in enumerate(samples) if sample.labels() is not None] == [1]
    assert [bool(sample.intrinsics) for sample in samples] == [True] * 3 + [False] * 2


@requires_real_data
def test_real_bdd_tracking_frames_have_boxes_and_timestamps():
    dataset = Bdd100k(root=SHARED_DATA / "bdd100k_boxes")
    samples = list_samples(dataset)
    assert sum(len(sample.load_boxes()) for sample in samples) == 254
    assert samples[0].load_boxes().boxes[0].tolist() == [491, 259, 627, 350]
    assert (samples[0].sequence, samples[0].timestamp_s) == ("00091078-875c1f73", 33)
    assert [sample.timestamp_s for sample in samples[6:8]] == [0, 0.2]
    assert "traffic light" not in dataset.box_classes


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"category": "motor"}, Detections(CAR.boxes, ["motorcycle"])),
        ({"category": "trailer"}, Detections(CAR.boxes, ["truck"], is_crowd=[True])),
        ({"attributes": {"crowd": True}}, Detections(CAR.boxes, ["car"], is_crowd=[True])),
        ({"box2d": None}, None),
        ({"category": "boat"}, r"labels\[0\] has the unknown category 'boat'"),
        ({"box2d": {"x1": 0, "y1": 0, "x2": 500}}, r"labels\[0\]\.box2d\.y2: Field required"),
        ({"box2d": {"x1": 0, "y1": 0, "x2": 500, "y2": 9}}, "is outside the image"),
    ],
)
def test_bdd_labels_follow_its_evaluation_and_errors_name_the_frame(change, expected):
    frames = [{"name": f"{BDD_NAME}.jpg", "labels": [CAR_LABEL | change]}]
    write_tree({f"images/100k/val/{BDD_NAME}.jpg": IMAGE, "labels/det_20/det_val.json": frames})
    (sample,) = list_samples(Bdd100k(root=ROOT.absolute(), unlabelled=True))
    if isinstance(expected, str):
        with pytest.raises(PictureError, match=f"det_val.json: {BDD_NAME}.jpg.*{expected}"):
            sample.load_boxes()
    else:
        assert sample.load_boxes() == expected


def check_projected_scan(left, right):
    for sample, expected in ((left, {28: 5, 48: 10}), (right, {18: 5, 43: 10, 46: 20})):
        depth_m = sample.load_depth()
        rows, columns = np.nonzero(np.isfinite(depth_m))
        assert dict(zip(columns, depth_m[24, columns], strict=True)) == expected
        assert (set(rows), sample.intrinsics) == ({24}, (100, 101, 48, 24))


def test_kitti_objects_have_laser_depth_and_ignore_dont_care_regions():
    dont_care = "DontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10\n"
    write_tree(KITTI_OBJECT | {"training/label_2/000000.txt": KITTI_CAR + dont_care})
    write_tree({"ImageSets/val.txt": "000000\n"})
    left, right = list_samples(dataset := Kitti(root=ROOT, views=("left", "right")))
    check_projected_scan(left, right)
    assert left.scene == right.scene == "training/000000"
    boxes = left.load_boxes()
    assert boxes.select_boxes(boxes.is_crowd).class_names == dataset.box_classes
    assert (left.split, left.sequence, right.load_boxes()) == ("val", right.sequence, None)
    write_tree({"training/label_2/000000.txt": KITTI_CAR + KITTI_CAR.replace("60.00", "600")})
    with pytest.raises(PictureError, match=r"000000.txt, line 2: .* outside the image"):
        left.load_boxes()


@pytest.mark.parametrize("root", ["", "2011_09_26", f"2011_09_26/{DRIVE}"])
def test_kitti_drives_have_timestamps_and_depth(root):
    drive = f"2011_09_26/{DRIVE}"
    write_tree(
        {
            **{f"{drive}/image_0{c}/data/{n:010d}.png": IMAGE for c in "023" for n in (0, 1)},
            f"{drive}/image_02/timestamps.txt": "2011-09-26 13:02:59.950000000\n"
            "2011-09-26 13:03:00.053000000\n",
            f"{drive}/velodyne_points/data/{0:010d}.bin": LASER_SCAN,
            "2011_09_26/calib_cam_to_cam.txt": "calib_time: 09-Jan-2012 13:57:47\n"
            + "P_rect_02: {}\nP_rect_03: {}\n".format(*KITTI_PROJECTIONS)
            + f"R_rect_00: {IDENTITY}\n",
            "2011_09_26/calib_velo_to_cam.txt": "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n",
        }
    )
    samples = list_samples(Kitti(root=ROOT / root, views=("left", "right")))
    assert [(sample.view, sample.timestamp_s, sample.sequence) for sample in samples] == [
        (view, timestamp_s, DRIVE) for view in ("left", "right") for timestamp_s in (0, 0.103)
    ]
    check_projected_scan(samples[0], samples[2])
    depth_map = create_map(0, 12.5 * 256, np.uint16)
    write_tree({f"depth/val/{DRIVE}/proj_depth/groundtruth/image_02/{1:010d}.png": depth_map})
    _, sample = list_samples(Kitti(root=ROOT))
    np.testing.assert_array_equal(sample.load_depth(), create_map(np.nan, 12.5, np.float32))
    assert sample.split == "val"


def test_an_invalid_kitti_calibration_affects_only_its_sample():
    write_tree(
        KITTI_OBJECT
        | {name.replace("000000", "000001"): content for name, content in KITTI_OBJECT.items()}
    )
    write_tree({"training/calib/000001.txt": "P2: 1 2 3"})
    valid, invalid = list_samples(dataset := Kitti(root=ROOT))
    assert (valid.intrinsics, invalid.intrinsics) == ((100, 101, 48, 24), None)
    assert [path.name for path in dataset.unused_files] == ["000001.txt"]
    with pytest.raises(PictureError, match=r"000001\.txt"):
        invalid.load_depth()
