"""Every stored frame matches its source image, and is aligned with its labels."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from rainrig_core import DeviceFault, InputError, psnr, read_image, verify
from rainrig_core.media import read_ids
from tests.support import make_street_image, measure_misalignment_px, read_frame_records, write_file
from tests.support.third_party_rig import RigState

FOLDER_DATASET = "dataset={use: folder, root: data}"


def read_frame_image(run_directory, pass_name, name):
    return read_image(run_directory / "frames" / pass_name / "folder" / name)


def test_frames_have_the_size_of_their_source_images(run_recipe, calibrated_directory, tmp_path):
    sizes = [(64, 48), (201, 133), (90, 240), (1400, 700), (48, 32)]
    sources = {
        f"{index}.png": cv2.resize(make_street_image(index, (min(w, 200), min(h, 120))), (w, h))
        for index, (w, h) in enumerate(sizes)
    }
    for name, source in sources.items():
        write_file(tmp_path / "data" / name, source)
    run_recipe(FOLDER_DATASET, until="capture")
    for name, source in sources.items():
        # The lens blur lowers the PSNR most at a scale of one screen pixel per image pixel.
        assert psnr(read_frame_image(calibrated_directory, "clear", name), source) > (
            35 if len(source) == 240 else 37
        )
        assert psnr(read_frame_image(calibrated_directory, "rainy", name), source) < 30
        assert (
            read_ids(calibrated_directory / "masks/rainy/folder" / name).shape == source.shape[:2]
        )


def test_frames_contain_no_tags_and_no_darkened_edges(run_recipe, calibrated_directory, tmp_path):
    for level in (0, 230):
        write_file(tmp_path / f"data/{level}.png", np.full((240, 450, 3), level, np.uint8))
    run_recipe(FOLDER_DATASET, "passes.rainy=null", until="capture")
    assert cv2.blur(read_frame_image(calibrated_directory, "clear", "0.png"), (5, 5)).max() < 12
    bright = read_frame_image(calibrated_directory, "clear", "230.png").mean(-1)
    assert [
        edge.mean() for edge in (bright[0], bright[-1], bright[:, 0], bright[:, -1])
    ] == pytest.approx([230] * 4, abs=1.5)


def test_defective_photos_of_near_duplicate_images_are_retaken(
    run_recipe, calibrated_directory, tmp_path
):
    for index in range(40):
        image = make_street_image(0)
        image[8:16, 8:184] = image[80:88, 8:184] = 40
        image[8:16, 8 + 4 * index : 12 + 4 * index] = image[
            80:88, 8 + 4 * index : 12 + 4 * index
        ] = 220
        write_file(tmp_path / f"data/{index:02d}.png", image)
    reference_directory = run_recipe(
        FOLDER_DATASET,
        "passes.rainy=null",
        out=shutil.copytree(calibrated_directory, tmp_path / "good"),
    ).folder
    faults = "{stale: 0.06, ghost: 0.06, torn: 0.06, black: 0.06, shake: 0.06, error: 0.03}"
    run_recipe(
        FOLDER_DATASET, f"rig.camera.faults={faults}", "passes.clear.repeats=2", until="capture"
    )
    records = read_frame_records(calibrated_directory)
    assert Counter(record["pass"] for record in records) == {
        "clear": 40,
        "clear.2": 40,
        "rainy": 40,
    }
    for record in (record for record in records if not record["spray"]):
        stored, reference = (
            read_frame_image(calibrated_directory, record["pass"], record["id"]),
            read_frame_image(reference_directory, "clear", record["id"]),
        )
        assert cv2.blur(cv2.absdiff(stored, reference).mean(-1), (3, 5)).max() < 9
    reasons = {reason for record in records for reason in record["checks"]["retakes"]}
    assert {"stale", "ghosted", "torn", "black", "shaken"} <= reasons


def test_a_persistent_defect_raises_an_error_that_names_it(
    run_recipe, calibrated_directory, mocker
):
    mocker.patch(
        "rainrig_core.simulation.faults.CameraFaults.choose_defect",
        lambda self, seed, shot: "black" if shot > 102 else None,
    )
    with pytest.raises(DeviceFault, match="8 shots in a row.*black"):
        run_recipe()
    assert 0 < len(read_frame_records(calibrated_directory)) < 9


def test_camera_drift_and_displacement_are_tracked_through_wet_glass(
    run_third_party_rig, output_directory, tmp_path
):
    rng = np.random.default_rng(0)
    source = cv2.resize(
        rng.integers(40, 220, (40, 72, 1), np.uint8).repeat(3, 2),
        (432, 240),
        interpolation=cv2.INTER_CUBIC,
    )
    for index in range(24):
        write_file(tmp_path / f"data/{index:02d}.png", source)
    plugin_path = write_file(
        tmp_path / "move_camera.py",
        "from rainrig_core import Stored, hookimpl\n"
        "from tests.support.third_party_rig import RigState\n"
        "@hookimpl\ndef rainrig_event(event):\n"
        "    if isinstance(event, Stored): "
        "RigState.knock_px += 14 if event.id == '08.png' else 0.07",
    )
    run_third_party_rig(
        FOLDER_DATASET,
        "passes.clear=null",
        "rig.camera.coverage=0.5",
        plugins=[*run_third_party_rig.keywords["plugins"], plugin_path],
        until="capture",
    )
    records = read_frame_records(output_directory)
    assert RigState.knock_px > 15
    assert max(record["view"]["moved_px"] for record in records) > 10
    for record in records:
        mask = read_ids(output_directory / "masks/rainy/folder" / record["id"])
        assert (
            measure_misalignment_px(
                read_frame_image(output_directory, "rainy", record["id"]), source, mask
            )
            < 0.25
        )


def test_the_same_seed_gives_the_same_bytes_on_any_number_of_workers(run_recipe, tmp_path, mocker):
    def capture_checksums(name, *settings):
        records = read_frame_records(
            run_recipe(*settings, out=tmp_path / name, limit=3, until="capture").folder
        )
        return {
            (record["pass"], record["id"]): (record["checksum"], str(record["spray"]))
            for record in records
        }

    first, thread_count = capture_checksums("a"), cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)
        mocker.patch(
            "rainrig_core.capture.session.ThreadPoolExecutor",
            side_effect=lambda *_: ThreadPoolExecutor(1),
        )
        assert first == capture_checksums("b") != capture_checksums("c", "seed=1")
    finally:
        cv2.setNumThreads(thread_count)


def test_small_images_of_one_split_share_a_screen(run_recipe, calibrated_directory):
    run_recipe("capture.per_screen=4", "dataset={width: 96, height: 48}", until="capture")
    records = [
        record for record in read_frame_records(calibrated_directory) if record["pass"] == "clear"
    ]
    shots = Counter((record["time"], record["split"]) for record in records)
    assert sorted((split, count) for (_, split), count in shots.items()) == [
        ("train", 2),
        ("train", 4),
        ("val", 3),
    ]
    assert min(record["checks"]["psnr_db"] for record in records) > 37


def test_each_camera_setting_is_calibrated_dry_before_the_first_spray(run_recipe, output_directory):
    sweep = """[
        {name: sharp, camera: {aperture: 16, shutter: 1/4}, spray: {}},
        {name: soft, camera: {aperture: 2, shutter: 1/250}, spray: {}},
        {name: clear}]"""
    run_recipe(f"passes={sweep}", limit=3, until="capture")
    records = read_frame_records(output_directory)
    assert [record["pass"] for record in records] == ["clear"] * 3 + ["sharp"] * 3 + ["soft"] * 3
    assert (
        len({record["calibration"] for record in records})
        == len(list(output_directory.glob("calibration/*")))
        == 3
    )


def test_kept_photos_are_rectified_again_with_no_device(run_recipe, calibrated_directory, mocker):
    def compute_mean_psnr():
        latest = {
            record["id"]: record["checks"]["psnr_db"]
            for record in read_frame_records(calibrated_directory)
            if not record["spray"]
        }
        return np.mean(list(latest.values()))

    run_recipe("capture.keep_photos=true", until="capture")
    first = compute_mean_psnr()
    mocker.patch("rainrig_core.capture.session.open_bench", side_effect=AssertionError)
    run_recipe(
        "capture.rectify={geometry: homography, colour: false, sharpen: false}", until="capture"
    )
    assert compute_mean_psnr() < first - 10
    shutil.rmtree(calibrated_directory / "frames")
    run_recipe(until="capture")
    assert compute_mean_psnr() == pytest.approx(first, abs=0.02)
    assert verify(calibrated_directory)["ok"]


def test_changed_rectification_options_are_rejected_without_stored_photos(
    run_recipe, captured_directory
):
    with pytest.raises(InputError, match="capture.rectify: was"):
        run_recipe("capture.rectify.geometry=homography")
