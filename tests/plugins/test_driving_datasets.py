"""Recognizing the layouts of public datasets."""

from pathlib import Path

import pytest

from rainrig_core import InputError, open_run
from rainrig_plugins.datasets.acdc import Acdc
from rainrig_plugins.datasets.bdd100k import Bdd100k
from rainrig_plugins.datasets.camvid import CamVid
from rainrig_plugins.datasets.cityscapes import Cityscapes
from rainrig_plugins.datasets.kitti import Kitti
from rainrig_plugins.datasets.pairs import PairsDataset
from rainrig_plugins.datasets.raidar import Raidar
from tests.support.dataset_trees import IMAGE, ROOT, list_samples, write_tree
from tests.support.driving_trees import (
    LAYOUTS,
    RENDERED_PASS,
    check_annotations,
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_comes_out_of_a_run_with_its_labels(run_recipe, output_directory, layout):
    use, files, *expected = LAYOUTS[layout]
    write_tree(files)
    assert run_recipe(f"dataset={{use: {use}, root: data}}", RENDERED_PASS).problems == []
    (item,) = open_run(output_directory, boxes=expected[1] is not None)
    assert item["id"] == next(iter(files))
    check_annotations(item.get("labels"), item.get("boxes"), *expected)


DATASETS = {
    "bdd_today": Bdd100k,
    "bdd_2020": Bdd100k,
    "camvid_kaggle": lambda **options: CamVid(splits=("val",), **options),
    "camvid_original": CamVid,
    "cityscapes_fine": Cityscapes,
    "acdc": Acdc,
    "kitti_object": Kitti,
}


@pytest.mark.parametrize("layout", DATASETS)
@pytest.mark.parametrize("variant", ["extra_top", "wrapper_per_archive", "one_in", "two_in"])
def test_trees_are_found_however_they_were_unpacked(layout, variant):
    _, files, *expected = LAYOUTS[layout]
    image_id = next(iter(files))
    root = ROOT.joinpath(*image_id.split("/")[:-1][: {"one_in": 1, "two_in": 2}.get(variant, 0)])
    for name, content in files.items():
        archive_name = name.split("/")[layout == "kitti_object"].removesuffix("_labels")
        prefix = {"extra_top": "top/", "wrapper_per_archive": f"{archive_name}_zip/"}.get(variant)
        path = Path(f"{prefix or ''}{name}")
        junk_names = [f"__MACOSX/{path}", path.with_name(f"._{path.name}"), ".DS_Store"]
        write_tree({path: content} | dict.fromkeys(junk_names, b"\0\5\26\7"))
    (sample,) = list_samples(DATASETS[layout](root=root))
    assert sample.id.endswith(image_id)
    check_annotations(sample.labels(), sample.load_boxes(), *expected)


@pytest.mark.parametrize("layout", DATASETS)
def test_images_without_labels_are_an_error_unless_that_is_intended(layout):
    image_id = next(iter(LAYOUTS[layout][1]))
    write_tree({image_id: IMAGE})
    with pytest.raises(InputError, match=rf"(?s)`unlabelled: true`.*Expected.*Found:\s+{image_id}"):
        list_samples(DATASETS[layout](root=ROOT))
    assert len(list_samples(DATASETS[layout](root=ROOT, unlabelled=True))) == 1
    stored_dataset = DATASETS[layout](root=ROOT)
    stored_dataset.pinned_ids = {image_id}
    assert len(list_samples(stored_dataset)) == 1


@pytest.mark.parametrize(
    "dataset", [Acdc, Bdd100k, CamVid, Cityscapes, Kitti, PairsDataset, Raidar]
)
def test_an_unknown_tree_is_shown_beside_the_expected_one(dataset):
    write_tree({"download.zip": b"PK", "photos/day/a.png": IMAGE})
    with pytest.raises(
        InputError, match=r"(?s)Expected for .*Found:\s+download.zip\s+photos/day/a"
    ):
        list_samples(dataset(root=ROOT))


def test_two_copies_of_a_dataset_are_ambiguous():
    for copy in "ab":
        write_tree({f"{copy}/{name}": content for name, content in LAYOUTS["acdc"][1].items()})
    with pytest.raises(InputError, match=r"Both .*a/rgb_anon and .*b/rgb_anon"):
        list_samples(Acdc(root=ROOT))
