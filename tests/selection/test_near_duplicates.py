import json
import shutil
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest

from rainrig_core import InputError, open_run, plan, run
from rainrig_core.data.subset_selection import select_subset
from rainrig_core.recipe.schema import Select
from rainrig_core.selection.image_features import ImageFeatures, find_neighbours
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.sources import SourceCache
from rainrig_plugins.datasets.folder import FolderDataset
from tests.support import (
    PROJECT_ROOT,
    SHARED_DATA,
    RecordingProgress,
    make_street_image,
    requires_real_data,
    write_file,
)


def make_texture(seed, width=64):
    cells = np.random.default_rng(seed).integers(30, 226, (6, width // 8, 3), np.uint8)
    return cv2.resize(cells, (width, 40), interpolation=cv2.INTER_CUBIC)


def save_pan(name_format, frame_count, seed=0):
    """Write the frames of a camera that pans by one pixel per frame."""
    panorama = make_texture(seed, 256)
    for index in range(frame_count):
        write_file(Path("data", name_format.format(index)), panorama[:, index : index + 64].copy())


def select_images(root="data", seed=0, **rules):
    sources = SourceCache(RunDirectory("run"))
    return select_subset(
        "folder",
        FolderDataset(root=Path(root)),
        Select(**rules),
        seed,
        sources,
        RecordingProgress(),
    ).selected_records


def get_splits(**options):
    return {image.id: image.split for image in select_images(**options)}


@pytest.mark.parametrize("name_format", ["{clip}/{{}}.jpg", "frame{{}}_camera{clip}.png"])
@pytest.mark.parametrize("seed", range(3))
def test_each_clip_is_assigned_to_one_split(name_format, seed):
    for clip in range(5):
        save_pan(name_format.format(clip=clip), 6, seed=clip)
    splits, clip_splits = get_splits(seed=seed), defaultdict(set)
    for clip in range(5):
        for index in range(6):
            clip_splits[clip].add(splits[name_format.format(clip=clip).format(index)])
    assert all(len(split_names) == 1 for split_names in clip_splits.values())
    assert set(splits.values()) == {"train", "val"}


def test_single_clip_is_split_chronologically_with_a_gap():
    save_pan("frame{}.png", 60)
    splits = get_splits()
    ordered = [splits[f"frame{index}.png"] for index in range(60)]
    transitions = [pair for pair in pairwise(ordered) if len(set(pair)) == 2]
    assert (transitions, ordered.count("train")) == ([("train", "gap"), ("gap", "val")], 48)
    assert set(get_splits(group_scenes=False).values()) == {"train", "val"}


def test_a_fixed_camera_gives_no_val_image():
    rng = np.random.default_rng(0)
    for index in range(12):
        write_file(
            Path(f"data/{index}.png"), make_texture(0) + rng.integers(0, 4, (40, 64, 3), np.uint8)
        )
    assert set(get_splits().values()) == {"train"}


@pytest.mark.parametrize("kind", ["gradient", "pillarbox", "flat"])
def test_unrelated_images_with_a_common_layout_are_not_grouped(kind):
    for index in range(40):
        image = make_texture(index)
        if kind == "gradient":
            image = image // 8 + np.linspace(220, 0, 40).astype(np.uint8)[:, None, None]
        elif kind == "pillarbox":
            image = cv2.copyMakeBorder(image // 2 + 100, 0, 0, 16, 16, cv2.BORDER_CONSTANT)
        else:
            image[:] = 5 * index
        write_file(Path(f"data/{index}.png"), image)
    assert len({image.scene for image in select_images()}) >= 30


def test_images_that_have_their_split_are_not_decoded(mocker):
    for split in ("train", "test"):
        save_pan(f"{split}/{{}}.png", 3)
    spy = mocker.spy(ImageFeatures, "from_sample")
    assert (Counter(get_splits().values()), spy.call_count) == ({"train": 3, "test": 3}, 0)


@pytest.mark.parametrize("limit", [None, 6])
def test_split_boundary_is_stable_when_frames_are_added(limit):
    recipe = write_file(
        Path("r.yaml"), "dataset: {use: folder, root: data}\npasses: [{name: a, rain: any}]"
    )
    save_pan("{}.png", 40)
    initial_splits = get_splits()
    run(recipe, out="run", limit=limit, until="capture")
    assert get_splits() == initial_splits
    assert plan(recipe, out="run", limit=limit)["frames"] == 0
    save_pan("{}.png", 60)
    splits = get_splits()
    assert all(splits[item["id"]] == initial_splits[item["id"]] for item in open_run("run"))
    neighbours = {(splits[f"{index}.png"], splits[f"{index + 1}.png"]) for index in range(59)}
    assert not neighbours & {("train", "val"), ("val", "train")}


def test_a_first_release_run_keeps_its_selection_rules():
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/format_v1", ".", dirs_exist_ok=True)
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["recipe"]["dataset"][0]["select"]["light"] = "dusk"
    Path("run/run.json").write_text(json.dumps(manifest))
    # All five images are bright, so only the dataset's mean calls any of them dusk.
    expected_ids = {item["id"] for item in open_run("run", data="data")}
    assert 0 < len(expected_ids) < 5
    for _ in range(2):
        run("recipe.yaml", out="run", settings=["dataset.select.light=dusk"], until="capture")
        assert {item["id"] for item in open_run("run")} == expected_ids
    rules = json.loads(Path("run/run.json").read_text())["recipe"]["dataset"][0]["select"]
    assert (rules["group_scenes"], rules["light_threshold"]) == (False, "dataset_mean")


@pytest.mark.parametrize("method", ["sky", "mean"])
def test_a_daytime_dataset_has_no_dusk_unless_split_at_its_mean(method):
    for index in range(6):
        write_file(Path(f"data/{index}.png"), make_street_image(index))
    assert len(select_images(light="day", light_by=method)) == 6
    with pytest.raises(InputError, match="was taken by dusk"):
        select_images(light="dusk", light_by=method)
    assert 0 < len(select_images(light="dusk", light_by=method, light_threshold="dataset_mean")) < 6


@requires_real_data
def test_real_sequences_are_grouped_and_real_photographs_are_not():
    for directory, scene_count in (("bdd100k_boxes/images", 2), ("bdd100k/images/100k", 50)):
        assert len({image.scene for image in select_images(SHARED_DATA / directory)}) == scene_count
    assert len(select_images(SHARED_DATA / "camvid/val", light="day")) == 101


def test_single_scene_is_scored_only_without_training():
    for index in range(3):
        write_file(Path(f"data/{index}.png"), make_texture(0) + index)
    recipe = write_file(
        Path("r.yaml"), "dataset: {use: folder, root: data}\npasses: [{name: a, rain: any}]"
    )
    with pytest.raises(InputError, match="nothing to score"):
        run(recipe, out="run", settings=["derain={use: compact, train: {}}"])
    row = run(recipe, out="run").results["reconstruction"][0]
    assert (row["split"], row["frames"]) == ("train", 3)


def test_equal_points_share_one_candidate_and_do_not_hide_a_near_point():
    points = np.zeros((102, 16), np.float32)
    points[100, 0], points[101, 1] = 0.1, 5
    neighbours = find_neighbours(points, radius=0.5)
    assert {tuple(row) for row in neighbours[:100, :2].tolist()} == {(0, 100)}
    assert neighbours[100, :2].tolist() == [100, 0]
