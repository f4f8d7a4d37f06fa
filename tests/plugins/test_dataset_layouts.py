"""Every image file of a dataset is used in its own split, or listed with a reason."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from rainrig_core import CITYSCAPES, InputError, PictureError
from rainrig_core.recipe.labels import OwnLabels
from rainrig_plugins.datasets.bdd100k import Bdd100k
from rainrig_plugins.datasets.cityscapes import Cityscapes
from rainrig_plugins.datasets.folder import FolderDataset
from rainrig_plugins.datasets.pairs import PairsDataset
from rainrig_plugins.datasets.raidar import Raidar
from tests.support import SHARED_DATA, requires_real_data

ROOT = Path("data")
TWO_CLASSES = OwnLabels(classes=["road", "car"])
PHOTO = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
IDS = np.uint8([[0, 1]]).repeat(24, 0).repeat(16, 1)
DEPTH = np.linspace(500, 36000, 24 * 32).astype(np.uint16).reshape(24, 32)


def save_files(pixels, *names):
    for name in names:
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels).save(ROOT / name)


def get_splits(dataset):
    return {sample.id: sample.split for sample in dataset.samples()}


def get_unused_ids(dataset):
    return {path.relative_to(ROOT).as_posix() for path in dataset.unused_files}


@pytest.mark.parametrize(
    "split_names",
    [
        ("training", "validation", "testing"),
        ("Train", "VALID", "Test"),
        ("train2017", "val_set", "testset"),
    ],
)
@pytest.mark.parametrize(
    ("image_layout", "mask_layout"),
    [
        ("{}/images/a.jpg", "{}/labels/a.png"),
        ("images/{}/a.jpg", "annotations/{}/a.png"),
        ("release/{}/Image/a.jpg", "release/{}/Mask/a_mask.png"),
        ("img_dir/{}/a.jpg", "ann_dir/{}/a.png"),
        ("{}/a.jpg", "{}/a_mask.png"),
        ("{}/a1.jpg", "{}/a1.png"),
    ],
)
def test_folder_keeps_splits_and_masks(split_names, image_layout, mask_layout):
    save_files(PHOTO, *map(image_layout.format, split_names))
    save_files(IDS * 255, *map(mask_layout.format, split_names))
    dataset = FolderDataset(root=ROOT, labels=TWO_CLASSES)
    expected = dict(
        zip(map(image_layout.format, split_names), ("train", "val", "test"), strict=True)
    )
    assert get_splits(dataset) == get_splits(FolderDataset(root=ROOT)) == expected
    assert all(np.array_equal(sample.labels(), IDS) for sample in dataset.samples())
    assert (dataset.strays, dataset.unused_files) == ([], {})
    assert dataset.notes == ["The masks are read as binary (0 as 'road', 255 as 'car')."]


def test_folder_uses_unlabelled_splits_and_lists_other_files():
    save_files(PHOTO, "train/a.jpg", "val_images/b.jpg", "test/c.jpg", "overlays/a.jpg")
    save_files(IDS, "train_labels/a.png", "val_masks/b.png")
    dataset = FolderDataset(root=ROOT, labels=TWO_CLASSES)
    assert get_splits(dataset) == {
        "train/a.jpg": "train",
        "val_images/b.jpg": "val",
        "test/c.jpg": "test",
    }
    assert get_unused_ids(dataset) == {"overlays/a.jpg"}


def test_directory_names_that_only_contain_a_split_name_define_no_split():
    save_files(
        PHOTO, "valley/a.jpg", "train_station/b.jpg", "vehicles/train/c.jpg", "vehicles/bus/d.jpg"
    )
    assert set(get_splits(FolderDataset(root=ROOT)).values()) == {None}


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("lidar/001.png", DEPTH),
        ("left/001_d.tif", np.float32(DEPTH / 77)),
        ("disparity/001.png", np.uint8(DEPTH >> 8)),
        ("left/001.depth.jpg", PHOTO),
        ("left/001_mask.png", IDS * 255),
        ("left/mask_001.png", IDS * 0),
        ("left/001_x.png", IDS),
        ("left/m001.png", IDS),
        ("left/001_mask.jpg", IDS * 255),
        ("SegmentationClass/001.png", CITYSCAPES.colourize_ids(IDS)),
        ("other/001.png", CITYSCAPES.colourize_ids(IDS)),
    ],
)
def test_folder_lists_data_maps_unless_a_run_already_uses_them(name, pixels):
    save_files(PHOTO, "left/001.png")
    save_files(pixels, name)
    dataset = FolderDataset(root=ROOT)
    assert (list(get_splits(dataset)), get_unused_ids(dataset)) == (["left/001.png"], {name})
    assert name in get_splits(FolderDataset(root=ROOT, detect_data_maps=False))
    dataset.pinned_ids = {name}
    assert (name in get_splits(dataset), dataset.unused_files) == (True, {})


def test_photographs_with_the_names_of_data_maps_are_used():
    names = [
        "a/1.png",
        "face_masks/1.png",
        "traffic_flow/1.png",
        "normal/1.png",
        "depth_of_field.jpg",
    ]
    save_files(PHOTO, *names)
    save_files(PHOTO[..., 0], "monochrome/1.png", "gt/1.png")
    save_files(PHOTO * 0, "night/1.png")
    assert len(get_splits(FolderDataset(root=ROOT))) == len(names) + 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "left"}, {"left/a.png", "left/b.JPG", "x/left/c.png"}),
        ({"include": ["./left/"], "exclude": ["*.jpg"]}, {"left/a.png"}),
        ({"include": ["**/left/*.png"]}, {"left/a.png", "x/left/c.png"}),
        ({"exclude": ["left/**", "x"]}, {"right/a.png"}),
    ],
)
def test_folder_applies_patterns(options, expected):
    names = {"left/a.png", "left/b.JPG", "x/left/c.png", "right/a.png"}
    save_files(PHOTO, *names)
    dataset = FolderDataset(root=ROOT, **options)
    assert (set(get_splits(dataset)), get_unused_ids(dataset)) == (expected, names - expected)
    with pytest.raises(InputError, match="'lfet' matches no image"):
        get_splits(FolderDataset(root=ROOT, include=["left", "lfet"]))


def test_ambiguous_masks_are_refused_but_a_stored_run_still_lists_its_images():
    save_files(PHOTO, "images/a.png")
    save_files(IDS * 255, "masks/a.jpg")
    dataset = FolderDataset(root=ROOT, labels=TWO_CLASSES)
    with pytest.raises(InputError, match="`mask_encoding: binary`"):
        get_splits(dataset)
    dataset.pinned_ids = {"images/a.png"}
    (sample,) = dataset.samples()
    with pytest.raises(PictureError, match="lossy JPEG"):
        sample.labels()
    (sample,) = FolderDataset(root=ROOT, labels=TWO_CLASSES, mask_encoding="binary").samples()
    assert np.array_equal(sample.labels(), IDS)


@pytest.mark.parametrize(
    "layout",
    [
        "{split}/{role}",
        "{role}/{split}",
        "{split}/{split}/{role}",
        "{split}_{role}",
        "set/{split}/{role}",
    ],
)
@pytest.mark.parametrize("split_names", [("train", "test"), ("Training", "TESTING")])
def test_pairs_keeps_train_and_test(layout, split_names):
    for role in ("Rainy", "clean"):
        save_files(
            PHOTO, *(layout.format(split=name, role=role) + "/1.png" for name in split_names)
        )
    dataset = PairsDataset(root=ROOT)
    assert sorted(get_splits(dataset).values()) == ["test", "train"]
    assert (dataset.strays, dataset.unused_files) == ([], {})


def test_pairs_never_pools_named_test_sets():
    def save_set(name):
        save_files(PHOTO, f"{name}/rain/rain-1.png", f"{name}/norain/norain-1.png")

    save_set("Train400")
    save_set("Test100")
    assert list(get_splits(PairsDataset(root=ROOT)).values()) == ["test", "train"]
    save_set("test_b")
    with pytest.raises(InputError, match="several test sets: Test100, test_b"):
        get_splits(PairsDataset(root=ROOT))
    dataset = PairsDataset(root=ROOT, val="test_b")
    assert list(get_splits(dataset).values()) == ["train", "val"]
    assert get_unused_ids(dataset) == {"Test100/rain/rain-1.png", "Test100/norain/norain-1.png"}
    with pytest.raises(InputError, match="no such directory"):
        get_splits(PairsDataset(root=ROOT, val="test_c"))


def test_bdd_reports_masks_without_an_image():
    save_files(PHOTO, "images/10k/train/a-1.jpg", "images/10k/val/b-1.jpg")
    strays = ["labels/sem_seg/masks/train/b-1.png", "labels/sem_seg/masks/val/c-1.png"]
    save_files(IDS, "labels/sem_seg/masks/train/a-1.png", *strays)
    dataset = Bdd100k(root=ROOT)
    assert [sample.labels() is None for sample in dataset.samples()] == [False, True]
    assert dataset.strays == [ROOT / name for name in strays]


def test_cityscapes_reads_train_ids_and_reports_strays_and_dangling_symlinks():
    save_files(PHOTO, "leftImg8bit/val/ulm/ulm_1_leftImg8bit.png")
    save_files(IDS, *(f"gtFine/val/ulm/ulm_{index}_gtFine_labelTrainIds.png" for index in (1, 2)))
    dataset = Cityscapes(root=ROOT)
    (sample,) = dataset.samples()
    assert np.array_equal(sample.labels(), IDS)
    assert [path.name for path in dataset.strays] == ["ulm_2_gtFine_labelTrainIds.png"]
    (ROOT / "leftImg8bit/train").symlink_to("unmounted")
    with pytest.raises(InputError, match="train is a dangling symlink"):
        get_splits(dataset)


def test_raidar_lists_images_without_a_mask():
    save_files(PHOTO, "rainy_images/00000001.jpg", "rainy_images/00000002.jpg")
    save_files(CITYSCAPES.colourize_ids(IDS), "rainy_sseg/00000001.png")
    dataset = Raidar(root=ROOT)
    assert (len(get_splits(dataset)), get_unused_ids(dataset)) == (1, {"rainy_images/00000002.jpg"})


@requires_real_data
@pytest.mark.parametrize(
    ("directory", "count"),
    [
        ("photos", 578),
        ("camvid", 468),
        ("bdd100k", 74),
        ("qian", 66),
        ("real_drops", 104),
        ("graycode", 54),
    ],
)
def test_folder_finds_exactly_the_photographs_of_real_datasets(directory, count):
    assert len(get_splits(FolderDataset(root=SHARED_DATA / directory))) == count
