"""Device emulators for the driver tests. Servers bind to the loopback interface only."""

import atexit
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from rainrig_drivers.arduino.board import SKETCH
from rainrig_drivers.dslr.camera import Dslr

ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")


def require_packages(are_installed, packages):
    if not are_installed:
        # CI installs them, and must not pass by skipping.
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {packages}")


def wait_until(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def start_x_server(size):
    """Start an Xvfb server of `size` that exits with this process, and return its DISPLAY."""
    require_packages(
        all(map(shutil.which, ["Xvfb", "xset", "xdotool"])), "xvfb, x11-xserver-utils, xdotool"
    )
    screen = ["-screen", "0", "{}x{}x24".format(*size)]
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(server.terminate)
    return f":{int(server.stdout.readline())}"


def build_board_emulator(directory):
    """Compile the shipped sketch, and the emulator that runs it."""
    are_installed = (
        shutil.which("avr-g++") and ARDUINO.exists() and Path("/usr/include/simavr").exists()
    )
    require_packages(
        are_installed, "gcc-avr, avr-libc, arduino-core-avr, libsimavr-dev, libelf-dev"
    )
    core = ARDUINO / "cores/arduino"
    flags = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-DDECIMAL_DIG=__DECIMAL_DIG__", "-Os", "-w"]
    flags += [
        "-ffunction-sections",
        "-Wl,--gc-sections",
        f"-I{core}",
        f"-I{ARDUINO}/variants/standard",
    ]
    sources = [*core.glob("*.c"), *core.glob("*.cpp"), "-x", "c++", SKETCH]
    subprocess.run(
        [
            "avr-gcc",
            *flags,
            "-std=gnu++11",
            "-fno-threadsafe-statics",
            *sources,
            "-o",
            directory / "firmware.elf",
        ],
        check=True,
    )
    bridge = Path(__file__).with_name("avr_bridge.c")
    subprocess.run(
        ["gcc", "-O2", bridge, "-lsimavr", "-lelf", "-o", directory / "bridge"], check=True
    )
    return directory


class Pins(NamedTuple):
    """The output pins at `time_s`. Active-low outputs are inverted, so that 1 means on."""

    time_s: float
    pump: int
    pump_active_low: int
    valves: int
    valves_active_low: int
    spares: dict[int, int]
    """The level of each spare pin from 0 to 255, not inverted, or -1 if it is an input."""


def read_pin_history(log):
    lines = Path(log).read_text().split("\n")[:-1]
    rows = ((float(time_s), [*map(int, pins)]) for time_s, *pins in map(str.split, lines))
    return [
        Pins(time_s, *pins[:4], dict(zip((3, 4, 7, 12), pins[4:], strict=True)))
        for time_s, pins in rows
    ]


class BoardEmulator:
    """The chip. If `is_stepped`, its time passes only in `run_for_seconds` and to answer input."""

    def __init__(self, build_directory, directory, *, is_stepped):
        self.port, self.log = directory / "tty", directory / "pins.log"
        self._control, bridge_end = socket.socketpair()
        self._control.settimeout(60)
        with self.log.open("w") as log, bridge_end:
            arguments = [build_directory / "bridge", build_directory / "firmware.elf", self.port]
            self._process = subprocess.Popen(
                arguments + ["stepped"] * is_stepped,
                stdin=bridge_end,
                stdout=log,
                stderr=subprocess.DEVNULL,
            )
        self.run_for_seconds(0.01)

    @property
    def history(self):
        return read_pin_history(self.log)

    @property
    def is_on(self):
        return self.history[-1].pump > 0

    def send_command(self, action):
        command_bytes = {"fill": b"w", "empty": b"e", "unplug": b"u", "plug in": b"p", "hang": b"h"}
        self._send_letters(command_bytes[action])

    def run_for_seconds(self, seconds):
        self._send_letters(b"t" * round(100 * seconds))

    def close(self):
        self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        self._process.wait()

    def _send_letters(self, letters):
        for letter in letters:
            self._control.sendall(bytes([letter]))
            assert self._control.recv(1), "the emulated chip has crashed"


class PowerSupplyEmulator(socketserver.ThreadingTCPServer):
    """Channel 1 of a power supply, with the SCPI commands of `manufacturer` only."""

    daemon_threads = True

    def __init__(self, manufacturer):
        super().__init__(("127.0.0.1", 0), _ScpiRequestHandler)
        self.manufacturer, self.resource = (
            manufacturer,
            f"TCPIP0::127.0.0.1::{self.server_address[1]}::SOCKET",
        )
        self.settings, self.timer, self.unknown_commands = {"VOLT": 30.0, "CURR": 3.0}, {}, []
        self.max_volts, self.delay_s, self.is_unresponsive = 30, 0, False
        self._switch_on_time, self.ignored_timer_keys = None, ()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def is_on(self):
        if self._switch_on_time is not None and self.timer.get("STATe") == "ON":
            is_single_cycle = (self.timer["ENDState"], self.timer["CYCLEs"]) == ("OFF", "N,1")
            start_time = max(self._switch_on_time, self.timer["started"])
            if is_single_cycle and time.monotonic() > start_time + float(
                self.timer["PARAmeter"].split(",")[3]
            ):
                self._switch_on_time = None
        return self._switch_on_time is not None

    def handle_command(self, line):
        setting, query, output, state, identity = {
            "rigol_dp832": (
                r":SOUR1:(\w+) (\S+)",
                r":SOUR1:(\w+)\?",
                r":OUTP CH1,(\w+)",
                ":OUTP? CH1",
                "RIGOL TECHNOLOGIES,DP832",
            ),
            "siglent_spd3303x": (
                r"CH1:(\w+) (\S+)",
                r"CH1:(\w+)\?",
                r"OUTP CH1,(\w+)",
                "SYST:STAT?",
                "Siglent,SPD3303X",
            ),
            "keysight_e36312a": (
                r"(VOLT|CURR) (\S+),\(@1\)",
                r"(VOLT|CURR)\? \(@1\)",
                r"OUTP (\w+),\(@1\)",
                "OUTP? (@1)",
                "Keysight,E36312A",
            ),
        }[self.manufacturer]
        if line == "*IDN?":
            return identity
        if line == state:
            state_responses = {"rigol_dp832": ("OFF", "ON"), "siglent_spd3303x": ("0x24", "0x34")}
            return state_responses.get(self.manufacturer, "01")[self.is_on]
        if (match := re.fullmatch(r":TIMEr:(\w+)\?.*", line)) and "rigol" in self.manufacturer:
            value = self.timer[match[1]]
            return f"#9{len(value) + 1:09}{value};" if match[1] == "PARAmeter" else value
        if match := re.fullmatch(query, line):
            return str(self.settings[match[1]])
        if match := re.fullmatch(setting, line):
            if float(match[2]) <= self.max_volts:
                self.settings[match[1]] = float(match[2])
        elif match := re.fullmatch(output, line):
            self._switch_on_time = (
                (self._switch_on_time or time.monotonic()) if match[1] == "ON" else None
            )
        elif (
            match := re.fullmatch(r":(?:TIMEr|INST):(\w+) (\S+)", line)
        ) and "rigol" in self.manufacturer:
            is_editable = match[1] in ("STATe", "NSEL") or self.timer.get("STATe") != "ON"
            if is_editable and match[1] not in self.ignored_timer_keys:
                self.timer |= {match[1]: match[2], "started": time.monotonic()}
        else:
            self.unknown_commands.append(line)
        return None

    def close(self):
        self.shutdown()
        self.server_close()


class _ScpiRequestHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            for line in self.rfile:
                if self.server.is_unresponsive:
                    return
                if (response := self.server.handle_command(line.decode().strip())) is not None:
                    delay_s, self.server.delay_s = self.server.delay_s, 0
                    time.sleep(delay_s)
                    self.wfile.write(f"{response}\n".encode())


class VirtualDslr:
    """libgphoto2's virtual camera, which returns the JPEG in `directory`."""

    SIZE = 600_000  # it reads the file's size once, so every photo is padded to this

    def __init__(self, directory):
        self.directory = Path(directory)

    @property
    def environment(self):
        return {"VCAMERADIR": str(self.directory), "XDG_CONFIG_HOME": str(self.directory.parent)}

    def load_jpeg(self, jpeg):
        self.directory.mkdir(exist_ok=True)
        (self.directory / "photo.jpg").write_bytes(jpeg.ljust(self.SIZE, b"\0"))


class VirtualCardDslr(Dslr):
    """The `gphoto2` driver, with the scene fixed at each exposure.

    The virtual camera reads its JPEG at the download, when the next image is already shown.
    """

    scene = None

    @classmethod
    def load_scene(cls, jpeg):
        cls.scene = jpeg

    def shoot(self):
        photo = super().shoot()
        if self.scene:
            VirtualDslr(os.environ["VCAMERADIR"]).load_jpeg(self.scene)
        return photo


def list_child_pids(pid, name):
    """Return the pids of the children of `pid` whose command line contains `name`."""
    child_pids = []
    for children_file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            child_pids += [
                int(child_pid)
                for child_pid in children_file.read_text().split()
                if name in Path(f"/proc/{child_pid}/cmdline").read_text()
            ]
    return child_pids
