"""A USB webcam, through OpenCV."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import cv2
from pydantic import Field

from rainrig_core import Camera, DeviceError, DeviceFault, Photo, ShutterSpeed
from rainrig_drivers.webcam_backends import Controls, create_backend

# V4L2 may buffer four frames despite the buffer size, one more is stale, and one is exposing.
_STALE_FRAME_COUNT = 6
_DEVICE_DIRECTORY = Path("/dev/v4l/by-id")


class Webcam(Camera):
    """A USB webcam, with exposure, focus and white balance locked."""

    incidental = ("device",)

    def __init__(
        self,
        *,
        device: int | str = 0,
        width: Annotated[int, Field(gt=0)] = 1920,
        height: Annotated[int, Field(gt=0)] = 1080,
        shutter: ShutterSpeed = 1 / 30,
        gain: int | None = None,
        focus: int | None = None,
        white_balance_k: int | None = None,
    ) -> None:
        self._device, self._size = device, (width, height)
        self._capture: cv2.VideoCapture | None = None
        self._backend = create_backend()
        self._controls = Controls(shutter, gain, focus, white_balance_k)

    @classmethod
    def discover(cls) -> dict[str, dict[str, Any]]:
        return {
            path.name: {"device": str(path)} for path in sorted(_DEVICE_DIRECTORY.glob("*-index0"))
        }

    def open(self) -> None:
        capture = self._capture = cv2.VideoCapture(self._device, self._backend.api)
        if not capture.isOpened():
            raise DeviceError(
                f"there is no free webcam at {self._device}. Close other programs that use it, "
                f"and {self._backend.access_hint}"
            )
        self._backend.set_format(capture, *self._size)
        # Some webcams reset their controls when streaming starts, so start it first.
        height, width = self.shoot().decode_pixels().shape[:2]
        if (width, height) != self._size:
            raise DeviceFault(
                f"The webcam offers {width}x{height}. Set `width` and `height` to that."
            )
        self._details = self._backend.lock_controls(capture, self._controls)

    def shoot(self) -> Photo:
        capture = self._capture
        if capture is None or not all(capture.grab() for _ in range(_STALE_FRAME_COUNT)):
            raise DeviceError("the webcam sends no frames; is it unplugged?")
        success, pixels = capture.read()
        if not success:
            raise DeviceError("the webcam sent a broken frame")
        return Photo.from_pixels(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))

    def details(self) -> Mapping[str, Any]:
        return self._details

    def close(self) -> None:
        capture, self._capture = self._capture, None
        if capture is not None:
            capture.release()
