"""Maps option names to each manufacturer's settings, and verifies each written value."""

import math
import re
import time
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from rainrig_core import DeviceFault
from rainrig_drivers.dslr import formats

# The libgphoto2 names of each option, in order of preference.
NAMES = {
    "mode": ("expprogram", "autoexposuremode", "expmode"),
    "focus": ("focusmode", "focusmode2", "afmode"),
    "drive": ("drivemode", "capturemode"),
    "iso": ("iso",),
    "aperture": ("f-number", "aperture"),
    "shutter": ("shutterspeed2", "shutterspeed"),
    "white_balance": ("whitebalance",),
    "format": ("imageformat", "imagequality"),
}
# Nikon's `isoauto` is not among these: it concerns the scene modes, and stays on in M.
_DISABLED_SETTINGS = ("autofocus", "autoiso", "bracketing", "aeb")
_MODE_HINT, _FOCUS_HINT = "Turn the mode dial to M.", "Switch the lens and the body to MF."
_MENU_HINT = "Set it in the camera's menu."
_TOLERANCE = 0.07  # under a quarter of a stop
_APPLY_TIMEOUT_S = 3.0  # Sony cameras step through the intermediate values


class CameraSettings:
    """`call_session(method, *arguments)` calls the camera's `GphotoSession`."""

    def __init__(self, call_session: Callable[..., Any]) -> None:
        self._call_session = call_session
        self.values: dict[str, Any] = {}
        """The values that were read back from the camera."""
        self.is_fully_verified = True
        """False if only a shot can show the exposure mode, the drive mode or the format."""

    def disable_automatic_modes(self) -> None:
        """Disable the automatic controls, which would vary between photos."""
        match self._find_setting("mode")[0]:
            case "autoexposuremode":
                # After a write, libgphoto2 answers for a Canon from its cache, whatever the dial
                # and the lens's switch say. So these are only read.
                self._require_value("dial", "autoexposuremodedial", "Manual|Custom.*", _MODE_HINT)
                self._require_value("mode", "autoexposuremode", "Manual", _MODE_HINT)
                self._require_value("focus", "focusmode", "Manual", _FOCUS_HINT)
            case "expmode":
                # Panasonic's values may have no label, and writing its mode changes that of video.
                self._require_value("mode", "expmode", "M|Unknown.*", _MODE_HINT)
                self._require_value("focus", "afmode", "MF|Unknown.*", _FOCUS_HINT)
                self.is_fully_verified = False
            case name:
                self._select_choice("mode", _create_matcher("M|Manual"), _MODE_HINT)
                self._select_choice("focus", _create_matcher(r"Manual|MF.*"), _FOCUS_HINT)
                self.is_fully_verified &= name is not None
        for name in _DISABLED_SETTINGS:
            self._set_if_offered(name, "Off")

    def set_single_shot(self) -> None:
        name, choices = self._find_setting("drive")
        # Fujifilm bodies offer no such choice: libgphoto2 labels their normal mode "Self-timer".
        if name and (choice := _create_matcher("Single.*")(choices)):
            hint = "Set the drive mode to single shot, on its dial or in the menu."
            self._write_and_verify("drive", name, choice, hint)
        else:
            self.is_fully_verified = False

    def set_capture_target(self) -> None:
        """libgphoto2 persists this setting across programs, so it is always set."""
        # libgphoto2 drops the event by which a Panasonic announces a file in its RAM.
        is_panasonic = self._find_setting("mode")[0] == "expmode"
        self._set_if_offered(
            "capturetarget", "Memory card" if is_panasonic else "Internal RAM|sdram"
        )

    def set_numeric_setting(self, option: str, target: float) -> None:
        name, choices = self._find_setting(option)
        if name is None:
            raise DeviceFault(
                f"This camera's {option} can't be set by cable. Leave `{option}` out."
            )
        choice: str | float | None = target
        if isinstance(choices, list) and choices:
            choice = min(choices, key=lambda candidate: _compute_log_distance(candidate, target))
            if _compute_log_distance(choice, target) > _TOLERANCE:
                raise DeviceFault(
                    f"The camera has no {option} of {target:g}. It has: {', '.join(choices)}."
                )
        self._write_and_verify(
            option, name, choice, "Is the mode dial at M, and can the lens do that?"
        )

    def require_fixed_iso(self) -> None:
        name, _ = self._find_setting("iso")
        # Fujifilm's automatic values are negative, and the PTP standard's is 65535.
        if name and re.search(
            r"(?i)auto|^-|^65535$", str(self._call_session("read_setting", name))
        ):
            raise DeviceFault("The camera's ISO is automatic. Give the option `iso`, such as 100.")

    def set_white_balance(self, white_balance: str) -> None:
        self._select_choice(
            "white_balance",
            _create_matcher(re.escape(white_balance)),
            "Set `white_balance` to one.",
        )

    def set_format(self, file_format: str) -> None:
        name, choices = self._find_setting("format")
        labels = formats.correct_labels(choices or [])
        matches = [
            choice for choice, label in labels.items() if formats.parse_format(label) == file_format
        ]
        if name and matches:
            choice = max(matches, key=lambda match: formats.rank_quality(labels[match]))
            hint = f"Set the image quality to {labels[choice]} in the camera's menu."
            self._write_and_verify("format", name, choice, hint)
            self.values["format"] = labels[choice]
        elif not labels or any(map(formats.is_unknown_label, labels.values())):
            self.is_fully_verified = False
        else:
            raise DeviceFault(
                f"The camera's format can be: {', '.join(labels.values())}. None of them is "
                f"'{file_format}'. Change `format`, or the image quality in the camera's menu."
            )

    def set_raw_setting(self, name: str, value: str) -> None:
        if self._call_session("get_choices", name) is None:
            raise DeviceFault(
                f"The camera has no setting '{name}'. `gphoto2 --list-config` lists them."
            )
        self._write_and_verify(
            name, name, value, f"`gphoto2 --get-config {name}` shows what it takes."
        )

    def _find_setting(self, option: str) -> tuple[str | None, Any]:
        for name in NAMES[option]:
            if (choices := self._call_session("get_choices", name)) is not None:
                return name, choices
        return None, None

    def _require_value(self, option: str, name: str, pattern: str, hint: str) -> None:
        if self._get_menu_choices(name):
            self.values[option] = value = self._call_session("read_setting", name)
            if not re.fullmatch(pattern, value):
                raise DeviceFault(f"The camera's {option} is {value}. {hint}")

    def _set_if_offered(self, name: str, pattern: str) -> None:
        if choice := _create_matcher(pattern)(self._get_menu_choices(name)):
            self._write_and_verify(name, name, choice, _MENU_HINT)

    def _get_menu_choices(self, name: str) -> list[str]:
        choices = self._call_session("get_choices", name)
        return choices if isinstance(choices, list) else []

    def _select_choice(
        self, option: str, select: Callable[[Sequence[str]], str | None], hint: str
    ) -> None:
        """Select a menu choice. Skip a missing setting: calibration's checks detect its effects."""
        name, choices = self._find_setting(option)
        if name and choices:
            choice = select(choices)
            if choice is None:
                raise DeviceFault(f"The camera's {option} can be: {', '.join(choices)}. {hint}")
            self._write_and_verify(option, name, choice, hint)

    def _write_and_verify(self, option: str, name: str, value: Any, hint: str) -> None:
        self._call_session("write_setting", name, value)
        deadline = time.monotonic() + _APPLY_TIMEOUT_S
        while (
            actual := self._call_session("read_setting", name)
        ) != value and _compute_log_distance(actual, value) > 0.01:
            if time.monotonic() > deadline:
                raise DeviceFault(f"The camera's {option} stays at {actual}, not {value}. {hint}")
            time.sleep(0.1)
        self.values[option] = actual


def _create_matcher(pattern: str) -> Callable[[Sequence[str]], str | None]:
    return lambda choices: next(
        (choice for choice in choices if re.fullmatch(pattern, choice, re.IGNORECASE)), None
    )


def _compute_log_distance(first: object, second: object) -> float:
    """Return the absolute log ratio of values such as "f/5.6" or "0,5s"; infinite for text."""
    try:
        a, b = (
            Fraction(re.sub(r"^f/|s$", "", str(candidate).replace(",", ".")))
            for candidate in (first, second)
        )
        return 0 if a == b else abs(math.log(a / b))
    except ValueError, ZeroDivisionError:
        return math.inf
