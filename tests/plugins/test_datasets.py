import pickle

import numpy as np
import pytest

from rainrig_core import CITYSCAPES, VOID, InputError
from rainrig_plugins.datasets.bdd100k import Bdd100k
from rainrig_plugins.datasets.cityscapes import Cityscapes
from rainrig_plugins.datasets.folder import FolderDataset
from tests.support import SHARED_DATA, make_street_image, requires_real_data, write_file


def test_cityscapes_converts_label_ids_to_train_ids(tmp_path):
    for split in ("train", "val", "test"):
        write_file(
            tmp_path / f"leftImg8bit/{split}/ulm/ulm_000003_000019_leftImg8bit.png",
            make_street_image(0),
        )
        labels = np.uint8([[7, 26, 23, 24, 33, 0, 9, 29]])
        write_file(tmp_path / f"gtFine/{split}/ulm/ulm_000003_000019_gtFine_labelIds.png", labels)
    train, val = map(pickle.loads, map(pickle.dumps, Cityscapes(root=tmp_path).samples()))
    assert (train.id, train.split, train.scene) == (
        "leftImg8bit/train/ulm/ulm_000003_000019_leftImg8bit.png",
        "train",
        "ulm_000003",
    )
    expected_ids = [
        CITYSCAPES.get_class_id(name) for name in ("road", "car", "sky", "person", "bicycle")
    ]
    assert val.labels().tolist() == [[*expected_ids, VOID, VOID, VOID]]
    assert [
        sample.labels() for sample in Cityscapes(root=tmp_path, splits=("test",)).samples()
    ] == [None]


def test_bdd_pairs_labels_by_name_and_prefers_id_masks(tmp_path):
    for name in ("a-1", "b-1", "c-1"):
        write_file(tmp_path / f"images/10k/val/{name}.jpg", make_street_image(0))
    write_file(tmp_path / "labels/sem_seg/masks/val/c-1.png", np.uint8([[13]]))
    for name in ("b-1", "c-1"):
        write_file(
            tmp_path / f"labels/sem_seg/colormaps/val/{name}.png", np.uint8([[[70, 130, 180]]])
        )
    a, b, c = Bdd100k(root=tmp_path).samples()
    assert (a.labels(), b.labels().item(), c.labels().item(), c.scene) == (None, 10, 13, "c")


@requires_real_data
def test_real_bdd_has_sky_above_and_road_below():
    samples = list(Bdd100k(root=SHARED_DATA / "bdd100k").samples())
    labels = np.array([sample.labels() for sample in samples])
    assert labels.shape == (24, 720, 1280)
    assert np.bincount(labels[:, :60].ravel()).argmax() == CITYSCAPES.get_class_id("sky")
    assert np.bincount(labels[:, 500:600].ravel()).argmax() == CITYSCAPES.get_class_id("road")
    unlabelled = Bdd100k(root=SHARED_DATA / "bdd100k", images="100k", unlabelled=True)
    assert len(list(unlabelled.samples())) == 50


def test_folder_dataset_reads_splits_from_top_level_directories(tmp_path):
    for name in ("Train/x/a.jpg", "validation/a.png", "other/train/a.png"):
        write_file(tmp_path / name, make_street_image(0))
    splits = {sample.id: sample.split for sample in FolderDataset(root=tmp_path).samples()}
    assert splits == {
        "Train/x/a.jpg": "train",
        "validation/a.png": "val",
        "other/train/a.png": None,
    }


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (Cityscapes, "no directory leftImg8bit"),
        (Bdd100k, "no directory images"),
        (FolderDataset, "no images"),
    ],
)
def test_an_invalid_root_error_names_the_missing_content(tmp_path, dataset, expected):
    with pytest.raises(InputError, match=expected):
        list(dataset(root=tmp_path).samples())
