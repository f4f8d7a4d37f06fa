"""Fault injection options of the simulated devices."""

import threading

from pydantic import Field, NonNegativeFloat

from rainrig_core.digests import hash_to_fraction
from rainrig_core.errors import DeviceError
from rainrig_core.interfaces.settings import Settings, UnitFraction


class DeviceFaults(Settings):
    error: UnitFraction = 0.0
    """The fraction of calls that raise `DeviceError`."""

    def inject_fault(self, seed: int, device: str, call_number: int) -> None:
        """Raise `DeviceError` for a seeded, pseudo-random subset of call numbers."""
        if hash_to_fraction(seed, device, "error", call_number) < self.error:
            raise DeviceError("a simulated error")


class ThreadedFaults(DeviceFaults):
    hang_at: int | None = Field(None, ge=1)
    """The number of the call that never returns."""

    def inject_fault(self, seed: int, device: str, call_number: int) -> None:
        if call_number == self.hang_at:
            threading.Event().wait()
        super().inject_fault(seed, device, call_number)


class SprayerFaults(ThreadedFaults):
    empty_after_s: NonNegativeFloat | None = None
    """Seconds of spraying after which the flow stops with no error. 0 simulates a failed pump."""


class CameraFaults(ThreadedFaults):
    stale: UnitFraction = 0.0
    ghost: UnitFraction = 0.0
    torn: UnitFraction = 0.0
    black: UnitFraction = 0.0
    shake: UnitFraction = 0.0
    drift_px: float = 0.0
    """The image drift per 1,000 shots, in sensor pixels."""
    bump_at: int | None = Field(None, ge=1)
    bump_px: float = 12.0
    room_light: NonNegativeFloat = 0.0
    """As a fraction of the screen's white."""
    flicker: UnitFraction = 0.0
    auto_exposure: bool = False

    def choose_defect(self, seed: int, shot: int) -> str | None:
        """Return the defect to inject into `shot`, or None."""
        random_value = hash_to_fraction(seed, "spoiled", shot)
        for name in ("stale", "ghost", "torn", "black", "shake"):
            random_value -= getattr(self, name)
            if random_value < 0:
                return name
        return None

    def get_displacement_px(self, shot: int) -> float:
        is_bumped = self.bump_at is not None and shot >= self.bump_at
        return self.drift_px * shot / 1000 + self.bump_px * is_bumped
