"""The conformance suite for sprayers."""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

import pytest

from rainrig_core.interfaces.devices import Sprayer
from rainrig_core.interfaces.events import MAX_BURST_S, Burst
from rainrig_core.testing.base import skip_missing_probe
from rainrig_core.testing.devices import DeviceConformance

_MAX_ATTEMPTS = 5
_HOST_START_TIMEOUT_S = 60


class SprayerConformance(DeviceConformance):
    """Checks a `Sprayer`'s leases and shutoff. Implement `make` and `is_flowing`. Runs the pump."""

    response_s = 0.3
    """The maximum latency of starting or stopping the flow, in seconds."""

    def is_flowing(self) -> bool:
        """Probe: return whether the pump is on now."""
        skip_missing_probe("is_flowing")

    def wait_seconds(self, seconds: float) -> None:
        """Let `seconds` pass for the device. Override this if an emulator has its own clock."""
        self.bench.clock.sleep(seconds)

    def exercise_device(self, device: Sprayer) -> None:
        device.spray(Burst(1, 0.2, tuple(range(device.nozzles))))
        device.stop()

    def test_pump_is_off_after_open_and_idle_stop(self, open_device: Sprayer) -> None:
        assert not self._is_flowing_after(0), "water flows after open()"
        open_device.stop()
        assert not self._is_flowing_after(0)

    def test_spray_does_not_block(self, open_device: Sprayer) -> None:
        start_time = self.bench.clock.now()
        open_device.spray(Burst(1, 4))
        assert self.bench.clock.now() - start_time < 2, "spray() blocks until the burst ends"

    def test_lease_expires(self, open_device: Sprayer) -> None:
        self._start_spraying(open_device, 2 * self.response_s + 0.5)
        assert not self._is_flowing_after(self.response_s + 0.5), "the lease did not expire"

    def test_new_burst_replaces_active_burst(self, open_device: Sprayer) -> None:
        short_lease_s = 2 * self.response_s + 0.2
        self._start_spraying(open_device, short_lease_s)
        open_device.spray(Burst(1, 10))
        assert self._is_flowing_after(short_lease_s), "the first lease ended the second"
        open_device.spray(Burst(1, 0.2))
        assert not self._is_flowing_after(0.2), "a short burst must replace a longer one"

    def test_zero_pressure_stops_flow(self, open_device: Sprayer) -> None:
        self._start_spraying(open_device, 10)
        open_device.spray(Burst(0, 10))
        assert not self._is_flowing_after(0)

    def test_stop_works_from_another_thread(self, open_device: Sprayer) -> None:
        self._start_spraying(open_device, 10)
        with ThreadPoolExecutor() as executor:
            executor.submit(open_device.stop).result()
        assert not self._is_flowing_after(0), "water flows after stop()"

    def test_close_stops_flow(self, open_device: Sprayer) -> None:
        self._start_spraying(open_device, 10)
        open_device.close()
        assert not self._is_flowing_after(0), "water flows after close()"

    @pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
    def test_flow_stops_after_the_host_is_killed(self, closed_device: Sprayer) -> None:
        if closed_device.simulated or not hasattr(os, "fork"):
            pytest.skip("needs a sprayer that is not simulated, and a system with fork()")
        self.is_flowing()
        lease_s = min(2 * self.response_s + 1, MAX_BURST_S)
        try:
            with _spray_until_killed(closed_device, lease_s):
                assert any(self._is_flowing_after(0) for _ in range(_MAX_ATTEMPTS)), (
                    "no water flows while another process sprays: `is_flowing` must read the "
                    "hardware, not the state of `self.device`"
                )
            assert not self._is_flowing_after(lease_s), (
                "water flows after the host process was killed: end the lease in the hardware, "
                "or subclass GuardedSprayer"
            )
        finally:
            if self.is_flowing():
                closed_device.open()
                closed_device.stop()

    def _start_spraying(self, sprayer: Sprayer, seconds: float) -> None:
        self.is_flowing()  # without the probe, skip before the pump starts
        for _ in range(_MAX_ATTEMPTS):
            start_time = self.bench.clock.now()
            sprayer.spray(Burst(1, seconds))
            if self._is_flowing_after(0):
                return
            # Retry only if this process was stalled until the lease could have expired.
            if self.bench.clock.now() - start_time < seconds:
                break
        pytest.fail("no water flows after spray()")

    def _is_flowing_after(self, seconds: float) -> bool:
        self.wait_seconds(seconds + self.response_s)
        return self.is_flowing()


@contextmanager
def _spray_until_killed(sprayer: Sprayer, lease_s: float) -> Iterator[None]:
    """Spray from a child process during the block, and then kill that child's process group."""
    # A forked child needs no importable test class, and inherits the test's mocks.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    host = context.Process(target=_renew_leases, args=(sprayer, lease_s, os.getpid(), sender))
    host.start()
    assert host.pid is not None
    try:
        sender.close()
        assert receiver.poll(_HOST_START_TIMEOUT_S), "open() or spray() hangs in a child process"
        error = receiver.recv()
        assert error is None, f"the sprayer fails in a child process:\n{error}"
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(host.pid, signal.SIGKILL)
        host.kill()
        host.join()
        receiver.close()


def _renew_leases(sprayer: Sprayer, lease_s: float, parent_pid: int, sender: Connection) -> None:
    os.setsid()
    burst = Burst(1, lease_s)
    try:
        sprayer.open()
        sprayer.spray(burst)
        sender.send(None)
        while os.getppid() == parent_pid:
            time.sleep(lease_s / 4)
            sprayer.spray(burst)
    except Exception:
        sender.send(traceback.format_exc())
    finally:
        sprayer.close()
