"""The conformance suite for cameras."""

from typing import Any

import numpy as np

from rainrig_core.calibration import sensor_checks
from rainrig_core.interfaces.devices import Camera
from rainrig_core.interfaces.events import Shown
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import Image
from rainrig_core.testing.base import skip_missing_probe
from rainrig_core.testing.devices import DeviceConformance

_RED, _BLUE, _WHITE, _BLACK = (220, 20, 20), (20, 20, 220), (220, 220, 220), (0, 0, 0)


class CameraConformance(DeviceConformance):
    """Checks a `Camera`: pixel format, stale frames and exposure timing. Implement `make`."""

    def present(self, image: Image) -> None:
        """Probe: display `image` to the camera, and return once it is visible."""
        if not self.device.simulated:
            skip_missing_probe("present")
        for listener in self._listeners:
            listener(Shown(self.bench.clock.now(), image))
        self.bench.clock.sleep(1)

    def exercise_device(self, device: Camera) -> None:
        if device.simulated:
            self.present(_make_solid_image(_WHITE))
        photo = device.shoot()
        assert isinstance(photo, Photo), "shoot() returns a Photo"
        assert photo.decode_pixels().size, "the photo is empty"

    def test_colours_are_in_rgb_order(self, open_device: Camera) -> None:
        red, blue, black = (
            self._compute_mean_colour(self._capture_colour(open_device, colour))
            for colour in (_RED, _BLUE, _BLACK)
        )
        if red[0] == red[1] == red[2]:  # a mono camera has no channel order
            return
        assert (red - black).argmax() != 1, "red appears as green: check the Bayer pattern"
        assert red[0] > red[2], "red and blue are swapped: check for BGR, or the Bayer pattern"
        assert blue[2] > blue[0], "red and blue are swapped"

    def test_bayer_frames_are_demosaiced(self, open_device: Camera) -> None:
        pixels = self._capture_colour(open_device, _RED).decode_pixels()
        problem = sensor_checks.find_mosaic_problem(pixels)
        assert problem is None, problem

    def test_values_fill_the_range_of_their_dtype(self, open_device: Camera) -> None:
        pixels = self._capture_colour(open_device, (255, 255, 255)).decode_pixels()
        problem = sensor_checks.find_bit_depth_problem(pixels)
        assert problem is None, problem

    def test_no_frame_is_stale(self, open_device: Camera) -> None:
        colours = [_BLACK, _WHITE, _BLACK, _BLACK, _WHITE, _WHITE, _WHITE, _BLACK, _WHITE]
        levels = np.array(
            [
                self._compute_mean_colour(self._capture_colour(open_device, colour)).mean()
                for colour in colours
            ]
        )
        is_bright = (levels > (levels.min() + levels.max()) / 2).tolist()
        assert is_bright == [colour == _WHITE for colour in colours], (
            "shoot() returned a stale frame"
        )

    def test_exposure_ends_before_shoot_returns(self, open_device: Camera) -> None:
        black_level = self._compute_mean_colour(self._capture_colour(open_device, _BLACK)).mean()
        photo = self._capture_colour(open_device, _WHITE)
        self.present(_make_solid_image(_BLACK))
        assert self._compute_mean_colour(photo).mean() > 1.5 * black_level + 10, (
            "the exposure ended after shoot() returned"
        )

    def _capture_colour(self, camera: Camera, colour: tuple[int, int, int]) -> Photo:
        self.present(_make_solid_image(colour))
        return camera.shoot()

    def _compute_mean_colour(self, photo: Photo) -> Any:
        return photo.decode_pixels().mean((0, 1))


def _make_solid_image(colour: tuple[int, int, int]) -> Image:
    return np.full((270, 480, 3), colour, np.uint8)
