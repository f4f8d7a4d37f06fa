"""The connection to one board, which the sprayer and the accessories on it share."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet, WeakValueDictionary

from serial.tools.list_ports import comports

from rainrig_core import DeviceError, DeviceFault
from rainrig_drivers.arduino.protocol import SerialLink

SKETCH = Path(__file__).parent / "rainrig_pump" / "rainrig_pump.ino"
GREETING = "RAINRIG 1"

_MAX_BOOT_ATTEMPTS = 10  # opening the port resets the board, which then boots for up to 2 s


class Board:
    _by_port: ClassVar[WeakValueDictionary[str, Board]] = WeakValueDictionary()

    @classmethod
    def get_for_port(cls, port: str) -> Board:
        return cls._by_port.setdefault(port, cls(port))

    def __init__(self, port: str) -> None:
        self._port = port
        self.serial_number: str | None = None
        self._link: SerialLink | None = None
        self._users, self._lock = WeakSet[object](), threading.Lock()

    def connect(self, user: object) -> None:
        """Open the port, unless the board already answers: opening it resets every output."""
        with self._lock:
            self._users.add(user)
            with suppress(DeviceError):
                self.send_request("HELLO")
                return
            self._close_link()
            try:
                self._open_link()
            except BaseException:
                self._close_link()
                raise

    def disconnect(self, user: object) -> None:
        """Close the port after its last user."""
        with self._lock:
            self._users.discard(user)
            if not self._users:
                self._close_link()

    def send_request(self, command: str, max_attempts: int = 2) -> str:
        link = self._link
        if link is None:
            raise DeviceError("the serial link is closed")
        return link.send_request(command, max_attempts)

    def _open_link(self) -> None:
        # A reconnected board may get another port name, but keeps its serial number.
        serial_numbers = {
            port_info.device: port_info.serial_number
            for port_info in comports()
            if port_info.serial_number
        }
        port = next(
            (name for name, number in serial_numbers.items() if number == self.serial_number),
            self._port,
        )
        self._link = SerialLink(port)
        try:
            greeting = self.send_request("HELLO", _MAX_BOOT_ATTEMPTS)
        except DeviceError as error:
            raise DeviceError(f"{error} at {port}. Upload {SKETCH} with the Arduino IDE") from error
        if greeting != GREETING:
            raise DeviceFault(
                f"The board's sketch is '{greeting}', not '{GREETING}'. Upload {SKETCH}."
            )
        self.serial_number = serial_numbers.get(port)

    def _close_link(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
