import cv2
import numpy as np
import pytest

from rainrig_core import DeviceFault, InputError, preview, psnr, read_image
from rainrig_core.rectification.calibration_record import ARRAYS_FILE, Calibration
from tests.support import (
    RecordingProgress,
    make_street_image,
    measure_misalignment_px,
    read_frame_records,
    write_file,
)
from tests.support.third_party_rig import RigState, ThirdPartyCamera

DRY_ONLY = ("passes.rainy=null", "dataset={use: folder, root: data}")


def load_stored_calibration(run_directory):
    (directory,) = (run_directory / "calibration").iterdir()
    return Calibration.load(directory)


@pytest.mark.parametrize(
    "camera",
    [
        "{}",
        "{quarter_turns: 1, mirrored: true}",
        "{quarter_turns: 2, zoom: 2.4}",
        "{mono16: true}",
        "{zoom: 0.9}",
    ],
)
def test_dry_frames_match_their_sources_on_a_third_party_camera(
    run_third_party_rig, output_directory, tmp_path, camera
):
    source = read_image(write_file(tmp_path / "data/a.png", make_street_image(0, (240, 128))))
    run_third_party_rig(*DRY_ONLY, f"rig.camera={camera}", until="capture")
    photo = read_image(output_directory / "frames/clear/folder/a.png")
    assert measure_misalignment_px(photo, source) < 0.1
    assert psnr(photo, source) > (30 if "mono" in camera else 35)


def test_the_dense_map_is_more_accurate_than_a_homography(run_third_party_rig, output_directory):
    run_third_party_rig(until="calibrate")
    screen_map = load_stored_calibration(output_directory).screen_map
    points = np.random.default_rng(0).uniform(10, (470, 260), (2000, 2))

    def compute_rms_error_px(sensor_points):
        truth = np.column_stack(ThirdPartyCamera().project_to_screen(*sensor_points.T, (480, 270)))
        return np.sqrt(np.mean(np.sum((truth - points) ** 2, axis=1)))

    assert compute_rms_error_px(screen_map(points)) < 0.03
    assert compute_rms_error_px(screen_map.apply_homography(points)) > 0.5


def test_moire_from_the_screen_pixel_grid_is_removed(
    run_third_party_rig, output_directory, tmp_path
):
    write_file(tmp_path / "data/a.png", np.full((200, 400, 3), 200, np.uint8))
    run_third_party_rig(*DRY_ONLY, "rig.camera={pixel_gaps: true, zoom: 1.12}", until="capture")
    assert load_stored_calibration(output_directory).figures["moire"] > 0.01
    photo = read_image(output_directory / "frames/clear/folder/a.png").mean(-1)
    assert cv2.GaussianBlur(photo, (0, 0), 1).std() < 0.7


@pytest.mark.parametrize("lag_s", [0, 0.1, 0.7])
def test_the_settle_time_is_measured(run_recipe, output_directory, lag_s):
    run_recipe(f"rig.camera.screen_lag_s={lag_s}", until="calibrate")
    assert lag_s * 0.99 <= load_stored_calibration(output_directory).settle_s <= lag_s * 1.06


def test_calibration_tolerates_defective_photos(run_recipe, output_directory):
    faults = "{stale: 0.05, ghost: 0.05, torn: 0.03, black: 0.03, shake: 0.03, error: 0.03}"
    run_recipe(f"rig.camera.faults={faults}", "passes.rainy=null", until="capture")
    assert load_stored_calibration(output_directory).figures["dense_error_px"] < 0.03
    assert min(frame["checks"]["psnr_db"] for frame in read_frame_records(output_directory)) > 38


@pytest.mark.parametrize(("shot", "distance_px"), [(7, 12), (30, 5), (66, 20)])
def test_camera_movement_restarts_the_calibration(run_recipe, output_directory, shot, distance_px):
    progress, faults = RecordingProgress(), f"{{bump_at: {shot}, bump_px: {distance_px}}}"
    run_recipe(
        f"rig.camera.faults={faults}", "passes.rainy=null", until="capture", progress=progress
    )
    assert ["moved during calibration" in warning for warning in progress.warnings] == [True]
    assert min(frame["checks"]["psnr_db"] for frame in read_frame_records(output_directory)) > 38


@pytest.mark.parametrize(
    ("camera", "expected_message"),
    [
        ("{aperture: 8, shutter: 1/8}", "clipped.*Lower the exposure"),
        ("{aperture: 8, shutter: 1/500}", "too dark.*Raise the exposure"),
        ("{blur_px: 2.5}", "out of focus"),
        ("{blur_px: 9}", "focus"),
        ("{fill: 1.1}", "partly out of frame"),
        ("{faults: {flicker: 0.3}}", "flicker bands"),
        ("{faults: {flicker: 0.06}}", "flicker bands"),
        ("{faults: {room_light: 0.08}}", "room light"),
        ("{faults: {auto_exposure: true}}", "Set it to manual"),
        ("{faults: {black: 1}}", "lens cap"),
    ],
)
def test_an_invalid_camera_setup_raises_an_error_with_a_hint(
    run_recipe, output_directory, camera, expected_message
):
    with pytest.raises(DeviceFault, match=expected_message):
        run_recipe(f"rig.camera={camera}")
    assert not (output_directory / "frames").exists()


@pytest.mark.parametrize("drop_count", [3, 60])
def test_wet_glass_is_wiped_before_calibration(run_third_party_rig, output_directory, drop_count):
    RigState.drops = [
        (*position, 14)
        for position in np.random.default_rng(0).uniform(40, (440, 230), (drop_count, 2))
    ]
    progress = RecordingProgress()
    run_third_party_rig(until="calibrate", progress=progress)
    assert any("wet" in note and "Wiping" in note for note in progress.notes)
    assert load_stored_calibration(output_directory).figures["probe_psnr_db"] > 30


def test_a_damaged_calibration_is_an_error(run_recipe, calibrated_directory):
    write_file(next(calibrated_directory.glob(f"calibration/*/{ARRAYS_FILE}")), "invalid")
    with pytest.raises(InputError, match="calibration in .* is damaged"):
        run_recipe()


def test_preview_reports_blur_framing_and_clipping():
    def get_last_preview_frame(camera):
        preview_frames = []
        preview(
            "simulated_small",
            watch=preview_frames.append,
            frames=2,
            settings=[f"rig.camera={camera}"],
        )
        return preview_frames[-1]

    sharp, blurred, cropped = map(
        get_last_preview_frame, ["{}", "{blur_px: 3}", "{fill: 1.2, shutter: 1}"]
    )
    assert (sharp.is_in_frame, sharp.clipped_fraction) == (True, 0)
    assert blurred.blur_px > 2 * sharp.blur_px
    assert (cropped.is_in_frame, cropped.clipped_fraction > 0.5) == (False, True)
