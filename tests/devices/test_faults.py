"""After any device fault, the pump stops first and the stored frames stay valid."""

import errno
import os
import signal
import subprocess
import threading
import time
from functools import partial

import pytest

from rainrig_core import DeviceError, DeviceFault, Photo, RainRigError, verify
from rainrig_core.simulation.camera import SimulatedCamera
from rainrig_core.simulation.display import SimulatedDisplay
from tests.support import CLI_COMMAND, PROJECT_ROOT, RecordingProgress, read_frame_records
from tests.support.third_party_rig import RigState

PLUGIN = PROJECT_ROOT / "tests/support/third_party_plugin.py"


@pytest.fixture
def run_logged_recipe(run_recipe, calibrated_directory):
    """`run_recipe` on the calibrated rig, with a sprayer that logs its calls."""
    return lambda *settings, **options: run_recipe(
        "rig.sprayer.use=foreign", *settings, plugins=[PLUGIN], until="capture", **options
    )


def patch_photos(mocker, transform_photo):
    """Pass each of the simulated camera's photos through `transform_photo(photo, index)`."""
    shoot, indices = SimulatedCamera.shoot, iter(range(10**6))
    mocker.patch.object(
        SimulatedCamera, "shoot", lambda self: transform_photo(shoot(self), next(indices))
    )


def raise_during_spraying(error):
    def transform_photo(photo, index):
        if sum(call.startswith("spray") for call in RigState.calls) > 9:
            raise error
        return photo

    return transform_photo


def test_errors_of_every_device_are_retried(run_recipe, calibrated_directory):
    progress = RecordingProgress()
    faults = [f"rig.{device}.faults.error=0.15" for device in ("camera", "display", "sprayer")]
    assert run_recipe(*faults, progress=progress).complete
    assert all(
        any(f"The {device}" in note for note in progress.notes)
        for device in ("camera", "display", "sprayer")
    )
    assert verify(calibrated_directory)["ok"]


def test_a_failing_camera_is_reopened_until_the_retry_limit(run_logged_recipe, mocker):
    open_spy = mocker.spy(SimulatedCamera, "open")
    patch_photos(mocker, raise_during_spraying(DeviceError("unplugged")))
    with pytest.raises(DeviceFault, match="5 times in a row.*unplugged"):
        run_logged_recipe()
    assert open_spy.call_count == 4
    assert RigState.calls[-2:] == ["stop", "close sprayer"]


@pytest.mark.parametrize("fault", ["camera.faults.hang_at=111", "sprayer.faults.hang_at=9"])
def test_a_hung_device_times_out_and_is_recreated(run_recipe, calibrated_directory, fault):
    progress = RecordingProgress()
    assert run_recipe(f"rig.{fault}", "capture.deadline_s=2", progress=progress).complete
    assert any("no answer in 2 s" in note for note in progress.notes)


@pytest.mark.parametrize("failure", ["hang", "error", "corrupt"])
def test_a_failed_download_is_retaken(run_recipe, calibrated_directory, mocker, failure):
    def fetch_photo():
        if failure == "hang":
            threading.Event().wait()
        if failure == "error":
            raise DeviceError("I/O in progress")
        return Photo.from_bytes(b"corrupt", ".jpg")

    patch_photos(mocker, lambda photo, index: Photo.pending(fetch_photo) if index == 6 else photo)
    assert run_recipe("capture.deadline_s=2").complete
    assert any(
        "failed" in record["checks"]["retakes"]
        for record in read_frame_records(calibrated_directory)
    )


def test_downloads_are_ordered_and_limited_by_max_pending(run_recipe, calibrated_directory, mocker):
    pending, fetched, pending_counts = set(), [], []

    def transform_photo(photo, index):
        pending_counts.append(len(pending))
        pending.add(index)

        def fetch_photo():
            time.sleep(0.02)
            fetched.append(index)
            pending.remove(index)
            return photo

        return Photo.pending(fetch_photo)

    patch_photos(mocker, transform_photo)
    run_recipe(until="capture")
    assert fetched == sorted(fetched)
    assert max(pending_counts) == 1


def test_the_display_is_called_only_on_the_main_thread_and_is_polled(
    run_recipe, calibrated_directory, mocker
):
    threads = {"show": set(), "poll": set(), "close": set()}
    for name, calling_threads in threads.items():
        mocker.patch.object(
            SimulatedDisplay,
            name,
            side_effect=lambda *_, calling_threads=calling_threads: calling_threads.add(
                threading.current_thread()
            ),
        )
    run_recipe(until="capture")
    assert all(calling_threads == {threading.main_thread()} for calling_threads in threads.values())


@pytest.mark.parametrize(
    ("error", "expected"),
    [(ZeroDivisionError("a bug"), RainRigError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_an_exception_stops_the_pump_before_any_device_closes(
    run_logged_recipe, mocker, error, expected
):
    mocker.patch.object(
        SimulatedCamera, "close", side_effect=partial(RigState.calls.append, "close camera")
    )
    patch_photos(mocker, raise_during_spraying(error))
    with pytest.raises(expected):
        run_logged_recipe()
    assert RigState.calls[-4:] == ["spray 5.0", "stop", "close sprayer", "close camera"]


def test_a_full_disk_stops_the_pump_and_the_run_resumes(
    run_logged_recipe, calibrated_directory, mocker
):
    fsync = os.fsync

    def fsync_until_full(descriptor):
        if len(RigState.calls) > 9:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    mocker.patch("os.fsync", fsync_until_full)
    with pytest.raises(RainRigError, match="No space left"):
        run_logged_recipe()
    assert RigState.calls[-2:] == ["stop", "close sprayer"]
    assert not list(calibrated_directory.rglob("*.partial"))
    mocker.stopall()
    run_logged_recipe()
    assert verify(calibrated_directory)["ok"]


def test_all_devices_are_closed_after_a_teardown_error(run_third_party_rig, mocker):
    progress = RecordingProgress()
    with pytest.raises(RainRigError, match="the port is gone"):
        run_third_party_rig("rig.sprayer.failing=s", progress=progress, limit=1)
    assert RigState.calls[-5:] == ["stop", "stop", "stop", "close sprayer", "close display"]
    assert any("Check that the water stops" in warning for warning in progress.warnings)


def test_all_devices_that_fail_to_open_are_reported_together(run_recipe, mocker):
    mocker.patch.object(SimulatedCamera, "open", side_effect=DeviceError("no camera"))
    mocker.patch.object(SimulatedDisplay, "open", side_effect=OSError("no monitor"))
    with pytest.raises(DeviceFault, match="no monitor\n.*no camera"):
        run_recipe()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_the_pump_or_leaves_a_short_lease(
    recipe, calibrated_directory, tmp_path, signal_number
):
    log = tmp_path / "pump.log"
    settings = [
        "dataset.train=500",
        "passes.clear=null",
        f"rig.sprayer={{use: foreign, log: {log}}}",
    ]
    arguments = [
        *CLI_COMMAND,
        "run",
        recipe,
        "--out",
        calibrated_directory,
        "--plugin",
        PLUGIN,
        *(f"--set={setting}" for setting in settings),
    ]
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (calibrated_directory / "frames.jsonl").exists():
            time.sleep(0.01)
        process.send_signal(signal_number)
        message = process.stderr.read()
    calls = [record.split(maxsplit=1)[1] for record in log.read_text().splitlines()]
    if signal_number == signal.SIGKILL:
        assert set(calls) == {"spray 5.0"}
    else:
        assert calls[-2:] == ["stop", "close sprayer"]
        assert (process.returncode, "the same command resumes" in message) == (1, True)
