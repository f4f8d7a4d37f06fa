"""The `arduino` sprayer."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field
from serial.tools.list_ports import comports

from rainrig_core import Burst, DeviceError, DeviceFault, Sprayer
from rainrig_drivers.arduino.board import GREETING, Board

_FLAG_RELAY, _FLAG_TANK_SWITCH = 1, 2


class ArduinoSprayer(Sprayer):
    """A pump and up to four valves on an Arduino that runs RainRig's sketch."""

    incidental = ("port", "tank_switch")

    def __init__(
        self,
        *,
        port: str,
        pump: Literal["pwm", "relay"] = "pwm",
        nozzles: Annotated[int, Field(ge=1, le=4)] = 1,
        tank_switch: bool = False,
    ) -> None:
        self._board, self.nozzles = Board.get_for_port(port), nozzles
        self._flags = _FLAG_RELAY * (pump == "relay") | _FLAG_TANK_SWITCH * tank_switch
        self._is_open = False

    @classmethod
    def discover(cls) -> dict[str, dict[str, Any]]:
        """List USB serial ports without opening them, which would reset their devices."""
        return {
            f"{port_info.description} at {port_info.device}": {"port": port_info.device}
            for port_info in comports()
            if port_info.vid
        }

    def open(self) -> None:
        self.close()
        self._board.connect(self)
        self._is_open = True
        self.stop()

    def spray(self, burst: Burst) -> None:
        power = round(255 * burst.pressure)
        valve_mask = sum(1 << nozzle for nozzle in set(burst.nozzles))
        self._send_command(
            f"SPRAY {power} {round(1000 * burst.seconds)} {valve_mask} {self._flags}"
        )

    def stop(self) -> None:
        self._send_command("STOP")

    def details(self) -> Mapping[str, Any]:
        return {"firmware": GREETING, "serial_number": self._board.serial_number}

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(DeviceError):  # on failure, the lease expires
                self._board.send_request("STOP", max_attempts=1)
        self._board.disconnect(self)

    def _send_command(self, command: str) -> None:
        if not self._is_open:
            raise DeviceError("the serial link is closed")
        reply = self._board.send_request(command)
        if reply == "EMPTY":
            raise DeviceFault("The tank is empty. Fill it, then run the same command again.")
        if reply != "OK":
            raise DeviceError(f"the board answers '{reply}' to '{command}'")
