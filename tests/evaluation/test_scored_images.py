"""Which images contribute to a run's scores, and how the others are reported."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import InputError, psnr
from rainrig_core.report.paths import list_known_paths, shorten_paths
from rainrig_core.report.tables import create_score_tables
from tests.support import RecordingProgress, make_street_image, write_file

PLUGIN_SOURCE = """
import numpy as np
from rainrig_core import LabelSet, Segmenter, hookimpl

class AllRoad(Segmenter):
    label_set = LabelSet("own", {"road": (1, 1, 1), "car": (2, 2, 2)})
    def fit(self, job):
        raise AssertionError("the recipe should have been refused")
    def segment(self, image):
        return np.zeros(image.shape[:2], int)

@hookimpl
def rainrig_segmenters():
    return {"all_road": AllRoad}
"""
PAIRS_RECIPE = "dataset: {use: pairs, root: data}\n"
SEGMENT_RECIPE = (
    "dataset: {use: folder, root: data, labels: labels.yaml}\nsegment: {use: all_road}\n"
)
SIZE = (96, 64)


def run_recipe(recipe_text, *settings, plugin_source=PLUGIN_SOURCE):
    progress = RecordingProgress()
    summary = rainrig_core.run(
        write_file(Path("recipe.yaml"), recipe_text),
        out="run",
        settings=settings,
        plugins=[write_file(Path("plugin.py"), plugin_source)],
        progress=progress,
    )
    return summary, " ".join(progress.warnings)


def save_pair(split, index, degrade=lambda image: image // 2):
    image = make_street_image(index, SIZE)
    write_file(Path(f"data/{split}/clean/{index}.png"), image)
    write_file(Path(f"data/{split}/rainy/{index}.png"), degrade(image))
    return psnr(degrade(image), image)


def create_labelled_dataset():
    """Class 0 covers a quarter of each mask."""
    mask = np.ones(SIZE[::-1], np.uint8)
    mask[:16] = 0
    for index in range(6):
        split = "train" if index < 2 else "val"
        write_file(Path(f"data/images/{split}/{index}.png"), make_street_image(index, SIZE))
        write_file(Path(f"data/masks/{split}/{index}.png"), mask)
    write_file(Path("labels.yaml"), "name: own\nclasses: [road, car]\n")


@pytest.mark.parametrize(
    ("splits", "settings", "expected_split"),
    [
        (["train", "test"], [], "test"),
        (["train", "val", "test"], [], "val"),
        (["train", "val", "test"], ["evaluate.split=test"], "test"),
    ],
)
def test_the_scored_split_is_named_with_its_count(splits, settings, expected_split):
    scores = {split: save_pair(split, index) for index, split in enumerate(splits)}
    summary, _ = run_recipe(PAIRS_RECIPE, *settings)
    record = summary.results["reconstruction"][0]
    assert (record["split"], record["frames"]) == (expected_split, 1)
    assert record["psnr_db"] == pytest.approx(scores[expected_split])
    assert expected_split in create_score_tables(summary.results)[0].rows[0]


def test_an_identical_pair_is_listed_and_left_out_of_the_mean():
    expected_db = save_pair("val", 0)
    save_pair("val", 1, lambda image: image)
    summary, warnings = run_recipe(PAIRS_RECIPE)
    record = summary.results["reconstruction"][0]
    assert (record["psnr_db"], record["identical"]) == (expected_db, ["val/clean/1.png"])
    assert "val/clean/1.png" in warnings
    assert "left out of the mean PSNR" in summary.report.read_text()


def test_shifted_pairs_are_named_on_every_run():
    for index in range(3):
        save_pair("val", index, lambda image: np.roll(image, 3, axis=1))
    assert all("x +3" in run_recipe(PAIRS_RECIPE)[1] for _ in range(2))


def test_images_and_masks_without_a_partner_are_reported():
    create_labelled_dataset()
    Path("data/masks/val/5.png").rename("data/masks/val/stray.png")
    summary, warnings = run_recipe(SEGMENT_RECIPE)
    dataset = summary.results["datasets"]["folder"]
    assert (dataset["unlabelled"], dataset["images"]) == (["images/val/5.png"], 4)
    for text in (warnings, summary.report.read_text()):
        assert "1 of the 4 val images have no labels" in text
        assert "masks/val/stray.png" in text


def test_an_edited_label_file_is_rescored():
    create_labelled_dataset()
    assert run_recipe(SEGMENT_RECIPE)[0].results["segmentation"][0]["pixel_accuracy"] == 0.25
    write_file(Path("labels.yaml"), "name: own\nclasses: [road, car]\nvoid: [0]\n")
    assert run_recipe(SEGMENT_RECIPE)[0].results["segmentation"][0]["pixel_accuracy"] == 1


def test_a_limit_on_one_pass_does_not_affect_the_other_passes():
    create_labelled_dataset()
    passes = "passes=[{name: few, rain: lens, limit: 2}, {name: all, rain: lens}]"
    summary, warnings = run_recipe(SEGMENT_RECIPE, passes)
    records = summary.results["segmentation"]
    assert [(record["frames"], "original" in record) for record in records] == [
        (4, False),
        (1, True),
        (4, False),
    ]
    assert "the pass 'few' has 1 of the 4 val images" in warnings


def replace_val_with_copies():
    for index in range(2, 6):
        shutil.copy("data/images/train/0.png", f"data/images/val/{index}.png")


@pytest.mark.parametrize(
    ("change_dataset", "settings", "expected_message"),
    [
        (lambda: None, ["evaluate.split=vall"], "Did you mean 'val'"),
        (lambda: None, ["evaluate.split=train"], "a model trains on"),
        (replace_val_with_copies, [], "a model trains on"),
        (lambda: shutil.rmtree("data/masks/val"), [], "the val split has no labels"),
    ],
)
def test_nothing_to_score_is_refused_before_training(change_dataset, settings, expected_message):
    create_labelled_dataset()
    change_dataset()
    with pytest.raises(InputError, match=expected_message):
        run_recipe(SEGMENT_RECIPE, "segment.train={}", *settings)
    assert not Path("run").exists()


def test_a_report_holds_no_absolute_path(tmp_path):
    save_pair("val", 0)
    save_pair("val", 1)
    Path("data/val/rainy/1.png").write_bytes(b"not an image")
    page = run_recipe(PAIRS_RECIPE)[0].report.read_text()
    assert "…/data/val/rainy/1.png" in page
    assert tmp_path.name not in page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can't read /home/a b/my data/val/1.png.", "Can't read …/my data/val/1.png."),
        ("No such file: '/mnt/lab/w.pt'", "No such file: '…/w.pt'"),
        (r"C:\Users\a\w.pt is damaged", "…/w.pt is damaged"),
        ("https://example.org/a/b and val/a/1.png", "https://example.org/a/b and val/a/1.png"),
    ],
)
def test_only_absolute_paths_are_shortened(text, expected):
    assert shorten_paths(text, list_known_paths({"root": "/home/a b/my data"})) == expected


def test_a_segmenter_with_swapped_class_ids_is_named():
    create_labelled_dataset()
    swapped_ids = "(np.indices(image.shape[:2])[0] < 16).astype(int)"
    source = PLUGIN_SOURCE.replace("np.zeros(image.shape[:2], int)", swapped_ids)
    summary, warnings = run_recipe(SEGMENT_RECIPE, plugin_source=source)
    assert summary.results["segmentation"][0]["miou"] == 0
    assert "The class ids do not correspond" in warnings
