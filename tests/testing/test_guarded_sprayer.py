"""`GuardedSprayer`, and the conformance check that kills the host process."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from rainrig_core import Burst, DeviceError, DeviceFault, GuardedSprayer, RainRigError
from rainrig_core.registry import Registry
from tests.support.emulators import list_child_pids, wait_until

TIMER_VALVE_SUITE = """
import threading
from pathlib import Path
from rainrig_core import Sprayer
from rainrig_core.testing import SprayerConformance

class TimerValve(Sprayer):
    timer = None

    def spray(self, burst):
        if self.timer:
            self.timer.cancel()
        Path("open").touch()
        self.timer = threading.Timer(burst.seconds, self.stop)
        self.timer.start()

    def stop(self):
        Path("open").unlink(missing_ok=True)

class TestTimerValve(SprayerConformance):
    make = TimerValve

    def is_flowing(self):
        return Path("open").exists()
"""
STICKY_VALVE_PLUGIN = """
from pathlib import Path
from rainrig_core import GuardedSprayer, hookimpl

class StickyValve(GuardedSprayer):
    def start_flow(self, burst):
        Path("open").touch()

    def stop_flow(self):
        if Path("stuck").exists():
            raise OSError("the line is busy")
        Path("open").unlink(missing_ok=True)

@hookimpl
def rainrig_sprayers():
    return {"sticky": StickyValve}
"""
FAULTY_VALVE_PLUGIN = """
import ctypes, fcntl, os, subprocess
from pathlib import Path
from rainrig_core import DeviceError, GuardedSprayer, hookimpl

class ValveError(DeviceError):
    pass

class FaultyValve(GuardedSprayer):
    def connect_hardware(self):
        self._line = open("line", "w")  # exclusive, like a GPIO line
        fcntl.flock(self._line, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def start_flow(self, burst):
        Path("open").touch()
        self._inject_fault("start_flow")

    def stop_flow(self):
        if Path("open").exists():
            self._inject_fault("stop_flow")
            Path("open").unlink()

    def _inject_fault(self, method):
        if not Path(method).exists():
            return
        match Path(method).rename("injected").read_text():
            case "hang_with_gil":
                ctypes.PyDLL(None).sleep(60)
            case "hang_in_subprocess":
                subprocess.run(["sleep", "60"], stdin=self._line)
            case "crash":
                os._exit(1)
            case "raise":
                raise ValveError("the coil is cold")

@hookimpl
def rainrig_sprayers():
    return {"faulty": FaultyValve}
"""
SPRAY_AND_WAIT = """
import time
from rainrig_core import Burst
from rainrig_core.devices import guarded_sprayer
from faulty_valve import FaultyValve
guarded_sprayer.DRIVER_CALL_TIMEOUT_S = 1
valve = FaultyValve()
valve.open()
valve.spray(Burst(1, 10))
time.sleep(60)
"""


class UnpicklableValve(GuardedSprayer):
    def __init__(self, *, lock):
        self._lock = lock

    start_flow = stop_flow = None


def test_the_suite_fails_a_valve_with_an_in_process_timer_and_closes_it(pytester):
    pytester.makepyfile(TIMER_VALVE_SUITE)
    result = pytester.runpytest("-k", "host_is_killed")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*water flows after the host process was killed*"])
    assert not (pytester.path / "open").exists()


def test_the_guard_survives_a_driver_exception_and_retries_the_stop():
    Path("valve.py").write_text(STICKY_VALVE_PLUGIN)
    with closing(Registry(["valve.py"]).create_plugin("sprayer", "sticky", {})) as valve:
        valve.open()
        valve.spray(Burst(1, 10))
        Path("stuck").touch()
        try:
            with pytest.raises(RainRigError, match="OSError: the line is busy"):
                valve.stop()
            assert Path("open").exists()
        finally:
            Path("stuck").unlink()
        assert wait_until(lambda: not Path("open").exists(), 5)


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("start_flow", "hang_with_gil"),
        ("stop_flow", "hang_with_gil"),
        ("stop_flow", "hang_in_subprocess"),
        ("stop_flow", "crash"),
    ],
)
def test_the_water_stops_if_the_driver_hangs_or_crashes_after_the_run_is_killed(method, fault):
    Path("faulty_valve.py").write_text(FAULTY_VALVE_PLUGIN)
    Path(method).write_text(fault)
    with subprocess.Popen([sys.executable, "-c", SPRAY_AND_WAIT], start_new_session=True) as run:
        was_flowing = wait_until(Path("open").exists)
        os.killpg(run.pid, signal.SIGKILL)
    assert was_flowing
    assert wait_until(lambda: not Path("open").exists(), 15)
    assert Path("injected").exists()


@pytest.fixture
def faulty_valve():
    Path("faulty_valve.py").write_text(FAULTY_VALVE_PLUGIN)
    with closing(Registry(["faulty_valve.py"]).create_plugin("sprayer", "faulty", {})) as valve:
        valve.open()
        yield valve


@pytest.mark.parametrize(
    ("fault", "expected_message"), [("crash", "crashed in `start_flow`"), ("raise", "coil is cold")]
)
def test_a_failed_start_raises_device_error_and_stops_the_water(
    faulty_valve, fault, expected_message
):
    Path("start_flow").write_text(fault)
    with pytest.raises(DeviceError, match=expected_message):
        faulty_valve.spray(Burst(1, 10))
    assert wait_until(lambda: not Path("open").exists(), 8)
    faulty_valve.spray(Burst(1, 10))
    assert Path("open").exists()


def test_the_driver_process_stops_the_water_if_the_guard_is_killed(faulty_valve):
    faulty_valve.spray(Burst(1, 10))
    os.kill(*list_child_pids(os.getpid(), "guard_process"), signal.SIGKILL)
    assert wait_until(lambda: not Path("open").exists(), 5)


def test_options_that_cannot_be_pickled_are_refused():
    with pytest.raises(DeviceFault, match="can't construct UnpicklableValve"):
        UnpicklableValve(lock=threading.Lock()).open()
