"""The checks that apply to every kind of device."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from rainrig_core.devices.clocks import RealClock, VirtualClock
from rainrig_core.interfaces.devices import Bench, Device, Geometry
from rainrig_core.interfaces.events import Event
from rainrig_core.testing.base import Conformance


class DeviceConformance(Conformance):
    device: Any
    """The device under test, for probes to use."""
    bench: Bench

    @pytest.fixture
    def closed_device(self, tmp_path: Path) -> Iterator[Any]:
        self.device = self.make()
        self._listeners: list[Callable[[Event], None]] = []
        clock = VirtualClock() if self.device.simulated else RealClock()
        self.bench = Bench(clock, 0, Geometry(), self._listeners.append, tmp_path, lambda _: True)
        self.device.attach(self.bench)
        yield self.device
        self.device.close()

    @pytest.fixture
    def open_device(self, closed_device: Device) -> Device:
        closed_device.open()
        return closed_device

    def exercise_device(self, device: Any) -> None:
        raise NotImplementedError

    def test_close_is_safe_before_open(self, closed_device: Device) -> None:
        closed_device.close()
        closed_device.open()
        self.exercise_device(closed_device)

    def test_close_is_idempotent_and_allows_reopening(self, open_device: Device) -> None:
        open_device.close()
        open_device.close()
        open_device.open()
        self.exercise_device(open_device)

    def test_details_are_json_serializable(self, open_device: Device) -> None:
        assert json.dumps(dict(open_device.details())), "details() is stored in run.json"
