"""The firmware's line protocol, which is specified in the sketch."""

import itertools
import sys
import threading
import time

import serial

from rainrig_core import DeviceError

BAUD = 115200
_REPLY_TIMEOUT_S = 0.4


def encode_frame(text: str) -> bytes:
    crc = 0
    for byte in text.encode():
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ (0x07 if crc & 0x80 else 0)) & 0xFF
    return f"{text}*{crc:02X}\n".encode()


class SerialLink:
    def __init__(self, port: str) -> None:
        self._sequence_numbers, self._lock = itertools.cycle(range(1, 1000)), threading.Lock()
        try:
            self._port = serial.Serial(
                port, BAUD, timeout=_REPLY_TIMEOUT_S, write_timeout=_REPLY_TIMEOUT_S, exclusive=True
            )
        except OSError as error:
            hint = ", and join the group `dialout`" if sys.platform == "linux" else ""
            raise DeviceError(
                f"{error}. Check the cable, close the Arduino IDE's serial monitor{hint}"
            ) from error

    def send_request(self, command: str, max_attempts: int = 2) -> str:
        """Return the board's reply to `command`. All commands are idempotent."""
        for _ in range(max_attempts):
            try:
                with self._lock:
                    reply = self._exchange_frames(command)
            except Exception as error:  # unplugging raises termios.error, among others
                raise DeviceError(f"the serial link is lost: {error}") from error
            if reply is not None:
                return reply
        raise DeviceError("the board doesn't answer")

    def close(self) -> None:
        with self._lock:
            self._port.close()

    def _exchange_frames(self, command: str) -> str | None:
        sequence_number = str(next(self._sequence_numbers))
        self._port.write(
            b"\n" + encode_frame(f"{sequence_number} {command}")
        )  # the newline terminates any partial line
        deadline = time.monotonic() + _REPLY_TIMEOUT_S
        while time.monotonic() < deadline:
            line = self._port.read_until(size=64)
            text = line.decode("ascii", "replace").partition("*")[0]
            # A late reply to an earlier request has another sequence number.
            if line == encode_frame(text) and text.startswith(f"{sequence_number} "):
                return text.partition(" ")[2]
        return None
