"""One channel of a power supply. Every write is verified by reading it back."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyvisa

from rainrig_core import DeviceError, DeviceFault
from rainrig_drivers.scpi.profiles import SupplyProfile

_TIMEOUT_MS = 1000
_REPLY_GAP_MS = 50  # the silence that ends a reply with no terminator
_MAX_REPLY_LENGTH = 256


class PowerSupply:
    def __init__(self, resource: str, backend: str, profile: SupplyProfile, channel: int) -> None:
        self._resource, self._backend, self._profile = resource, backend, profile
        self._values: dict[str, float] = {"channel": channel}
        self._instrument: Any = None

    def read_identity(self) -> str:
        with self._use_connection():
            return self._identity

    def enable_output(self, volts: float, amps: float, seconds: float) -> None:
        profile = self._profile
        self._values |= {"volts": round(volts, 2), "amps": amps, "seconds": math.ceil(seconds)}
        with self._use_connection():
            self._send_commands(*profile.disarm_timer, profile.set_amps, profile.set_volts)
            # A supply may silently reject a value, and keep one that would damage the pump.
            for unit, query in (("volts", profile.ask_volts), ("amps", profile.ask_amps)):
                actual, expected = _parse_number(self._send_query(query)), self._values[unit]
                if not math.isclose(actual, expected, rel_tol=0.01, abs_tol=0.011):
                    raise DeviceFault(
                        f"The supply stays set to {actual:g} {unit}, not {expected:g}. "
                        f"Check that `max_{unit}` is within its range."
                    )
            self._send_commands(*profile.arm_timer)
            self._verify_timer()
            self._send_commands(profile.on)
            if not self._is_output_on():
                raise DeviceError("the supply's output stays off; has its protection tripped?")

    def disable_output(self) -> None:
        with self._use_connection():
            self._send_commands(self._profile.off, *self._profile.disarm_timer)
            # A write to a disconnected peer can appear to succeed.
            if self._is_output_on():
                raise DeviceError("the supply's output stays on")

    def close(self) -> None:
        instrument, self._instrument = self._instrument, None
        if instrument is not None:
            with suppress(Exception):
                instrument.close()

    @contextmanager
    def _use_connection(self) -> Iterator[None]:
        """Disconnect after any failure, so that a late reply can't be read as the next one."""
        try:
            if self._instrument is None:
                self._open_connection()
            yield
        except DeviceError, DeviceFault:
            self.close()
            raise
        except Exception as error:  # pyvisa-py raises plain `Exception` among others
            self.close()
            raise DeviceError(
                f"no answer from {self._resource}: {error}. Check its power, cable and address"
            ) from error

    def _open_connection(self) -> None:
        self._instrument = pyvisa.ResourceManager(self._backend).open_resource(
            self._resource,
            open_timeout=_TIMEOUT_MS,
            timeout=_TIMEOUT_MS,
            read_termination=self._profile.terminator,
            write_termination=self._profile.terminator,
        )
        # Opening succeeds even if nothing responds.
        self._identity = self._send_query("*IDN?").strip("\0")
        if self._profile.identity.lower() not in self._identity.lower():
            raise DeviceFault(
                f"The supply at {self._resource} identifies itself as '{self._identity}', but "
                f"`profile` expects '{self._profile.identity}'. Choose that supply's `profile`."
            )

    def _verify_timer(self) -> None:
        for query, pattern in self._profile.ask_timer.items():
            reply = self._send_query(query)
            if not re.fullmatch(pattern.format(**self._values), reply, re.IGNORECASE):
                raise DeviceFault(
                    f"The supply's timer is not armed for {self._values['seconds']} s: it answers "
                    f"'{reply}' to '{query}'. Check the supply's timer menu."
                )

    def _is_output_on(self) -> bool:
        profile = self._profile
        self._send_commands(profile.ask_state)
        state = self._read_reply()
        if profile.state_bit is None:
            return {b"ON": True, b"1": True, b"OFF": False, b"0": False}[state.strip().upper()]
        word = state[0] if profile.state_is_byte else int(state, 16)
        return bool(word >> (profile.state_bit + int(self._values["channel"]) - 1) & 1)

    def _send_commands(self, *commands: str) -> None:
        for command in commands:
            self._instrument.write(command.format(**self._values))
            time.sleep(self._profile.pause_s)

    def _send_query(self, query: str) -> str:
        self._send_commands(query)
        return self._read_reply().decode("latin-1").strip()

    def _read_reply(self) -> bytes:
        instrument = self._instrument
        if self._profile.terminator:
            return bytes(instrument.read_raw())
        reply = bytes(instrument.read_bytes(1))
        instrument.timeout = _REPLY_GAP_MS
        with suppress(pyvisa.VisaIOError):
            while len(reply) < _MAX_REPLY_LENGTH:
                reply += instrument.read_bytes(1)
        instrument.timeout = _TIMEOUT_MS
        return reply


def _parse_number(reply: str) -> float:
    """Ignore what follows the number: some Korad firmware appends a stray byte."""
    match = re.match(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", reply, re.IGNORECASE)
    return float(match[0] if match else reply)
