"""The Arduino's spare pins, with the compiled firmware on an emulated chip."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from rainrig_core import Bench, Burst, DeviceFault, Geometry, Shown
from rainrig_core.testing import AccessoryConformance
from rainrig_drivers.arduino.accessories import ArduinoPin, ArduinoWiper, PinSettings
from rainrig_drivers.arduino.protocol import SerialLink
from rainrig_drivers.arduino.sprayer import ArduinoSprayer


def read_level(board, pin, after_s=0.01):
    board.run_for_seconds(after_s)
    return board.history[-1].spares[pin]


class TestArduinoWiper(AccessoryConformance):
    settings = {"level": 1}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def _attach_board(self, board):
        self.board = board

    def make(self):
        return ArduinoWiper(port=str(self.board.port), pin=7, wipe_s=0.1, park_s=0)

    def is_active(self):
        return read_level(self.board, 7) > 0


@pytest.fixture
def listeners():
    return []


@pytest.fixture
def open_device(board, listeners, mocker):
    mocker.patch("rainrig_drivers.arduino.accessories._RENEWAL_INTERVAL_S", 3600)
    clock = SimpleNamespace(sleep=board.run_for_seconds)

    def open_device(device_class, **options):
        device = stack.enter_context(closing(device_class(port=str(board.port), **options)))
        device.attach(Bench(clock, 0, Geometry(), listeners.append))
        device.open()
        return device

    with ExitStack() as stack:
        yield open_device


def test_pins_share_the_port_with_the_sprayer_and_keep_their_polarity(board, open_device):
    sprayer, lamp = open_device(ArduinoSprayer), open_device(ArduinoPin, pin=3)
    relay = open_device(ArduinoPin, pin=12, active_low=True)
    assert {pins.spares[12] for pins in board.history} <= {-1, 255}
    sprayer.spray(Burst(1, 5))
    lamp.apply_settings(PinSettings(level=0.4))
    relay.apply_settings(PinSettings(level=1))
    board.run_for_seconds(0.01)
    assert (board.is_on, board.history[-1].spares) == (True, {3: 102, 4: -1, 7: -1, 12: 0})
    sprayer.close()
    relay.close()
    assert (read_level(board, 3), read_level(board, 12), board.is_on) == (102, 255, False)
    with pytest.raises(ValueError, match="pin 12 has no PWM"):
        relay.apply_settings(PinSettings(level=0.5))


def test_a_pin_turns_off_without_renewals_and_refuses_the_pumps_pin(board):
    with closing(SerialLink(str(board.port))) as link:
        assert link.send_request("PIN 4 255 500 0", max_attempts=10) == "OK"
        assert link.send_request("PIN 5 255 500 0") == "BAD"
    assert (read_level(board, 4, 0.4), read_level(board, 4, 0.15), board.is_on) == (255, 0, False)


def test_a_pin_is_restored_before_a_shot_or_stops_the_run(board, open_device, listeners):
    open_device(ArduinoPin, pin=4).apply_settings(PinSettings(level=1))
    board.send_command("hang")
    assert read_level(board, 4, 0.7) == -1
    board.send_command("unplug")
    with pytest.raises(DeviceFault, match="can't be held on"):
        listeners[0](Shown(0, None))
    board.send_command("plug in")
    listeners[0](Shown(0, None))
    assert read_level(board, 4) == 255


def test_a_wipe_runs_the_motor_for_wipe_s(board, open_device):
    open_device(ArduinoWiper, pin=7, wipe_s=0.5, park_s=0.1).wipe_glass()
    on, off = board.history[-2:]
    assert (on.spares[7], off.spares[7]) == (255, 0)
    assert off.time_s - on.time_s == pytest.approx(0.5, abs=0.02)
