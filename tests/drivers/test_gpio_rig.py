"""A third party's valve and wiper pass the kit, and capture wet passes with no operator."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.media import read_ids
from rainrig_core.testing import AccessoryConformance, SprayerConformance
from tests.support import PROJECT_ROOT, RecordingProgress, gpio_plugin, write_file
from tests.support.third_party_rig import RigState


class TestGpioValve(SprayerConformance):
    def make(self):
        return gpio_plugin.GpioValve(line=write_file(Path("valve").absolute(), "0"))

    def is_flowing(self):
        return Path("valve").read_text() == "1"


class TestGpioWiper(AccessoryConformance):
    settings = {"running": True}  # noqa: RUF012

    def make(self):
        return gpio_plugin.GpioWiper(line=write_file(Path("wiper").absolute(), "0"))

    def is_active(self):
        return Path("wiper").read_text() == "1"


def test_unattended_wet_passes_get_the_masks_of_attended_ones(run_third_party_rig, mocker):
    mocker.patch("rainrig_core.devices.rig.RealClock", VirtualClock)
    passes = [
        {"name": name, "spray": {"regime": "constant", "pressure": pressure, "soak_s": 8}}
        for name, pressure in (("heavy", 1), ("light", 0.3))
    ]

    def capture_masks(directory, progress, *settings):
        RigState.reset_state()
        shutil.copytree("calibrated", directory)
        run_rig(*settings, out=directory, until="capture", progress=progress)
        return [read_ids(path) > 0 for path in sorted(Path(directory).glob("masks/**/*.png"))]

    def run_rig(*settings, **options):
        plugins = [PROJECT_ROOT / "tests/support/third_party_plugin.py", gpio_plugin.__file__]
        run_third_party_rig(
            "rig.camera.use=real",
            f"passes={passes}",
            *settings,
            limit=1,
            plugins=plugins,
            **options,
        )

    def move_blade(path, is_high):
        if is_high:
            assert Path("valve").read_text() == "0"
            RigState.reset_state()

    run_rig(out="calibrated", until="calibrate")
    operator, nobody = RecordingProgress(on_request=RigState.reset_state), RecordingProgress()
    expected_masks = capture_masks("attended", operator)
    mocker.patch.object(gpio_plugin, "write_line", move_blade)
    masks = capture_masks(
        "unattended",
        nobody,
        f"rig.sprayer={{use: gpio_valve, line: {write_file(Path('valve'), '0')}}}",
        "rig.accessories.wiper={use: gpio_wiper, line: wiper}",
    )
    assert (len(operator.requests), nobody.requests, Path("valve").read_text()) == (1, [], "0")
    assert [0.02 < mask.mean() < 0.9 for mask in masks] == [True, True]
    assert np.mean(np.equal(masks, expected_masks)) == pytest.approx(1, abs=0.005)
