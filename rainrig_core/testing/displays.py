"""The conformance suite for displays."""

import numpy as np

from rainrig_core.interfaces.devices import Display
from rainrig_core.media import Image
from rainrig_core.testing.base import skip_missing_probe
from rainrig_core.testing.devices import DeviceConformance


class DisplayConformance(DeviceConformance):
    """Checks that a `Display` shows each image unaltered. Implement `make` and `screenshot`."""

    def screenshot(self) -> Image:
        """Probe: return the current screen content as RGB."""
        skip_missing_probe("screenshot")

    def exercise_device(self, device: Display) -> None:
        width, height = device.size
        device.show(np.zeros((height, width, 3), np.uint8))
        device.poll()

    def test_displayed_pixels_equal_input(self, open_device: Display) -> None:
        width, height = open_device.size
        for seed in range(3):
            image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
            open_device.show(image.copy())
            open_device.poll()
            screenshot = self.screenshot()
            assert not np.array_equal(screenshot, image[..., ::-1]), "red and blue are swapped"
            assert not np.array_equal(screenshot, image[::-1]), "the image is flipped vertically"
            assert np.array_equal(screenshot, image), "the image is stale, scaled or altered"
