"""The driver and the compiled firmware together, on an emulated chip."""

import shutil
import subprocess
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest
import serial

from rainrig_core import Burst, DeviceError, DeviceFault
from rainrig_core.testing import SprayerConformance
from rainrig_drivers.arduino.board import SKETCH
from rainrig_drivers.arduino.protocol import SerialLink, encode_frame
from rainrig_drivers.arduino.sprayer import ArduinoSprayer
from tests.support import write_file
from tests.support.emulators import require_packages

UNO_R4_HEADERS = {
    "Arduino.h": """
        #include <algorithm>
        #include <stdint.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        using std::max;
        #define bitRead(value, bit) (((value) >> (bit)) & 1)
        enum { LOW, HIGH, OUTPUT, INPUT_PULLUP, A0 = 14, A1, A2, A3 };
        unsigned long millis();
        int digitalRead(int);
        void delay(int), pinMode(int, int), digitalWrite(int, int), analogWrite(int, int);
        struct { void begin(int), print(const char *); int available(), read(); } Serial;""",
    "WDT.h": "struct { int begin(uint32_t); void refresh(); } WDT;",
}


class TestArduino(SprayerConformance):
    @pytest.fixture(autouse=True)
    def _attach_board(self, board):
        self.board = board

    def make(self):
        return ArduinoSprayer(port=str(self.board.port))

    def is_flowing(self):
        return self.board.is_on

    def wait_seconds(self, seconds):
        self.board.run_for_seconds(seconds)


@pytest.fixture
def open_sprayer(board):
    def open_sprayer(**options):
        sprayer = ArduinoSprayer(port=str(board.port), **options)
        sprayer.open()
        return closing(sprayer)

    return open_sprayer


def is_on_after(board, seconds=0.01):
    board.run_for_seconds(seconds)
    return board.is_on


def test_the_sketch_opens_in_the_arduino_ide():
    assert (SKETCH.parent / f"{SKETCH.parent.name}.ino").is_file()


def test_the_sketch_needs_no_avr_header_on_an_uno_r4(tmp_path):
    require_packages(shutil.which("g++"), "g++")
    for name, declarations in UNO_R4_HEADERS.items():
        write_file(tmp_path / name, declarations)
    command = ["g++", "-fsyntax-only", "-Werror=narrowing", f"-I{tmp_path}", "-x", "c++", SKETCH]
    subprocess.run([*command, "-DARDUINO_ARCH_RENESAS"], check=True)
    assert "needs the watchdog" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_checksum_is_the_standard_crc_8():
    assert encode_frame("123456789") == b"123456789*F4\n"


def test_outputs_are_off_at_boot_and_drive_both_polarities(board, open_sprayer):
    with open_sprayer(nozzles=4) as sprayer:
        assert {pins[1:5] for pins in board.history} == {(0, 0, 0, 0)}
        sprayer.spray(Burst(0.4, 5, (0, 3)))
        board.run_for_seconds(0.01)
        assert board.history[-1][1:5] == (102, 1, 0b1001, 0b1001)
    board.run_for_seconds(0.01)
    assert board.history[-1][1:5] == (0, 0, 0, 0)


def test_the_firmware_limits_the_lease_duration(board):
    with closing(SerialLink(str(board.port))) as link:
        assert link.send_request("SPRAY 255 4000000000 1 0", max_attempts=10) == "OK"
        assert is_on_after(board, 9.9)
        assert not is_on_after(board, 0.2)


def test_corrupt_and_out_of_range_commands_leave_the_pump_off(board):
    valid_frame = encode_frame("1 SPRAY 255 5000 1 0")
    with serial.Serial(str(board.port), timeout=20) as port:
        for line in (
            valid_frame.replace(b"255", b"254"),
            valid_frame[:-4] + b"\n",
            b"x" * 200 + b"\n",
            encode_frame("2 SPRAY 999 5000 1 0"),
        ):
            port.write(line)
        assert port.readline() == encode_frame("2 BAD")
    assert {pins.pump for pins in board.history} == {0}


def test_a_relay_maps_pressure_to_a_slow_duty_cycle(board, open_sprayer):
    with open_sprayer(pump="relay") as sprayer:
        for _ in range(55):
            sprayer.spray(Burst(0.25, 1))
            board.run_for_seconds(0.1)
        switches = [b for a, b in pairwise(board.history) if a.pump != b.pump]
    assert [pins.pump for pins in switches[:4]] == [255, 0, 255, 0]
    assert [b.time_s - a.time_s for a, b in pairwise(switches[:4])] == pytest.approx(
        [1, 3, 1], abs=0.3
    )


def test_an_empty_tank_stops_the_pump_and_raises_device_fault(board, open_sprayer):
    with open_sprayer(tank_switch=True) as sprayer:
        sprayer.spray(Burst(1, 10))
        assert is_on_after(board)
        board.send_command("empty")
        assert not is_on_after(board, 0.7)
        with pytest.raises(DeviceFault, match="tank is empty"):
            sprayer.spray(Burst(1, 10))
        board.send_command("fill")
        sprayer.spray(Burst(1, 10))
        assert is_on_after(board)


def test_the_watchdog_stops_the_pump_if_the_firmware_hangs(board, open_sprayer):
    with open_sprayer() as sprayer:
        sprayer.spray(Burst(1, 10))
        assert is_on_after(board)
        board.send_command("hang")
        assert not is_on_after(board, 0.7)


def test_a_replugged_board_is_found_under_its_new_name(board, mocker, tmp_path):
    def mock_port(path):
        port_info = SimpleNamespace(device=str(path), serial_number="A1", vid=1, description="Uno")
        for module in ("board", "sprayer"):
            mocker.patch(f"rainrig_drivers.arduino.{module}.comports", return_value=[port_info])

    mock_port(board.port)
    assert ArduinoSprayer.discover() == {f"Uno at {board.port}": {"port": str(board.port)}}
    with closing(ArduinoSprayer(port=str(board.port))) as sprayer:
        sprayer.open()
        board.send_command("unplug")
        with pytest.raises(DeviceError, match="link is lost"):
            sprayer.spray(Burst(1, 1))
        board.send_command("plug in")
        mock_port(board.port.rename(tmp_path / "tty2"))
        sprayer.open()
        sprayer.spray(Burst(1, 5))
        assert is_on_after(board)
