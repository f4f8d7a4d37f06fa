"""Drivers for a 12-bit sensor, as a third party would write them from the docs."""

from rainrig_core import Camera, Photo, hookimpl


def read_sensor(is_colour):
    """The vendor's library, which tests replace."""
    raise NotImplementedError


class MonoCamera(Camera):
    """A mono sensor."""

    def __init__(self, *, is_emulated: bool = True) -> None:
        self.simulated = is_emulated

    def shoot(self):
        return Photo.from_pixels(read_sensor(is_colour=False), bit_depth=12)


class BayerCamera(MonoCamera):
    """A colour sensor."""

    def shoot(self):
        return Photo.from_bayer(read_sensor(is_colour=True), "GRBG", bit_depth=12)


class UndemosaicedCamera(MonoCamera):
    """A faulty driver, which returns the colour sensor's raw frame."""

    def shoot(self):
        return Photo.from_pixels(read_sensor(is_colour=True))


@hookimpl
def rainrig_cameras():
    return {"mono": MonoCamera, "bayer": BayerCamera, "undemosaiced": UndemosaicedCamera}
