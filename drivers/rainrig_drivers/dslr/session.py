"""All calls to libgphoto2. They run in a child process, as the library can crash or hang."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any

import gphoto2 as gp

from rainrig_core import DeviceError, serve_requests

_DRAIN_TIMEOUT_S = 2.0
_USB_CLAIM_HINTS = {
    "linux": "The desktop holds the camera; free it with `gio mount -s gphoto2`",
    "darwin": "macOS holds the camera; quit Photos and Image Capture, and run `killall ptpcamerad`",
}
_ERROR_HINTS = {
    gp.GP_ERROR_CAMERA_BUSY: "Check that focus is manual: autofocus fails on a uniform image",
    gp.GP_ERROR_MODEL_NOT_FOUND: "Check its cable and battery, and that its USB mode is PTP",
}


class GphotoSession:
    def __init__(self) -> None:
        self._camera: Any = None
        self._new_paths: list[Any] = []
        """The files of the last exposure that are announced, but not downloaded."""
        self._context, self._error_messages = gp.Context(), list[str]()
        self._callback = self._context.set_error_func(
            lambda _context, text, _data: self._error_messages.append(text), None
        )

    def list_cameras(self) -> list[tuple[str, str]]:
        """Return the model and port of each connected camera."""
        with self._translate_errors():
            cameras = gp.Camera.autodetect(self._context)
            return [
                (cameras.get_name(index), cameras.get_value(index))
                for index in range(cameras.count())
            ]

    def connect_camera(self, port: str) -> None:
        self.disconnect_camera()
        with self._translate_errors():
            ports, camera = gp.PortInfoList(), gp.Camera()
            ports.load()
            camera.set_port_info(ports[ports.lookup_path(port)])
            camera.init(self._context)
            self._camera = camera

    def disconnect_camera(self) -> None:
        # Using a camera after its `exit` crashes the interpreter, so the reference is cleared
        # first.
        camera, self._camera = self._camera, None
        if camera is not None:
            with suppress(gp.GPhoto2Error):
                camera.exit(self._context)

    def get_choices(self, name: str) -> list[str] | tuple[float, ...] | None:
        """Return a menu's choices, a range's limits, [] for text, or None for no such setting."""
        try:
            widget = self._get_widget(name)
        except gp.GPhoto2Error:
            return None
        if widget.get_type() == gp.GP_WIDGET_RANGE:
            return tuple(widget.get_range())
        is_menu = widget.get_type() in (gp.GP_WIDGET_RADIO, gp.GP_WIDGET_MENU)
        return (
            [widget.get_choice(index) for index in range(widget.count_choices())] if is_menu else []
        )

    def read_setting(self, name: str) -> Any:
        """Read one setting. Reading a value that is not among its choices can crash the library."""
        with self._translate_errors():
            return self._get_widget(name).get_value()

    def write_setting(self, name: str, value: Any) -> None:
        """Write a setting, ignoring errors: the caller reads every value back."""
        with suppress(gp.GPhoto2Error):
            widget = self._get_widget(name)
            value_types = {gp.GP_WIDGET_RANGE: float, gp.GP_WIDGET_TOGGLE: int}
            widget.set_value(value_types.get(widget.get_type(), str)(value))
            self._camera.set_single_config(name, widget, self._context)
            self._drain_events()  # Canon and Sony report the new value by an event

    def expose_photo(self, timeout_s: float) -> None:
        """Trigger one exposure, and return once its first file shows that it has ended."""
        with self._translate_errors():
            self._drain_events()
            self._camera.trigger_capture(self._context)
            self._new_paths = []
            self._wait_for_files(1, timeout_s)
            if not self._new_paths:
                raise DeviceError(f"no file came in {timeout_s:g} s. Check the memory card")

    def download_files(self, count: int, timeout_s: float) -> list[tuple[str, bytes]]:
        """Return the suffix and data of the exposure's files: `count`, or fewer after a timeout."""
        with self._translate_errors():
            self._wait_for_files(count, timeout_s)
            return [
                (PurePosixPath(path.name).suffix.lower(), self._download_file(path))
                for path in self._new_paths
            ]

    def _wait_for_files(self, count: int, timeout_s: float) -> None:
        # Some cameras send no completion event, so count the files instead.
        deadline = time.monotonic() + timeout_s
        while len(self._new_paths) < count and time.monotonic() < deadline:
            event, path = self._camera.wait_for_event(50, self._context)
            if event == gp.GP_EVENT_FILE_ADDED:
                self._new_paths.append(path)

    def _drain_events(self) -> None:
        """Discard queued events, so that a shot never returns the previous shot's file."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT_S
        while time.monotonic() < deadline:
            event, path = self._camera.wait_for_event(1, self._context)
            if event == gp.GP_EVENT_TIMEOUT:
                return
            if event == gp.GP_EVENT_FILE_ADDED:
                self._download_file(path)

    def _download_file(self, path: Any) -> bytes:
        file = self._camera.file_get(
            path.folder, path.name, gp.GP_FILE_TYPE_NORMAL, None, self._context
        )
        with suppress(gp.GPhoto2Error):  # a file in the camera's RAM may be gone already
            self._camera.file_delete(path.folder, path.name, self._context)
        return bytes(file.get_data_and_size())

    def _get_widget(self, name: str) -> Any:
        return self._camera.get_single_config(name, self._context)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        self._error_messages.clear()
        try:
            yield
        except gp.GPhoto2Error as error:
            hints = _ERROR_HINTS | {
                gp.GP_ERROR_IO_USB_CLAIM: _USB_CLAIM_HINTS.get(sys.platform, "")
            }
            parts = [error.string, *self._error_messages[:1], hints.get(error.code, "")]
            raise DeviceError(". ".join(part.strip(". \n") for part in parts if part)) from error


if __name__ == "__main__":
    session = GphotoSession()
    serve_requests(session)
    session.disconnect_camera()
