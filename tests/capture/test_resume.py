import os
import shutil

import pytest

from rainrig_core import InputError, plan, status, verify
from tests.support import RecordingProgress, make_street_image, read_frame_records, write_file
from tests.support.fault_recovery import run_with_kills
from tests.support.third_party_rig import RigState

FOLDER_DATASET = "dataset={use: folder, root: data}"


@pytest.fixture
def data_directory(tmp_path):
    for seed in range(4):
        write_file(tmp_path / f"data/{seed}.png", make_street_image(seed))
    return tmp_path / "data"


def test_a_finished_capture_opens_no_device_even_after_moving(
    run_recipe, calibrated_directory, data_directory, tmp_path, mocker
):
    run_recipe(FOLDER_DATASET)
    shutil.copytree(data_directory, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree(data_directory)
    moved = calibrated_directory.rename(tmp_path / "moved")
    mocker.patch("rainrig_core.capture.session.open_bench", side_effect=AssertionError)
    assert "not checked" in verify(moved)["unchecked"]
    assert verify(moved, data="elsewhere") == {
        "ok": True,
        "frames": 8,
        "problems": [],
        "unchecked": None,
    }
    assert run_recipe(FOLDER_DATASET, data="elsewhere", out=moved).complete
    progress = RecordingProgress()
    run_recipe(FOLDER_DATASET, data="elsewhere", out=moved, progress=progress)
    assert "Checking sources" not in progress.tasks


def test_resume_captures_only_added_images_and_repeats(
    run_recipe, calibrated_directory, data_directory
):
    run_recipe(FOLDER_DATASET, limit=2, until="capture")
    first = read_frame_records(calibrated_directory)
    write_file(data_directory / "new.png", make_street_image(9))
    progress = RecordingProgress()
    run_recipe(FOLDER_DATASET, "passes.rainy.repeats=2", until="capture", progress=progress)
    records = read_frame_records(calibrated_directory)
    assert records[:4] == first
    assert len({(record["pass"], record["id"]) for record in records}) == len(records) == 15
    assert any("Wiping" in note for note in progress.notes)
    assert "Calibrating" not in progress.tasks


@pytest.mark.parametrize(
    ("setting", "difference"),
    [
        ("seed=5", "seed: was 0, is now 5"),
        ("rig.camera.noise=2", "rig.camera.noise: was 1.0, is now 2.0"),
        ("passes.rainy.spray.pressure=0.5", "passes.rainy.spray.pressure.min: was 0.3, is now 0.5"),
        ("passes.clear=null", "passes.clear: was"),
        ("dataset.width=200", "dataset.simulated.width: was 192, is now 200"),
    ],
)
def test_a_changed_protocol_is_refused_with_the_difference(
    run_recipe, captured_directory, setting, difference
):
    before = (captured_directory / "run.json").read_bytes()
    with pytest.raises(InputError, match=difference):
        run_recipe(setting)
    assert (captured_directory / "run.json").read_bytes() == before


def test_a_device_that_no_frame_depends_on_may_change(run_recipe, output_directory):
    rendered = "{name: drawn, rain: {}}"
    run_recipe("rig=null", f"passes=[{rendered}]", limit=2)
    run_recipe(f"passes=[{rendered}, {{name: clear}}]", limit=2)
    wet = f"passes=[{rendered}, {{name: clear}}, {{name: rainy, spray: {{}}}}]"
    assert run_recipe(wet, "rig.sprayer.nozzles=2", limit=2).complete
    with pytest.raises(InputError, match="rig.sprayer.nozzles: was 2"):
        run_recipe(wet, limit=2)


def test_a_changed_or_missing_source_is_refused(run_recipe, calibrated_directory, data_directory):
    run_recipe(FOLDER_DATASET, until="capture")
    file_stat = (data_directory / "1.png").stat()
    write_file(data_directory / "1.png", make_street_image(50))
    os.utime(data_directory / "1.png", ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    with pytest.raises(InputError, match="have changed since: folder/1.png"):
        run_recipe(FOLDER_DATASET)
    assert verify(calibrated_directory)["problems"] == [
        "The source folder/1.png has changed since it was captured."
    ]
    (data_directory / "1.png").unlink()
    with pytest.raises(InputError, match="no longer has: 1.png"):
        run_recipe(FOLDER_DATASET)


def test_verify_detects_corrupt_frames_and_a_rerun_replaces_them(run_recipe, captured_directory):
    damaged, missing = (
        captured_directory / "frames/rainy/simulated/val/000000.png",
        captured_directory / "masks/rainy/simulated/train/000002.png",
    )
    write_file(damaged, make_street_image(0))
    missing.unlink()
    assert sorted(problem.split()[0] for problem in verify(captured_directory)["problems"]) == [
        str(damaged),
        str(missing),
    ]
    damaged.unlink()
    run_recipe(until="capture")
    assert verify(captured_directory)["ok"]


def test_plan_and_status_count_the_remaining_frames(run_recipe, recipe, output_directory):
    before = plan(recipe, out=output_directory)
    assert (before["frames"], output_directory.exists()) == (18, False)
    run_recipe(until="calibrate")
    assert (status(output_directory)["captured"], verify(output_directory)["ok"]) == (False, False)
    run_recipe(until="capture")
    assert (
        status(output_directory)["captured"],
        status(output_directory)["running"],
        plan(recipe, out=output_directory)["frames"],
    ) == (
        True,
        False,
        0,
    )
    stored = sum(path.stat().st_size for path in output_directory.glob("frames/**/*.png"))
    assert before["disk_bytes"] == pytest.approx(stored, rel=0.3)


@pytest.mark.parametrize(
    ("change", "recalibrated"),
    [({"knock_px": 9}, False), ({"gain": 0.8}, True), ({"gain": 1.15}, True)],
)
def test_the_stored_calibration_is_validated_through_wet_glass(
    run_third_party_rig, output_directory, change, recalibrated
):
    run_third_party_rig("passes.clear=null", limit=2, until="capture")
    assert RigState.drops
    for name, value in change.items():
        setattr(RigState, name, value)
    progress = RecordingProgress()
    run_third_party_rig("passes.clear=null", limit=4, until="capture", progress=progress)
    assert ("Calibrating" in progress.tasks) == recalibrated
    assert (
        len({record["calibration"] for record in read_frame_records(output_directory)})
        == 1 + recalibrated
    )
    assert verify(output_directory)["ok"]


def test_sigkill_at_random_times_loses_no_frames(tmp_path):
    result = run_with_kills(tmp_path, image_count=60, kill_count=4)
    assert result["kills"] == 4
    assert result["frames"] == 120
    assert result["missing"] == result["doubled"] == result["corrupt"] == result["mispaired"] == 0
