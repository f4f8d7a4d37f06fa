"""Accessories, and the sprayer and display options of a pass."""

from pathlib import Path

import numpy as np
import pytest

from rainrig_core import DeviceFault, InputError, diagnose, open_run
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.simulation.wiper import SimulatedWiper
from rainrig_core.testing import AccessoryConformance
from tests.support import RecordingProgress, read_frame_records, write_file

LIGHT, HEAVY = ({"regime": "constant", "pressure": pressure, "soak_s": 6} for pressure in (0.4, 1))
WIPER = "rig.accessories.wiper.use=simulated_wiper"
LAMP_PLUGIN = """
from pathlib import Path
from rainrig_core import Accessory, DeviceError, Shown, hookimpl

class Lamp(Accessory):
    '''Logs its calls. `glare` brightens what the simulated camera sees.'''
    simulated = True

    def __init__(self, *, wipe_failure_count: int = 0):
        self._wipe_failure_count, self._glare = wipe_failure_count, False

    def attach(self, bench):
        from rainrig_core.simulation.world import SimulationState
        self._state = SimulationState.get_for_bench(bench)
        bench.subscribe(self._add_glare)

    def _add_glare(self, event):
        if self._glare and isinstance(event, Shown):
            self._state.shown[-1].image[90:180, 160:320] = 255

    def _log_call(self, call):
        with Path("calls.log").open("a") as log:
            print(call, file=log)

    def open(self):
        self._log_call("open")

    def apply_settings(self, settings):
        self._log_call(settings)
        self._glare = settings.get("glare", False)

    def wipe_glass(self):
        self._wipe_failure_count -= 1
        if self._wipe_failure_count >= 0:
            raise DeviceError("the blade is stuck")
        self._log_call("wipe")

    def close(self):
        self._log_call("close")

@hookimpl
def rainrig_accessories():
    return {"lamp": Lamp}
"""


class TestSimulatedWiper(AccessoryConformance):
    def make(self):
        return SimulatedWiper()


@pytest.fixture
def capture_passes(run_recipe, calibrated_directory):
    plugins = [write_file(Path("lamp.py"), LAMP_PLUGIN)]

    def capture_passes(passes, *settings, limit=1, **options):
        return run_recipe(
            f"passes={passes}", *settings, limit=limit, until="capture", plugins=plugins, **options
        )

    return capture_passes


def get_coverage(run_directory, pass_name):
    frames = (frame for frame in read_frame_records(run_directory) if frame["pass"] == pass_name)
    return np.mean([frame["checks"]["coverage"] for frame in frames])


def test_settings_hold_for_one_pass_and_are_restored_after_a_reopen(capture_passes):
    lit = {"name": "lit", "spray": HEAVY, "accessories": {"lamp": {"level": 1}}}
    capture_passes(
        [lit, {"name": "unlit", "spray": LIGHT}],
        "rig.accessories.lamp={use: lamp, wipe_failure_count: 2}",
    )
    assert Path("calls.log").read_text().splitlines() == [
        *("open", "{}", "{'level': 1}", "{}"),
        *("close", "open", "{}", "wipe", "close"),
    ]


def test_settings_that_would_be_measured_as_water_are_refused(capture_passes, output_directory):
    lit = {"name": "lit", "spray": LIGHT, "accessories": {"lamp": {"glare": 1}}}
    with pytest.raises(DeviceFault, match="'lit' change .* measured as water"):
        capture_passes([lit], "rig.accessories.lamp.use=lamp")
    assert Path("calls.log").read_text().endswith("close\n")


def test_a_running_wiper_lowers_the_coverage(capture_passes, output_directory):
    wiped = {"name": "wiped", "spray": HEAVY, "accessories": {"wiper": {"interval_s": 2}}}
    progress = RecordingProgress()
    capture_passes([{"name": "parked", "spray": HEAVY}, wiped], WIPER, limit=2, progress=progress)
    assert get_coverage(output_directory, "wiped") < 0.6 * get_coverage(output_directory, "parked")
    assert any("The wiper has run" in note for note in progress.notes)
    assert len(open_run(output_directory)) == 4


def test_a_pass_overrides_the_sprayer_and_the_display(capture_passes, output_directory):
    passes = [
        {"name": "dense", "spray": HEAVY},
        {"name": "sparse", "spray": HEAVY, "sprayer": {"drops_per_cm2_s": 0.8}},
        {"name": "narrow", "display": {"width": 448}},
    ]
    capture_passes(passes)
    assert get_coverage(output_directory, "sparse") < 0.5 * get_coverage(output_directory, "dense")

    screen_widths = {
        frame["pass"]: Calibration.load(
            output_directory / "calibration" / frame["calibration"]
        ).screen[0]
        for frame in read_frame_records(output_directory)
    }
    assert screen_widths == {"narrow": 448, "dense": 480, "sparse": 480}
    assert len(open_run(output_directory)) == 2


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("passes.rainy.sprayer.mud=0.5", "passes.rainy.sprayer: was None"),
        ("passes.rainy.display.width=448", "passes.rainy.display: was None"),
        (WIPER, "rig.accessories.wiper: was absent"),
    ],
)
def test_a_changed_device_is_refused_on_resume(
    run_recipe, captured_directory, setting, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_recipe(setting, until="capture")


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("passes.rainy.accessories.wipr={}", "no accessory 'wipr'. Did you mean 'wiper'"),
        ("passes.rainy.accessories.wiper.interval=2", "Did you mean 'interval_s'"),
        ("passes.rainy.accessories.wiper.interval_s=0", "accessories.wiper.interval_s"),
        ("rig.accessories.wiper.sweep=1", "rig.accessories.wiper.sweep: unknown key"),
        ("rig.accessories.fan.use=fan", "There is no accessory called 'fan'"),
        ("passes.rainy.sprayer.mudd=1", "Did you mean 'mud'"),
        ("passes.clear.sprayer.mud=1", "no effect in a pass without `spray`"),
        ("passes=[{name: a, rain: {}, display: {width: 448}}]", "no devices: drop `display`"),
    ],
)
def test_invalid_device_keys_are_refused(recipe, setting, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_experiment(recipe, settings=[WIPER, setting])


def test_doctor_opens_accessories_and_runs_the_wiper(recipe, mocker):
    mocker.patch("rainrig_core.api.diagnose._discover_devices", return_value=[])
    diagnosis = diagnose(recipe, settings=[WIPER], spray=True)
    assert diagnosis["problems"] == []
    assert "The accessory 'wiper' opens" in " ".join(diagnosis["notes"])
    assert "Ran the wiper" in diagnosis["notes"][-1]
