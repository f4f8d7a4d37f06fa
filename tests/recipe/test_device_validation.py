"""Device configurations that are refused before any device is opened."""

from pathlib import Path

import pytest

from rainrig_core import InputError, plan
from rainrig_core.recipe.device_validation import validate_devices
from rainrig_core.recipe.loading import load_bench, load_experiment
from tests.support import write_file

MANUAL_COVERAGE = (
    "rig.sprayer={use: manual}",
    "passes.rainy.spray={regime: coverage, coverage: {min: 0.2, max: 0.3}}",
)
LAMP = "rig.accessories.lamp={use: arduino_pin, port: ./absent, pin: 4}"
OPTIONAL_SIMULATION_PLUGIN = """
from rainrig_core import Sprayer, hookimpl

class Valve(Sprayer):
    def __init__(self, *, dry_run: bool = False):
        self.simulated = dry_run

    spray = stop = None

@hookimpl
def rainrig_sprayers():
    return {"valve": Valve}
"""


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (MANUAL_COVERAGE, "passes.rainy.spray.regime: `coverage` needs a pump"),
        (
            (LAMP, "passes.rainy.accessories.lamp.level=0.5"),
            "passes.rainy.accessories.lamp: pin 4 has no PWM",
        ),
        (
            (LAMP, "rig.accessories.wiper={use: arduino_wiper, port: ./absent, pin: 4}"),
            "rig.accessories.wiper: pin 4 of .* is already used by rig.accessories.lamp",
        ),
    ],
)
def test_an_unsupported_configuration_is_refused_before_the_run(
    run_recipe, recipe, output_directory, settings, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_recipe(*settings)
    assert not (output_directory / "run.json").exists()
    with pytest.raises(InputError, match=expected_message):
        plan(recipe, settings=settings)
    with pytest.raises(InputError, match=expected_message):
        load_bench(recipe, rig=None, settings=settings)


def test_one_pin_number_on_two_boards_and_a_pwm_level_are_accepted(recipe):
    settings = [
        f"rig.accessories.{name}={{use: arduino_pin, port: ./{name}, pin: 3}}"
        for name in ("lamp", "fan")
    ]
    settings.append("passes.rainy.accessories.lamp.level=0.5")
    assert len(load_bench(recipe, rig=None, settings=settings).recipe.rig.accessories) == 2


def test_a_pass_with_stored_frames_stays_resumable(recipe):
    experiment = load_experiment(recipe, settings=MANUAL_COVERAGE)
    validate_devices(experiment, started_pass_names={"rainy"})
    with pytest.raises(InputError, match="needs a pump"):
        validate_devices(experiment, started_pass_names={"clear"})


def test_demo_mode_reads_simulated_from_the_instance():
    plugins = [write_file(Path("valve.py"), OPTIONAL_SIMULATION_PLUGIN)]
    for dry_run in (True, False):
        experiment = load_experiment(
            "cityscapes_windshield",
            settings=[f"rig.sprayer={{use: valve, dry_run: {dry_run}}}"],
            plugins=plugins,
            require_roots=False,
        )
        assert experiment.is_demo == dry_run
