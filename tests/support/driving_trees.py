"""Made-up trees in the layouts of public datasets, and their expected annotations."""

import numpy as np

from rainrig_core import CITYSCAPES, VOID, Detections
from tests.support.dataset_trees import IMAGE, create_map

RENDERED_PASS = "passes=[{name: rainy, rain: {coverage: 0.2}}]"
TRAIN_IDS, LABEL_IDS = create_map(0, 13), create_map(7, 26)  # a car on a road
CAMVID_IDS = create_map(3, 8)
CAMVID_COLOURS = create_map((128, 0, 192), (192, 128, 192))  # a bus on lane markings
CAR = Detections([[40, 10, 60, 30]], ["car"])
CAR_LABEL = {"category": "car", "box2d": {"x1": 40, "y1": 10, "x2": 59, "y2": 29}}
LANE_LABEL = {"category": "lane/road curb", "poly2d": []}
KITTI_CAR = "Car 0.00 0 -1.5 40.00 10.00 60.00 30.00 1.5 1.6 3.9 0.1 1.7 9.0 -1.5\n"
KITTI_PROJECTIONS = ("100 0 48 0 0 101 24 0 0 0 1 0", "100 0 48 -50 0 101 24 0 0 0 1 0")
IDENTITY = "1 0 0 0 1 0 0 0 1"
# Forward, left, up, reflectance: two points on one ray, one further left, and one behind.
LASER_SCAN = np.float32([[10, 0, 0, 1], [20, 0, 0, 1], [5, 1, 0, 1], [-4, 0, 0, 1]]).tobytes()
BDD_NAME, CITY_NAME, ACDC_NAME = "0000000a-0000000b", "ulm/ulm_000003_000019", "GP01/GP01_frame_1"
DRIVE = "2011_09_26_drive_0001_sync"

