import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import InputError, curate, read_image
from tests.support import (
    SHARED_DATA,
    make_street_image,
    read_frame_records,
    requires_real_data,
    run_cli,
    write_file,
)


@pytest.fixture
def scenes_by_id(tmp_path):
    """Write 8 scenes of 5 near-duplicates with shuffled names. Odd scenes are at dusk."""
    rng, scenes = np.random.default_rng(0), {}
    for name, number in enumerate(rng.permutation(40)):
        scene = int(number // 5)
        image = np.roll(make_street_image(scene), number % 2, axis=1) * (
            0.4 if scene % 2 else 1
        ) + rng.normal(0, 2, (96, 192, 3))
        write_file(tmp_path / f"data/{name}.jpg", np.uint8(image.clip(0, 255)))
        scenes[f"{name}.jpg"] = scene
    return scenes


@pytest.mark.parametrize("method", ["sky", "mean", "kmeans"])
def test_each_method_classifies_day_and_dusk(scenes_by_id, method):
    for light, parity in (("day", 0), ("dusk", 1)):
        chosen = curate("data", "out", {"light": light, "light_by": method})["chosen"]
        assert {record["id"] for record in chosen} == {
            id for id, scene in scenes_by_id.items() if scene % 2 == parity
        }


def test_headlamps_are_misclassified_by_mean_method_only(tmp_path):
    headlamp_image = np.full((60, 90, 3), 30, np.uint8)
    headlamp_image[20:] = 255
    write_file(tmp_path / "data/lamps.png", headlamp_image)
    write_file(tmp_path / "data/overcast.png", np.full_like(headlamp_image, 120))

    def select_daytime_ids(**rules):
        return [
            record["id"] for record in curate("data", "out", {"light": "day", **rules})["chosen"]
        ]

    assert select_daytime_ids() == ["overcast.png"]
    assert select_daytime_ids(light_by="mean", light_threshold="dataset_mean") == ["lamps.png"]
    assert len(select_daytime_ids(light_threshold=20)) == 2
    with pytest.raises(InputError, match="was taken by day"):
        select_daytime_ids(light_threshold=200)


@pytest.mark.parametrize("seed", range(4))
def test_no_scene_is_in_two_splits(scenes_by_id, seed):
    summary, splits_by_scene = curate("data", "out", seed=seed), defaultdict(set)
    for record in summary["chosen"]:
        splits_by_scene[scenes_by_id[record["id"]]].add(record["split"])
    assert (summary["scenes"], {len(splits) for splits in splits_by_scene.values()}) == (8, {1})
    assert set.union(*splits_by_scene.values()) == {"train", "val"}


def test_cli_and_recipe_select_the_same_images(scenes_by_id, run_recipe, output_directory, mocker):
    result = run_cli("curate", "data", "--out", "chosen", "--set", "per_scene=2", "--limit", "12")
    assert result.returncode == 0, result.stderr
    chosen = json.loads(Path("chosen/selection.json").read_text())["chosen"]
    assert max(np.bincount([scenes_by_id[record["id"]] for record in chosen])) == 2
    assert read_image(Path("chosen/contact_sheet.jpg")).shape[1] == 1920
    settings = [
        "dataset={use: folder, root: data, select: {per_scene: 2, limit: 12}}",
        "passes=[{name: wet, rain: any}]",
    ]
    run_recipe(*settings)
    assert {(record["id"], record["split"]) for record in read_frame_records(output_directory)} == {
        (record["id"], record["split"]) for record in chosen
    }
    compute_features = mocker.patch(
        "rainrig_core.selection.image_features.ImageFeatures.from_sample"
    )
    assert (run_recipe(*settings).complete, compute_features.called) == (True, False)


def test_random_subset_is_determined_by_seed(scenes_by_id):
    first, repeated, other = (
        curate("data", "out", {"limit": 9}, seed=seed)["chosen"] for seed in (1, 1, 2)
    )
    assert (len(first), first == repeated, first == other) == (9, True, False)


@requires_real_data
def test_real_images_are_grouped_by_source_video():
    assert curate(SHARED_DATA / "bdd100k_boxes/images", "out")["scenes"] == 2
    assert curate(SHARED_DATA / "bdd100k/images/100k", "other")["scenes"] == 50
