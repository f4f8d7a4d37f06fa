"""The `arduino_pin` and `arduino_wiper` accessories, on the spare pins of the pump's board."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from rainrig_core import Accessory, Bench, DeviceError, DeviceFault, Event, Settings, Shown
from rainrig_drivers.arduino.board import GREETING, SKETCH, Board

_SparePin = Literal[3, 4, 7, 12]
_PWM_PIN = 3
_LEASE_S, _RENEWAL_INTERVAL_S = 5.0, 1.0


class PinSettings(Settings):
    level: float = Field(0, ge=0, le=1)
    """The duty cycle on pin 3. On any other pin it is 0 or 1."""


class ArduinoPin(Accessory):
    """A lamp, a fan or a motor on a spare pin of an Arduino that runs RainRig's sketch."""

    incidental = ("port",)

    def __init__(self, *, port: str, pin: _SparePin, active_low: bool = False) -> None:
        self._board, self._pin, self._active_low = Board.get_for_port(port), pin, active_low
        self._level, self._lock = 0.0, threading.RLock()
        self._closed: threading.Event | None = None
        self.exclusive_resources = (f"pin {pin} of the Arduino at {port}",)

    def attach(self, bench: Bench) -> None:
        self._clock = bench.clock
        bench.subscribe(self._verify_output)

    def open(self) -> None:
        self.close()
        self._board.connect(self)
        self._closed = threading.Event()
        self._set_level(0)
        threading.Thread(target=self._renew_leases, args=(self._closed,), daemon=True).start()

    def validate_settings(self, settings: PinSettings) -> None:
        if self._pin != _PWM_PIN and 0 < settings.level < 1:
            raise ValueError(
                f"pin {self._pin} has no PWM, so its `level` is 0 or 1, not {settings.level:g}. "
                f"Use pin {_PWM_PIN}."
            )

    def apply_settings(self, settings: PinSettings) -> None:
        self.validate_settings(settings)
        self._set_level(settings.level)

    def details(self) -> Mapping[str, Any]:
        return {"firmware": GREETING, "serial_number": self._board.serial_number}

    def close(self) -> None:
        closed, self._closed = self._closed, None
        if closed:
            closed.set()
            with suppress(DeviceError, DeviceFault):  # on failure, the lease expires
                self._set_level(0)
        self._board.disconnect(self)

    def _set_level(self, level: float) -> None:
        with self._lock:
            self._level = level
            self._send_lease(level, _LEASE_S)

    def _send_lease(self, level: float, seconds: float) -> None:
        reply = self._board.send_request(
            f"PIN {self._pin} {round(255 * level)} {round(1000 * seconds)} {self._active_low:d}"
        )
        if reply != "OK":
            raise DeviceFault(f"The board's sketch has no spare pins. Upload {SKETCH}.")

    def _renew_lease(self) -> None:
        with self._lock:
            if self._level:
                self._send_lease(self._level, _LEASE_S)

    def _renew_leases(self, closed: threading.Event) -> None:
        """Hold the output while this process lives. `_verify_output` handles a failure."""
        while not closed.wait(_RENEWAL_INTERVAL_S):
            with suppress(DeviceError, DeviceFault):
                self._renew_lease()

    def _verify_output(self, event: Event) -> None:
        """Confirm the output before every shot, because a replug or a reset turns it off."""
        if not isinstance(event, Shown):
            return
        with suppress(DeviceError):
            self._renew_lease()
            return
        try:
            self._board.connect(self)
            self._renew_lease()
        except DeviceError as error:
            raise DeviceFault(
                f"Pin {self._pin} of the Arduino can't be held on: {error}"
            ) from error


class ArduinoWiper(ArduinoPin):
    """A self-parking wiper motor on a spare pin of an Arduino that runs RainRig's sketch."""

    def __init__(
        self,
        *,
        port: str,
        pin: _SparePin,
        active_low: bool = False,
        wipe_s: Annotated[float, Field(gt=0, le=10)] = 3,
        park_s: Annotated[float, Field(ge=0, le=10)] = 2,
    ) -> None:
        super().__init__(port=port, pin=pin, active_low=active_low)
        self._wipe_s, self._park_s = wipe_s, park_s

    def apply_settings(self, settings: PinSettings) -> None:
        was_running = self._level > 0
        super().apply_settings(settings)
        if was_running and not settings.level:
            self._clock.sleep(self._park_s)

    def wipe_glass(self) -> None:
        with self._lock:
            self._send_lease(1, self._wipe_s)
            self._clock.sleep(self._wipe_s)
            self._send_lease(0, 0)
            self._clock.sleep(self._park_s)
            self._renew_lease()