KITTI_OBJECT = {
    "training/image_2/000000.png": IMAGE,
    "training/image_3/000000.png": IMAGE,
    "training/label_2/000000.txt": KITTI_CAR,
    "training/velodyne/000000.bin": LASER_SCAN,
    "training/calib/000000.txt": "P2: {}\nP3: {}\n".format(*KITTI_PROJECTIONS)
    + f"R0_rect: {IDENTITY}\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n\n",
}
# By name: the dataset, its files, and the expected labels and boxes of its one image.
LAYOUTS = {
    "bdd_today": (
        "bdd100k",
        {
            f"10k/val/{BDD_NAME}.jpg": IMAGE,
            f"labels/val/{BDD_NAME}_train_id.png": TRAIN_IDS,
            f"color_labels/val/{BDD_NAME}_train_color.png": CITYSCAPES.colourize_ids(TRAIN_IDS),
        },
        *(TRAIN_IDS, None),
    ),
    "bdd_today_100k": (
        "bdd100k",
        {
            f"100k/val/{BDD_NAME}.jpg": IMAGE,
            f"bdd100k_info/100k/val/{BDD_NAME}.json": {"gps": []},
            f"labels_zip/100k/val/{BDD_NAME}.json": {
                "name": BDD_NAME,
                "frames": [{"timestamp": 10000, "objects": [LANE_LABEL, CAR_LABEL]}],
            },
        },
        *(create_map(VOID, VOID), CAR),
    ),
    "bdd_2020": (
        "bdd100k",
        {
            f"images/10k/val/{BDD_NAME}.jpg": IMAGE,
            f"labels/sem_seg/masks/val/{BDD_NAME}.png": TRAIN_IDS,
            "labels/bdd100k_labels_images_val.json": [{"name": f"{BDD_NAME}.jpg"}],
            "labels/det_20/det_val.json": [{"name": f"{BDD_NAME}.jpg", "labels": [CAR_LABEL]}],
        },
        *(TRAIN_IDS, CAR),
    ),
    "bdd_2018": (
        "bdd100k",
        {
            f"images/val/{BDD_NAME}.jpg": IMAGE,
            f"color_labels/val/{BDD_NAME}_train_color.png": CITYSCAPES.colourize_ids(TRAIN_IDS),
        },
        *(TRAIN_IDS, None),
    ),
    "camvid_kaggle": (
        "camvid, splits: [val]",
        {"val/0016E5_07959.png": IMAGE, "val_labels/0016E5_07959_L.png": CAMVID_COLOURS},
        *(CAMVID_IDS, None),
    ),
    "camvid_segnet": (
        "camvid, splits: [val]",
        {"val/0016E5_07959.png": IMAGE, "valannot/0016E5_07959.png": CAMVID_IDS},
        *(CAMVID_IDS, None),
    ),
    "camvid_original": (
        "camvid",
        {
            "701_StillsRaw_full/0016E5_07959.png": IMAGE,
            "701_StillsRaw_full/Seq05VD_f00000.png": IMAGE,
            "LabeledApproved_full/0016E5_07959_L.png": CAMVID_COLOURS,
        },
        *(CAMVID_IDS, None),
    ),
    "cityscapes_fine": (
        "cityscapes",
        {
            f"leftImg8bit/val/{CITY_NAME}_leftImg8bit.png": IMAGE,
            f"gtFine/val/{CITY_NAME}_gtFine_labelIds.png": LABEL_IDS,
            f"gtFine/val/{CITY_NAME}_gtFine_instanceIds.png": create_map(7, 26001, np.uint16),
            f"gtCoarse/val/{CITY_NAME}_gtCoarse_labelIds.png": create_map(7, 0),
        },
        *(TRAIN_IDS, CAR),
    ),
    "cityscapes_coarse": (
        "cityscapes, splits: [train_extra]",
        {
            f"leftImg8bit/train_extra/{CITY_NAME}_leftImg8bit.png": IMAGE,
            f"gtCoarse/train_extra/{CITY_NAME}_gtCoarse_labelIds.png": LABEL_IDS,
        },
        *(TRAIN_IDS, None),
    ),
    "acdc": (
        "acdc",
        {
            f"rgb_anon/rain/val/{ACDC_NAME}_rgb_anon.png": IMAGE,
            f"rgb_anon/rain/val_ref/{ACDC_NAME}_rgb_ref_anon.png": IMAGE,
            f"rgb_anon/fog/val/{ACDC_NAME}_rgb_anon.png": IMAGE,
            f"gt/rain/val/{ACDC_NAME}_gt_labelIds.png": LABEL_IDS,
            f"gt/rain/val/{ACDC_NAME}_gt_invIds.png": create_map(0, 1),
        },
        *(TRAIN_IDS, None),
    ),
    "acdc_reference": (
        "acdc, reference: true",
        {
            f"rgb_anon/rain/val_ref/{ACDC_NAME}_rgb_ref_anon.png": IMAGE,
            f"gt/rain/val_ref/{ACDC_NAME}_gt_ref_labelTrainIds.png": TRAIN_IDS,
        },
        *(TRAIN_IDS, None),
    ),
    "coco": (
        "coco",
        {
            "val2017/a.png": IMAGE,
            "annotations/instances_val2017.json": {
                "images": [{"id": 1, "file_name": "a.png", "width": 96, "height": 48}],
                "annotations": [{"image_id": 1, "category_id": 3, "bbox": [40, 10, 20, 20]}],
                "categories": [{"id": 3, "name": "car"}],
            },
        },
        *(None, CAR),
    ),
    "yolo": (
        "yolo, classes: [car]",
        {"images/val/a.png": IMAGE, "labels/val/a.txt": "0 0.5 0.25 0.25 0.5"},
        *(None, Detections([[36, 0, 60, 24]], ["car"])),
    ),
    "kitti_object": ("kitti", KITTI_OBJECT, None, Detections(CAR.boxes, ["Car"])),
}


def check_annotations(labels, boxes, expected_labels, expected_boxes):
    assert np.array_equal(labels, expected_labels)
    assert (boxes is None) == (expected_boxes is None)
    if boxes is not None:
        assert Detections(boxes.boxes, boxes.class_names) == expected_boxes
