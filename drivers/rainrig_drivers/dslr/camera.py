"""The `gphoto2` camera."""

import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import PositiveFloat

from rainrig_core import (
    Camera,
    ChildProcess,
    ChildProcessLostError,
    DeviceError,
    DeviceFault,
    Photo,
    ShutterSpeed,
    describe_missing_package,
)
from rainrig_drivers.dslr.exif import ExposureVerifier
from rainrig_drivers.dslr.settings import CameraSettings

_JPEG_SUFFIXES = (".jpg", ".jpeg")
_TEST_SHOT_WAIT_S = 2.0  # for further files, which show a burst or another format


class Dslr(Camera):
    """A DSLR or mirrorless camera on USB, in manual mode."""

    incidental = ("timeout_s",)
    # The camera does one thing at a time, so `shoot` first completes the previous download. That
    # overlaps the display's settling, and decoding a RAW file overlaps the next exposure too.
    max_pending = 1

    def __init__(
        self,
        *,
        model: str | None = None,
        serial: str | None = None,
        iso: PositiveFloat | None = None,
        aperture: PositiveFloat | None = None,
        shutter: ShutterSpeed | None = None,
        white_balance: str = "Daylight",
        format: Literal["jpeg", "raw", "both"] = "jpeg",
        settings: dict[str, str] | None = None,
        timeout_s: PositiveFloat = 12,
    ) -> None:
        self._model, self._serial, self._format, self._timeout_s = model, serial, format, timeout_s
        self._numeric_settings = {"iso": iso, "aperture": aperture, "shutter": shutter}
        self._white_balance, self._raw_settings = white_balance, settings or {}
        self._file_count = 1 + (format == "both")
        self._exposure_verifier = ExposureVerifier(self._numeric_settings)
        self._child: ChildProcess | None = None
        self._lock = threading.RLock()  # a download runs on another thread
        self._fetch_last_files: Callable[[], object] = lambda: None
        self._has_passed_test_shot = False

    @classmethod
    def discover(cls) -> dict[str, dict[str, Any]]:
        child = _start_session_process(10)
        try:
            return {
                f"{model} at {port}": {"model": model}
                for model, port in child.call_method("list_cameras")
            }
        finally:
            child.close()

    def open(self) -> None:
        if self._format == "raw" and not find_spec("rawpy"):
            raise DeviceFault(describe_missing_package("rawpy", "raw"))
        self.close()
        try:
            self._connect_camera()
            self._apply_settings()
        except BaseException:
            self.close()
            raise

    def shoot(self) -> Photo:
        with self._lock:
            with suppress(DeviceError):  # that photo's own fetch reports the failure
                self._fetch_last_files()
            if self._child is None:
                self.open()
            child = self._child
            assert child is not None
            try:
                child.call_method("expose_photo", self._timeout_s)
            except DeviceError:
                self.close()  # a new session clears most camera errors
                raise
            self._fetch_last_files = fetch_files = cache(lambda: self._download_files(child))

        def fetch_photo() -> Photo:
            with self._lock:
                files = fetch_files()
            return self._create_photo(files)

        return Photo.pending(fetch_photo)

    def details(self) -> Mapping[str, Any]:
        return self._details

    def close(self) -> None:
        with self._lock:
            child, self._child = self._child, None
            if child:
                child.close()

    def _connect_camera(self) -> None:
        self._child = child = _start_session_process(self._timeout_s + 3)
        cameras = child.call_method("list_cameras")
        if not cameras:
            raise DeviceError("no camera is on USB. Check its cable and battery, and wake it")
        matches = [camera for camera in cameras if (self._model or "").lower() in camera[0].lower()]
        if self._serial is not None:
            matches = [
                camera
                for camera in matches
                if self._read_serial_number(camera[1]).lstrip("0") == self._serial.lstrip("0")
            ]
        if len(matches) != 1:
            camera_list = "; ".join(
                f"{model}, serial {self._read_serial_number(port)}" for model, port in cameras
            )
            raise DeviceFault(
                f"Set `model` or `serial` to choose one of these cameras: {camera_list}."
            )
        ((model, self._port),) = matches
        self._details = {"model": model, "serial": self._read_serial_number(self._port)}

    def _read_serial_number(self, port: str) -> str:
        assert self._child is not None
        self._child.call_method("connect_camera", port)
        is_supported = self._child.call_method("get_choices", "serialnumber") is not None
        return (
            str(self._child.call_method("read_setting", "serialnumber")).strip()
            if is_supported
            else ""
        )

    def _apply_settings(self) -> None:
        settings = CameraSettings(self._call_session)
        settings.disable_automatic_modes()
        settings.set_single_shot()
        settings.set_capture_target()
        for option, value in self._numeric_settings.items():
            if value is not None:
                settings.set_numeric_setting(option, value)
        if self._numeric_settings["iso"] is None:
            settings.require_fixed_iso()
        settings.set_white_balance(self._white_balance)
        settings.set_format(self._format)
        for name, setting in self._raw_settings.items():
            settings.set_raw_setting(name, setting)
        self._details |= settings.values
        if not (settings.is_fully_verified or self._has_passed_test_shot):
            self._take_test_shot()

    def _take_test_shot(self) -> None:
        self._call_session("expose_photo", self._timeout_s)
        files = self._call_session("download_files", self._file_count + 1, _TEST_SHOT_WAIT_S)
        if len(dict(files)) < len(files):
            raise DeviceFault("The camera shoots bursts. Set its drive mode to single shot.")
        if len(files) < self._file_count:
            raise self._create_format_fault(dict(files))
        self._select_main_file(dict(files))
        self._has_passed_test_shot = True

    def _download_files(self, child: ChildProcess) -> dict[str, bytes]:
        try:
            files = dict(child.call_method("download_files", self._file_count, self._timeout_s))
            if len(files) < self._file_count:
                raise DeviceError(
                    f"only one of the RAW and JPEG files came in {self._timeout_s:g} s"
                )
        except DeviceError:
            if child is self._child:
                self.close()
            raise
        return files

    def _call_session(self, method: str, *arguments: object) -> Any:
        assert self._child is not None
        try:
            return self._child.call_method(method, *arguments)
        except ChildProcessLostError as error:
            if method != "read_setting":
                raise
            raise DeviceError(
                f"{error} on reading {arguments[0]}. With a manual lens, leave `aperture` out"
            ) from error

    def _select_main_file(self, files: dict[str, bytes]) -> str:
        """Return the suffix of the file to rectify, after verifying its EXIF."""
        # RAW and JPEG arrive in either order.
        for suffix in files:
            if (suffix in _JPEG_SUFFIXES) != (self._format == "raw"):
                self._exposure_verifier.verify_file(files[suffix])
                return suffix
        raise self._create_format_fault(files)

    def _create_format_fault(self, files: dict[str, bytes]) -> DeviceFault:
        return DeviceFault(
            f"The camera sends {', '.join(files)}. "
            f"Set the image quality in its menu to match `format: {self._format}`."
        )

    def _create_photo(self, files: dict[str, bytes]) -> Photo:
        suffix = self._select_main_file(files)
        if self._format != "raw":
            companions = {other: data for other, data in files.items() if other != suffix}
            return Photo.from_bytes(files[suffix], suffix).with_files(companions)
        from rainrig_drivers.dslr.raw import decode_raw

        return decode_raw(files[suffix]).with_files(files)


def _start_session_process(timeout_s: float) -> ChildProcess:
    if sys.platform == "win32":
        raise DeviceFault("The package gphoto2 has no Windows version. Use the `webcam` driver.")
    if not find_spec("gphoto2"):
        raise DeviceFault(describe_missing_package("gphoto2"))
    # Choices are translated, with decimal commas, in any other locale.
    return ChildProcess(f"{__package__}.session", "libgphoto2", timeout_s, LC_ALL="C", LANGUAGE="C")
