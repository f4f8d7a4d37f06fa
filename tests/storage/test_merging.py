import shutil

import pytest

from rainrig_core import InputError, merge, plan, status, verify
from tests.support import RecordingProgress, read_frame_records, run_cli
from tests.support.dataset_layouts import write_cityscapes

RENDERED_PASS_SETTING = "passes=[{name: rainy, rain: any}]"


def list_frame_keys(run_directory):
    return sorted(
        (record["id"], record["split"], record["checksum"])
        for record in read_frame_records(run_directory)
    )


def test_merged_shards_equal_an_unsharded_run(run_recipe, recipe, tmp_path):
    unsharded = run_recipe(RENDERED_PASS_SETTING, out="whole")
    shards = [run_recipe(RENDERED_PASS_SETTING, shard=f"{i}/3", out=None).folder for i in (2, 3, 1)]
    assert shards[0].name == "small-2of3"
    assert sum(len(read_frame_records(shard)) for shard in shards) == 9
    assert plan(recipe, settings=[RENDERED_PASS_SETTING], shard="2/3", out="new")["frames"] == len(
        read_frame_records(shards[0])
    )
    assert all(verify(shard)["ok"] for shard in shards)
    assert run_cli("merge", *shards, "--out", "merged").returncode == 0
    assert list_frame_keys(tmp_path / "merged") == list_frame_keys(unsharded.folder)
    assert (status("merged")["captured"], verify("merged")["ok"]) == (True, True)
    assert (
        run_recipe(RENDERED_PASS_SETTING, out="merged").results["reconstruction"]
        == unsharded.results["reconstruction"]
    )


def test_merge_copies_calibrations_and_needs_no_recapture(
    run_recipe, calibrated_directory, tmp_path
):
    other = shutil.copytree(calibrated_directory, tmp_path / "other")
    run_recipe(shard="1/2")
    run_recipe("rig.sprayer.drop_radius_mm=0.5", shard="2/2", out=other)
    assert merge([calibrated_directory, other], "merged") == {"frames": 18, "missing": 0}
    assert len({record["calibration"] for record in read_frame_records(tmp_path / "merged")}) == 2
    assert verify("merged")["ok"]
    progress = RecordingProgress()
    assert run_recipe("rig.camera.faults.error=1", out="merged", progress=progress).complete
    assert {label.split()[0] for label in progress.tasks} == {"Reading", "Scoring"}


def test_incompatible_shards_are_rejected(run_recipe, tmp_path):
    first, second = (
        run_recipe(RENDERED_PASS_SETTING, shard=f"{i}/2", out=f"part{i}").folder for i in (1, 2)
    )

    def capture_other_shard(*settings, shard="2/2", **options):
        shutil.rmtree("stranger", ignore_errors=True)
        return run_recipe(
            RENDERED_PASS_SETTING, *settings, shard=shard, out="stranger", **options
        ).folder

    for get_other_shards, message in [
        (list, "Shard 2/2 is missing"),
        (lambda: [second, second], "both shard 2"),
        (lambda: [capture_other_shard(shard=None)], "not a shard"),
        (lambda: [capture_other_shard(shard="2/3")], "same shard count"),
        (lambda: [capture_other_shard("seed=1")], "seed: was 0, is now 1"),
        (lambda: [capture_other_shard("passes.rainy.rain=mud")], "passes.rainy.rain.preset"),
        (lambda: [capture_other_shard(limit=5)], "image selection"),
    ]:
        with pytest.raises(InputError, match=message):
            merge([first, *get_other_shards()], "merged")
    next(second.glob("masks/**/*.png")).write_bytes(b"damaged")
    with pytest.raises(InputError, match="is damaged"):
        merge([first, second], "merged")
    assert not (tmp_path / "merged").exists()


def test_stored_shard_option_cannot_change(run_recipe):
    run_recipe(RENDERED_PASS_SETTING, shard="1/2")
    for shard, message in [
        (None, "is shard 1/2"),
        ("2/2", "is shard 1/2"),
        ("0/2", "from 1 to n"),
    ]:
        with pytest.raises(InputError, match=message):
            run_recipe(RENDERED_PASS_SETTING, shard=shard)


def test_merge_refuses_an_output_in_the_dataset_above_its_root(run_recipe, tmp_path):
    write_cityscapes(tmp_path / "city")
    dataset = "dataset={use: cityscapes, root: city/leftImg8bit}"
    shard = run_recipe(dataset, RENDERED_PASS_SETTING, shard="1/1").folder
    with pytest.raises(InputError, match="is inside the dataset"):
        merge([shard], "city/gtFine/merged")
    assert merge([shard], "merged")["missing"] == 0
