"""A pass with a different spray starts from clear glass."""

import numpy as np
import pytest

from rainrig_core import DeviceFault
from rainrig_core.capture.glass_controller import WetGlass
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.devices.rig import LiveBench
from tests.support import RecordingProgress, read_frame_records
from tests.support.third_party_rig import RigState

LIGHT, HEAVY = ({"regime": "constant", "pressure": pressure, "soak_s": 8} for pressure in (0.3, 1))
TWO_PASSES = f"passes={[{'name': 'heavy', 'spray': HEAVY}, {'name': 'light', 'spray': LIGHT}]}"


def get_coverage(run_directory, pass_name):
    frames = (frame for frame in read_frame_records(run_directory) if frame["pass"] == pass_name)
    return np.mean([frame["checks"]["coverage"] for frame in frames])


def test_simulated_glass_is_wiped_only_when_the_spray_changes(
    run_recipe, calibrated_directory, mocker
):
    progress = RecordingProgress()

    def capture_passes(*passes):
        run_recipe(f"passes={list(passes)}", limit=2, until="capture", progress=progress)
        return [note.split("'")[1] for note in progress.notes if "clear glass" in note]

    first, heavy = {"name": "first", "spray": LIGHT}, {"name": "heavy", "spray": HEAVY}
    assert capture_passes(first) == []

    # The heavy pass soaks the glass, and is interrupted before it stores a frame.
    interruption = mocker.patch.object(WetGlass, "prepare_shot", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        capture_passes(first, heavy)
    mocker.stop(interruption)

    second = {"name": "second", "spray": LIGHT, "repeats": 2}
    assert capture_passes(first, second, heavy) == ["heavy", "second", "heavy"]
    first_coverage = get_coverage(calibrated_directory, "first")
    assert get_coverage(calibrated_directory, "second") == pytest.approx(first_coverage, abs=0.05)
    assert get_coverage(calibrated_directory, "heavy") > first_coverage + 0.05


def test_a_real_rig_waits_for_the_glass_to_dry_or_prompts_the_operator(
    run_third_party_rig, output_directory, mocker
):
    mocker.patch("rainrig_core.devices.rig.RealClock", VirtualClock)

    def capture_passes(limit, progress):
        run_third_party_rig(
            "rig.camera.use=real", TWO_PASSES, limit=limit, until="capture", progress=progress
        )

    mocker.patch("rainrig_core.capture.glass_clearing._STALL_TIMEOUT_S", 120)
    with pytest.raises(DeviceFault, match="'light' must start from clear glass.*for 2 minutes"):
        capture_passes(1, RecordingProgress())
    assert [frame["pass"] for frame in read_frame_records(output_directory)] == ["heavy"]

    def wait_and_evaporate(bench, seconds):
        original_wait(bench, seconds)
        if seconds >= 3:  # longer than any wait while spraying
            del RigState.drops[: 1 + len(RigState.drops) // 2]

    original_wait = LiveBench.wait_seconds
    evaporation = mocker.patch.object(LiveBench, "wait_seconds", wait_and_evaporate)
    unattended = RecordingProgress()
    capture_passes(1, unattended)
    mocker.stop(evaporation)
    assert any("Waiting for it to dry" in note for note in unattended.notes)
    assert [frame["pass"] for frame in read_frame_records(output_directory)] == ["heavy", "light"]

    operator = RecordingProgress(on_request=RigState.reset_state)
    capture_passes(2, operator)
    assert [request.split("'")[1] for request in operator.requests] == ["heavy", "light"]
