"""End-to-end tests through pyglet, libgphoto2 and the emulated firmware."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from rainrig_core import psnr, read_image, verify
from rainrig_core.media import read_ids
from tests.support import (
    CLI_COMMAND,
    PROJECT_ROOT,
    make_street_image,
    measure_misalignment_px,
    read_frame_records,
    run_cli,
    write_file,
)
from tests.support.emulators import list_child_pids, wait_until

LOOPBACK_PLUGIN = PROJECT_ROOT / "tests/support/loopback_plugin.py"
RECIPE = """
dataset: {use: folder, root: data}
passes:
  - {name: clear, limit: 4}
  - {name: rainy, spray: {soak_s: 0.5}}
"""


@pytest.fixture
def board(real_time_board):
    return real_time_board


@pytest.fixture
def rig(screen, dslr, board, monkeypatch):
    monkeypatch.setenv("PIN_LOG", str(board.log))
    text = f"""
        camera: {{use: virtual_gphoto2, aperture: 8}}
        display: {{use: monitor}}
        sprayer: {{use: arduino, port: {board.port}}}"""
    return write_file(Path("rig.yaml"), text)


def test_a_run_recovers_from_a_driver_crash_a_disconnect_and_sigkill(rig, board, output_directory):
    sources = {f"{index:02d}.png": make_street_image(index, (320, 176)) for index in range(40)}
    for name, image in sources.items():
        write_file(Path("data") / name, image)
    arguments = [
        "run",
        write_file(Path("r.yaml"), RECIPE),
        "--rig",
        rig,
        "--plugin",
        LOOPBACK_PLUGIN,
        "--out",
        output_directory,
    ]

    def create_frame_count_check(count):
        return lambda: (
            (output_directory / "frames.jsonl").exists()
            and (output_directory / "frames.jsonl").read_text().count("\n") >= count
        )

    with (
        Path("log").open("w") as log,
        subprocess.Popen([*CLI_COMMAND, *arguments], stderr=log, start_new_session=True) as process,
    ):
        try:
            assert wait_until(
                lambda: process.poll() is not None or create_frame_count_check(8)(), 400
            )
            assert process.poll() is None, Path("log").read_text()
            os.kill(*list_child_pids(process.pid, "dslr"), signal.SIGKILL)
            assert wait_until(create_frame_count_check(14), 60)
            board.send_command("unplug")
            time.sleep(1)
            board.send_command("plug in")
            assert wait_until(create_frame_count_check(24), 60)
            assert wait_until(lambda: board.is_on)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    kill_time_s = time.monotonic()
    assert wait_until(lambda: not board.is_on, 60)
    assert board.history[-1].time_s - kill_time_s <= 5.5
    assert all(text in Path("log").read_text() for text in ("libgphoto2 crashed", "link is lost"))

    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    assert (
        verify(output_directory)["ok"],
        len(read_frame_records(output_directory)),
        board.is_on,
    ) == (True, 44, False)
    assert "simulated" not in result.stdout
    for record in read_frame_records(output_directory):
        image = read_image(output_directory / "frames" / record["pass"] / "folder" / record["id"])
        assert max(sources, key=lambda name: psnr(image, sources[name])) == record["id"]
        if record["spray"]:
            assert record["checks"]["coverage"] > 0.05
            mask = read_ids(output_directory / "masks/rainy/folder" / record["id"])
            assert measure_misalignment_px(image, sources[record["id"]], mask) < 0.25
        else:
            assert measure_misalignment_px(image, sources[record["id"]]) < 0.1
            assert psnr(image, sources[record["id"]]) > 36


def test_doctor_drafts_a_rig_and_sprays_only_when_asked(rig, board):
    devices = json.loads(run_cli("doctor", "--json", "--out", "draft.yaml").stdout)["found"]
    assert {"use": "gphoto2", "model": "Nikon DSC D750"} in [device["entry"] for device in devices]
    assert 'display: {use: "monitor", screen: "640x360+0+0"}' in Path("draft.yaml").read_text()
    Path("draft.yaml").write_text("# edited by the user")
    assert run_cli("doctor", "--out", "draft.yaml").returncode == 2

    result = run_cli("doctor", rig, "--plugin", LOOPBACK_PLUGIN)
    assert (result.returncode, "The rig works" in result.stdout) == (0, True)
    assert max(pins.pump for pins in board.history) == 0
    assert run_cli("doctor", rig, "--plugin", LOOPBACK_PLUGIN, "--spray").returncode == 0
    assert (max(pins.pump for pins in board.history), board.is_on) == (255, False)


def test_doctor_reports_all_problems_with_hints(rig):
    invalid_settings = [
        "rig.camera.aperture=1.2",
        "rig.display.screen=DP-7",
        "rig.sprayer.port=nowhere",
    ]
    result = run_cli(
        "doctor",
        rig,
        "--plugin",
        LOOPBACK_PLUGIN,
        "--json",
        *(f"--set={setting}" for setting in invalid_settings),
    )
    problems = json.loads(result.stdout)["problems"]
    assert result.returncode == 1
    expected_hints = ["Set `screen:`", "It has: f/2.8", "Check the cable"]
    assert [hint in problem for hint, problem in zip(expected_hints, problems, strict=True)] == [
        True
    ] * 3
