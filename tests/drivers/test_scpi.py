"""The `scpi` driver and its guard process, against emulated supplies on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from rainrig_core import Burst, DeviceError, DeviceFault, InputError
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.testing import SprayerConformance
from rainrig_drivers.scpi.profiles import SUPPLY_PROFILES
from rainrig_drivers.scpi.sprayer import ScpiSprayer
from tests.support.emulators import PowerSupplyEmulator, list_child_pids, wait_until
from tests.support.korad_emulator import KoradEmulator

SPRAY_AND_WAIT = """
import sys, time
from rainrig_core import Burst
from rainrig_drivers.scpi.sprayer import ScpiSprayer
sprayer = ScpiSprayer(resource=sys.argv[1], profile=sys.argv[2], max_volts=12, max_amps=1)
sprayer.open()
sprayer.spray(Burst(1, float(sys.argv[3])))
time.sleep(60)
"""


@pytest.fixture
def supply(request):
    with closing(PowerSupplyEmulator(getattr(request, "param", "keysight_e36312a"))) as supply:
        yield supply
        assert supply.unknown_commands == []


def create_sprayer(supply, **options):
    return ScpiSprayer(
        **{
            "resource": supply.resource,
            "profile": supply.manufacturer,
            "max_volts": 12,
            "max_amps": 1.5,
        }
        | options
    )


@pytest.fixture
def sprayer(supply):
    with closing(create_sprayer(supply, min_volts=4)) as sprayer:
        sprayer.open()
        yield sprayer


class TestScpi(SprayerConformance):
    @pytest.fixture(autouse=True)
    def _attach_supply(self):
        with closing(PowerSupplyEmulator("rigol_dp832")) as self.supply:
            yield

    def make(self):
        return create_sprayer(self.supply)

    def is_flowing(self):
        return self.supply.is_on


@pytest.mark.parametrize(
    "supply", sorted(SUPPLY_PROFILES.keys() - {"korad_ka3005p"}), indirect=True
)
def test_pressure_sets_the_voltage_and_the_lease_ends(supply, sprayer):
    sprayer.spray(Burst(0.5, 10))
    assert (supply.is_on, supply.settings) == (True, {"VOLT": 8, "CURR": 1.5})
    sprayer.spray(Burst(0.5, 1))
    assert wait_until(lambda: not supply.is_on, 5)


@pytest.mark.parametrize(
    ("supply", "kill_guard"),
    [("siglent_spd3303x", False), ("rigol_dp832", True)],
    indirect=["supply"],
)
def test_the_guard_or_the_timer_stops_the_pump_after_sigkill(supply, kill_guard):
    arguments = [
        sys.executable,
        "-c",
        SPRAY_AND_WAIT,
        supply.resource,
        supply.manufacturer,
        "3" if kill_guard else "10",
    ]
    with subprocess.Popen(arguments, start_new_session=True) as process:
        assert wait_until(lambda: supply.is_on)
        if kill_guard:
            (guard_pid,) = list_child_pids(process.pid, "guard_process")
            for pid in (*list_child_pids(guard_pid, "driver_process"), guard_pid):
                os.kill(pid, signal.SIGKILL)
        os.killpg(process.pid, signal.SIGKILL)
    assert wait_until(lambda: not supply.is_on, 3.5)


def test_a_killed_guard_is_restarted(supply, sprayer):
    sprayer.spray(Burst(1, 10))
    os.kill(*list_child_pids(os.getpid(), "guard_process"), signal.SIGKILL)
    sprayer.stop()
    assert not supply.is_on


def test_a_replacement_guard_confirms_no_stop_until_it_reaches_the_supply(supply, sprayer):
    sprayer.spray(Burst(1, 10))
    supply.is_unresponsive = True
    os.kill(*list_child_pids(os.getpid(), "guard_process"), signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(DeviceError, match="no answer"):
            sprayer.stop()
    supply.is_unresponsive = False
    sprayer.stop()
    assert not supply.is_on


def test_a_replacement_guard_stops_the_pump_after_the_run_has_ended(supply, sprayer):
    sprayer.spray(Burst(1, 10))
    supply.is_unresponsive = True
    os.kill(*list_child_pids(os.getpid(), "guard_process"), signal.SIGKILL)
    sprayer.close()
    assert supply.is_on
    supply.is_unresponsive = False
    assert wait_until(lambda: not supply.is_on, 5)


def test_the_guard_retries_while_the_supply_is_unreachable(supply, sprayer):
    sprayer.spray(Burst(1, 10))
    supply.is_unresponsive = True
    with pytest.raises(DeviceError, match="no answer"):
        sprayer.stop()
    assert supply.is_on
    supply.is_unresponsive = False
    assert wait_until(lambda: not supply.is_on, 5)


def test_a_late_reply_is_not_read_as_the_next_reply(supply, sprayer):
    supply.delay_s = 1.5
    with pytest.raises(DeviceError, match="no answer"):
        sprayer.spray(Burst(1, 5))
    sprayer.spray(Burst(0.25, 5))
    assert (supply.is_on, supply.settings["VOLT"]) == (True, 6)


def test_a_setting_that_is_silently_refused_leaves_the_output_off(supply, sprayer):
    supply.max_volts = 6
    with pytest.raises(DeviceFault, match="stays set to 30 volts, not 12"):
        sprayer.spray(Burst(1, 5))
    assert not supply.is_on


def test_an_output_that_was_left_on_is_switched_off_on_opening(supply):
    supply.handle_command("OUTP ON,(@1)")
    with closing(create_sprayer(supply)) as sprayer:
        assert supply.is_on
        sprayer.open()
        assert not supply.is_on


@pytest.mark.parametrize("supply", ["rigol_dp832"], indirect=True)
def test_the_output_stays_off_unless_the_timer_reads_back(supply, sprayer):
    stale_values = {"ENDState": "LAST", "CYCLEs": "I", "PARAmeter": "0,5,1,15", "STATe": "OFF"}
    for key, value in stale_values.items():
        supply.timer[key], supply.ignored_timer_keys = value, (key,)
        with pytest.raises(DeviceFault, match=f"timer is not armed for 5 s.*{key}"):
            sprayer.spray(Burst(1, 5))
        assert not supply.is_on


def test_a_korad_works_without_terminators():
    with closing(KoradEmulator()) as supply, closing(create_sprayer(supply)) as sprayer:
        sprayer.open()
        assert (supply.is_on, sprayer.details()["identity"]) == (False, "KORADKA3005PV2.0")
        sprayer.spray(Burst(0.5, 10))
        assert (supply.is_on, supply.settings) == (True, {"V": "06.00", "I": "1.500"})
        sprayer.stop()
        assert (supply.is_on, supply.unknown_commands) == (False, [])


def test_the_wrong_supply_is_refused(supply):
    with (
        closing(create_sprayer(supply, profile="rigol_dp832")) as sprayer,
        pytest.raises(DeviceFault, match="Keysight"),
    ):
        sprayer.open()


def test_a_custom_profile_is_loaded_from_the_rig_file(supply, run_recipe, recipe):
    profile = SUPPLY_PROFILES[supply.manufacturer].model_dump_json()
    options = f"resource: '{supply.resource}', max_volts: 9, max_amps: 1, profile: {profile}"
    entry = f"rig.sprayer={{use: scpi, {options}}}"
    with closing(
        ScpiSprayer(**load_experiment(recipe, settings=[entry]).recipe.rig.sprayer.options)
    ) as sprayer:
        sprayer.open()
        sprayer.spray(Burst(1, 5))
        assert (supply.is_on, supply.settings["VOLT"]) == (True, 9)
    with pytest.raises(InputError, match="may use only"):
        run_recipe(entry.replace("{volts}", "{voltage}"))
