from itertools import pairwise

import cv2
import numpy as np
import pytest

from rainrig_core import DeviceFault, InputError, Shown, Sprayed
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.devices.rig import LiveBench
from rainrig_core.media import read_ids
from tests.support import RecordingProgress, make_street_image, read_frame_records, write_file
from tests.support.third_party_rig import RigState

WET_ONLY = "passes.clear=null"


@pytest.fixture
def list_events(mocker):
    spy = mocker.spy(LiveBench, "publish_event")
    return lambda kind: [
        call.args[1] for call in spy.call_args_list if isinstance(call.args[1], kind)
    ]


def list_spray_intervals(sprays):
    """Return the time intervals in which the pump ran."""
    return [
        (a.time_s, min(b.time_s, a.time_s + a.burst.seconds))
        for a, b in pairwise(sprays)
        if a.burst
    ]


def test_the_mask_matches_the_true_drops(run_third_party_rig, output_directory, tmp_path):
    write_file(tmp_path / "data/a.png", make_street_image(0, (432, 240)))
    run_third_party_rig(WET_ONLY, "dataset={use: folder, root: data}", until="capture")
    (record,) = read_frame_records(output_directory)
    truth = np.zeros((270, 480), np.uint8)
    for x, y, radius in RigState.drops:
        cv2.circle(truth, (round(x), round(y)), round(radius), 255, -1)
    x, y, width, height = record["view"]["rect"]
    truth = cv2.resize(truth[y : y + height, x : x + width], (432, 240)) > 127
    mask = read_ids(output_directory / "masks/rainy/folder/a.png") > 0
    assert (mask & truth).sum() / (mask | truth).sum() > 0.75
    assert record["checks"]["coverage"] == pytest.approx(truth.mean(), abs=0.05)


def test_a_failed_pump_stops_the_run_before_any_wet_frame_is_stored(
    run_recipe, calibrated_directory
):
    with pytest.raises(DeviceFault, match="stays dry.*Check the tank"):
        run_recipe("rig.sprayer.faults.empty_after_s=0")
    assert {record["pass"] for record in read_frame_records(calibrated_directory)} == {"clear"}
    assert run_recipe().complete


def test_an_empty_tank_stops_the_run_though_the_glass_is_still_wet(
    run_recipe, calibrated_directory
):
    with pytest.raises(DeviceFault, match="tank is empty"):
        run_recipe(WET_ONLY, "dataset.train=120", "rig.sprayer.faults.empty_after_s=22")
    assert 8 <= len(read_frame_records(calibrated_directory)) < 40
    assert (
        min(record["checks"]["coverage"] for record in read_frame_records(calibrated_directory))
        > 0.1
    )


def test_the_mask_of_a_black_image_comes_from_a_probe(run_recipe, output_directory, tmp_path):
    write_file(tmp_path / "data/night.png", np.zeros((96, 192, 3), np.uint8))
    # This screen covers so little of a drop's field of view that the drop refracts no tags.
    distant_screen = "rig.camera={aperture: 2, screen_pitch_mm: 0.1}"
    run_recipe(
        WET_ONLY,
        "dataset={use: folder, root: data}",
        distant_screen,
        "passes.rainy.spray.pressure=1",
        until="capture",
    )
    (record,) = read_frame_records(output_directory)
    assert record["checks"]["retakes"] == ["water"]
    assert record["checks"]["coverage"] > 0.1


def test_the_random_regime_stays_in_its_range_and_holds_each_pressure(
    run_recipe, calibrated_directory
):
    run_recipe(
        WET_ONLY,
        "passes.rainy.spray={pressure: {min: 0.4, max: 0.9}, hold_frames: 3}",
        until="capture",
    )
    pressures = [record["spray"]["pressure"] for record in read_frame_records(calibrated_directory)]
    assert len(set(pressures)) == 3
    assert 0.4 <= min(pressures) <= max(pressures) <= 0.9


def test_bursts_let_the_drops_settle_before_every_shot(
    run_recipe, calibrated_directory, list_events
):
    spray = "passes.rainy.spray={regime: bursts, hold_frames: 5, pause_s: 2}"
    run_recipe(WET_ONLY, spray, "dataset.train=27", until="capture")
    assert len(read_frame_records(calibrated_directory)) == 30
    for start, end in list_spray_intervals(list_events(Sprayed)):
        assert not any(start <= shown.time_s < end + 1.99 for shown in list_events(Shown))


def test_the_closed_loop_holds_coverage_in_its_range(run_recipe, calibrated_directory):
    spray = "{regime: coverage, coverage: {min: 0.15, max: 0.35}}"
    run_recipe(WET_ONLY, "dataset.train=150", f"passes.rainy.spray={spray}", until="capture")
    coverages = np.array(
        [record["checks"]["coverage"] for record in read_frame_records(calibrated_directory)]
    )
    assert np.mean((coverages >= 0.15) & (coverages <= 0.35)) > 0.9


def test_the_duty_cycle_does_not_exceed_max_duty(run_recipe, calibrated_directory, list_events):
    run_recipe(WET_ONLY, "dataset.train=40", "passes.rainy.spray.max_duty=0.25", until="capture")
    intervals = list_spray_intervals(list_events(Sprayed))
    running_s = sum(end - start for start, end in intervals)
    assert 40 < running_s <= 0.25 * (intervals[-1][1] - intervals[0][0]) + 10


def test_only_the_chosen_nozzles_spray(run_recipe, calibrated_directory):
    with pytest.raises(InputError, match="no nozzle 3"):
        run_recipe("rig.sprayer.nozzles=3", "passes.rainy.spray.nozzles=[3]")
    run_recipe(WET_ONLY, "rig.sprayer.nozzles=3", "passes.rainy.spray.nozzles=[0]", until="capture")
    wet = np.mean(
        [read_ids(path) > 0 for path in calibrated_directory.glob("masks/rainy/*/*/*.png")], axis=0
    )
    assert wet[:, :48].mean() > 0.2
    assert wet[:, 120:].mean() < 0.01


def test_dry_frames_after_a_wet_pass_require_an_operator_wipe(
    run_third_party_rig, output_directory, mocker
):
    mocker.patch("rainrig_core.devices.rig.RealClock", VirtualClock)
    run_third_party_rig("rig.camera.use=real", limit=2, until="capture")
    with pytest.raises(DeviceFault, match="Wipe the glass dry, then run the same command"):
        run_third_party_rig("rig.camera.use=real", limit=4, until="capture")
    assert len(read_frame_records(output_directory)) == 4
    operator = RecordingProgress(on_request=RigState.drops.clear)
    run_third_party_rig("rig.camera.use=real", limit=4, until="capture", progress=operator)
    assert len(operator.requests) == 1
    assert [
        record["checks"]["psnr_db"] > 35
        for record in read_frame_records(output_directory)
        if not record["spray"]
    ] == [True] * 4


@pytest.mark.parametrize(("seed", "soak_s"), [(0, 88), (4, 96)])
def test_a_saturated_pane_is_not_reported_as_an_empty_tank(
    run_recipe, output_directory, seed, soak_s
):
    spray = f"passes.rainy.spray={{soak_s: {soak_s}, pressure: {{min: 0.7, max: 1}}}}"
    mist = "rig.sprayer={drops_per_cm2_s: 20, drop_radius_mm: 0.25}"
    run_recipe(WET_ONLY, f"seed={seed}", "dataset.train=10", spray, mist, rig="simulated_vga")
    assert len(read_frame_records(output_directory)) == 13
    assert (
        max(record["checks"]["coverage"] for record in read_frame_records(output_directory)) > 0.8
    )
