"""The light that fog and raindrops scatter towards the camera, estimated from the image."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rainrig_core import Image
from rainrig_plugins.effects.radiance import RADIANCE_BY_LEVEL

type Radiance = NDArray[Any]  # float32, which OpenCV's annotations lose

_THUMBNAIL_WIDTH = 160
_DUSK_RADIANCES = (0.08, 0.3)  # of blue, at the 85th percentile of the top part
_MIN_SKY_DEPTH_M = 500
_SKY_FRACTIONS = (0.005, 0.03)  # of the image, between which the sky replaces the highlights
_HIGHLIGHT_GAIN, _MAX_AMBIENT_RADIANCE, _MAX_TINT = 0.7, 0.6, 0.05
_SURFACE_GLOW = 0.5  # the part of the night's airlight that follows the nearby surfaces
_CLIPPING_START = 0.6
_LAMP_GAIN = 6.0  # by how much a clipped lamp exceeds white
_GLOW_WEIGHTS_BY_SIGMA = {1.5: 0.25, 5.0: 0.3, 16.0: 0.45}


class Illumination(NamedTuple):
    ambient: Radiance
    """The RGB radiance of opaque fog, far from any lamp."""
    glow: Radiance
    """A thumbnail of the RGB radiance that lamps add to it. It is zero by day."""


def estimate_illumination(image: Image, depth_m: NDArray[np.float32]) -> Illumination:
    height, width = depth_m.shape
    size = (_THUMBNAIL_WIDTH, min(max(2, round(_THUMBNAIL_WIDTH * height / width)), 640))
    # Four samples for each thumbnail pixel keep small lamps from flickering in a video.
    samples = cv2.LUT(cv2.resize(image, (2 * size[0], 2 * size[1])), RADIANCE_BY_LEVEL)
    scene = cv2.resize(samples, size, interpolation=cv2.INTER_AREA)
    top_blue = np.sort(scene[: 1 + size[1] * 2 // 5, :, 2], axis=None)
    daylight = np.interp(top_blue[len(top_blue) * 17 // 20], _DUSK_RADIANCES, (0, 1))
    pixels = scene.reshape(-1, 3)[::7]
    pixels = pixels[np.argsort(pixels.sum(axis=1), kind="stable")]
    is_sky = cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT) > _MIN_SKY_DEPTH_M
    day_ambient = _estimate_overcast_sky(scene, is_sky, pixels[len(pixels) * 9 // 10 :])
    night_ambient = (1 - _SURFACE_GLOW) * pixels[: len(pixels) * 19 // 20].mean(axis=0)
    ambient = daylight * day_ambient + (1 - daylight) * night_ambient
    glow = np.zeros_like(scene) if daylight == 1 else (1 - daylight) * _compute_glow(samples, size)
    return Illumination(ambient.astype(np.float32), glow.astype(np.float32))


def _estimate_overcast_sky(
    scene: Radiance, is_sky: NDArray[np.bool], brightest: Radiance
) -> Radiance:
    """Return a nearly grey version of the sky, or of the `brightest` pixels if there is no sky.

    A sky that is already fog is returned as it is, so that consecutive effects agree.
    """
    sky_weight = np.interp(is_sky.mean(), _SKY_FRACTIONS, (0, 1))
    sky = np.array(cv2.mean(scene, is_sky.view(np.uint8))[:3])
    colour = sky_weight * sky + (1 - sky_weight) * _HIGHLIGHT_GAIN * brightest.mean(axis=0)
    grey = colour.mean() + 1e-9
    tint = colour / grey - 1
    tint *= _MAX_TINT / max(abs(tint).max(), _MAX_TINT)
    return np.asarray(min(grey, _MAX_AMBIENT_RADIANCE) * (1 + tint), np.float32)


def _compute_glow(samples: Radiance, size: tuple[int, int]) -> Radiance:
    """Blur the lamps with a sum of Gaussians, which has the long tail of forward scattering."""
    red, green, blue = cv2.split(samples)
    clipping = np.maximum(cv2.max(cv2.max(red, green), blue) - _CLIPPING_START, 0)
    gain = _SURFACE_GLOW + clipping * (_LAMP_GAIN / (1 - _CLIPPING_START))
    lamps = cv2.resize(samples * cv2.merge([gain] * 3), size, interpolation=cv2.INTER_AREA)
    glow = np.zeros_like(lamps)
    for sigma, weight in _GLOW_WEIGHTS_BY_SIGMA.items():
        glow += weight * cv2.GaussianBlur(lamps, (0, 0), sigma)
    return np.asarray(glow)
