"""How each operating system's OpenCV back end selects a webcam's format and locks its controls."""

import math
import sys
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import cv2

from rainrig_core import DeviceFault

_MJPG = cv2.VideoWriter.fourcc(*"MJPG")


class Controls(NamedTuple):
    """The driver's options. None leaves a value as it is."""

    shutter: float
    gain: int | None
    focus: int | None
    white_balance_k: int | None


class Backend(ABC):
    api: int
    access_hint: str
    """What to check if the webcam does not open."""

    def set_format(self, capture: cv2.VideoCapture, width: int, height: int) -> None:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)

    @abstractmethod
    def lock_controls(self, capture: cv2.VideoCapture, controls: Controls) -> dict[str, Any]:
        """Turn off the automatic controls, apply `controls`, and return the values in effect."""


class _UvcBackend(Backend):
    """A back end that exposes the standard controls of a USB webcam."""

    range_hint: str
    autofocus_off: int
    """What the back end reports once autofocus is off."""

    def lock_controls(self, capture: cv2.VideoCapture, controls: Controls) -> dict[str, Any]:
        # Each automatic control goes off before its value is set, or the value is ignored.
        for name, control, off_value in (
            ("autofocus", cv2.CAP_PROP_AUTOFOCUS, self.autofocus_off),
            ("automatic white balance", cv2.CAP_PROP_AUTO_WB, 0),
        ):
            capture.set(control, 0)
            # A negative value means no such control, as with a fixed-focus lens.
            if (actual := capture.get(control)) >= 0 and actual != off_value:
                raise self.create_fault(f"{name} stays on")
        values: dict[str, Any] = {"shutter_s": self.set_exposure(capture, controls.shutter)}
        # Logitech webcams keep only exposures that are a factor of 2 apart, as DirectShow does.
        if not 0.5 < values["shutter_s"] / controls.shutter < 2:
            raise self.create_fault(
                f"shutter stays at {values['shutter_s']:g} s, not {controls.shutter:g} s"
            )
        # The gain is not read back, because a Logitech C930e reports another value than it uses.
        if controls.gain is not None and not capture.set(cv2.CAP_PROP_GAIN, controls.gain):
            raise self.create_fault(f"gain can't be set to {controls.gain}")
        for name, control, value in (
            ("focus", cv2.CAP_PROP_FOCUS, controls.focus),
            ("white_balance_k", cv2.CAP_PROP_WB_TEMPERATURE, controls.white_balance_k),
        ):
            if value is not None:
                capture.set(control, value)
                if not math.isclose(actual := capture.get(control), value, rel_tol=0.05):
                    raise self.create_fault(f"{name} stays at {actual:g}, not {value}")
            values[name] = capture.get(control)
        return values | {"gain": controls.gain}

    @abstractmethod
    def set_exposure(self, capture: cv2.VideoCapture, seconds: float) -> float:
        """Select manual exposure, and return the exposure time in effect, in seconds."""

    def create_fault(self, problem: str) -> DeviceFault:
        return DeviceFault(f"The webcam's {problem}. {self.range_hint}")


class _Video4Linux(_UvcBackend):
    api, autofocus_off = cv2.CAP_V4L2, 0
    access_hint = "check that you are in the group `video`"
    range_hint = "`v4l2-ctl --list-ctrls` shows what it allows."
    _MANUAL_EXPOSURE, _EXPOSURE_UNIT_S = 1, 1e-4

    def set_format(self, capture: cv2.VideoCapture, width: int, height: int) -> None:
        capture.set(cv2.CAP_PROP_FOURCC, _MJPG)
        super().set_format(capture, width, height)
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)

    def set_exposure(self, capture: cv2.VideoCapture, seconds: float) -> float:
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, self._MANUAL_EXPOSURE)
        if capture.get(cv2.CAP_PROP_AUTO_EXPOSURE) != self._MANUAL_EXPOSURE:
            raise self.create_fault("exposure stays automatic")
        capture.set(cv2.CAP_PROP_EXPOSURE, round(seconds / self._EXPOSURE_UNIT_S))
        return capture.get(cv2.CAP_PROP_EXPOSURE) * self._EXPOSURE_UNIT_S


class _DirectShow(_UvcBackend):
    api, autofocus_off = cv2.CAP_DSHOW, 2  # CameraControl_Flags_Manual
    access_hint = "allow desktop apps in Settings > Privacy & security > Camera"
    range_hint = "The manufacturer's camera utility shows what it allows."

    def set_format(self, capture: cv2.VideoCapture, width: int, height: int) -> None:
        super().set_format(capture, width, height)
        capture.set(cv2.CAP_PROP_FOURCC, _MJPG)  # a later change of size would discard it

    def set_exposure(self, capture: cv2.VideoCapture, seconds: float) -> float:
        # The mode can't be read back. The exposure is the base-2 logarithm of the seconds.
        if not capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, 0):
            raise self.create_fault("exposure stays automatic")
        capture.set(cv2.CAP_PROP_EXPOSURE, round(math.log2(seconds)))
        return float(2 ** capture.get(cv2.CAP_PROP_EXPOSURE))


class _AvFoundation(Backend):
    api = cv2.CAP_AVFOUNDATION
    access_hint = "allow your terminal in System Settings > Privacy & Security > Camera"

    def lock_controls(self, capture: cv2.VideoCapture, controls: Controls) -> dict[str, Any]:
        """OpenCV offers no controls here. Calibration refuses an exposure that is automatic."""
        for name in ("gain", "focus", "white_balance_k"):
            if getattr(controls, name) is not None:
                raise DeviceFault(
                    f"OpenCV can't set a webcam's {name} on macOS. Leave `{name}` out, and set it "
                    "in the manufacturer's camera utility."
                )
        return {"controls": "not set on macOS; lock them in the manufacturer's camera utility"}


def create_backend() -> Backend:
    backends: dict[str, type[Backend]] = {"win32": _DirectShow, "darwin": _AvFoundation}
    return backends.get(sys.platform, _Video4Linux)()
