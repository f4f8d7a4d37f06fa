"""Resamples a rectangle of the screen from a photo."""

import math

import cv2
import numpy as np

from rainrig_core.media import Array, Size, get_size
from rainrig_core.rectification.chromatic_aberration import compute_channel_offsets
from rainrig_core.rectification.geometry import ScreenMap
from rainrig_core.rectification.pose import MODE_COUNT, compute_motion_modes
from rainrig_core.rectification.screen_layout import Rect

_NODE_SPACING_PX = 12  # screen pixels; linear interpolation between nodes errs by under 0.01 px


def scale_to_decoded_pixels(sensor_points: Array, shrink: int) -> Array:
    """Convert sensor coordinates to those of a photo that is downscaled by `shrink`."""
    return (sensor_points + 0.5) / shrink - 0.5


def remap_pixels(pixels: Array, positions: Array, interpolation: int = cv2.INTER_CUBIC) -> Array:
    unused = np.empty(0, np.float32)  # both coordinates are in the first map
    return cv2.remap(pixels, positions, unused, interpolation, borderMode=cv2.BORDER_REPLICATE)


class ScreenSampler:
    """Resamples photos onto a grid of `size` pixels that covers `rect` of the screen."""

    def __init__(
        self,
        screen_map: ScreenMap,
        shrink: int,
        rect: Rect,
        size: Size,
        *,
        homography_only: bool = False,
        smooth: bool = True,
        as_float: bool = False,
    ) -> None:
        """With `as_float`, the results are unrounded `float32` pixel values."""
        self._as_float = as_float
        scale = np.array(rect.size) / size
        self._size, self._step = size, max(1, int(_NODE_SPACING_PX / scale.max()))
        # One node lies outside each edge, so that upscaling the nodes never extrapolates.
        x, y = ((np.arange(-1, side // self._step + 2) + 0.5) * self._step for side in size)
        nodes = np.stack(np.meshgrid(x, y), -1) * scale + (rect.x - 0.5, rect.y - 0.5)
        channel_nodes = nodes[None]  # one grid for all channels, or one for each
        if screen_map.channel_offsets is not None and not homography_only:
            channel_nodes = nodes + compute_channel_offsets(
                screen_map.channel_offsets, nodes, screen_map.screen
            )
        self._nodes = scale_to_decoded_pixels(
            (screen_map.apply_homography if homography_only else screen_map)(channel_nodes), shrink
        )
        self._modes = (
            (compute_motion_modes(screen_map, nodes) / shrink)
            .astype(np.float32)
            .reshape(-1, MODE_COUNT)
        )
        density = screen_map.density / shrink * float(scale.min())
        # Without a low-pass filter, noise and the screen's pixel grid would alias.
        self.blur_px = 0.35 * math.sqrt(density**2 - 1) if smooth and density > 1.6 else 0.0
        self.density = density

    def __call__(self, pixels: Array, pose_coefficients: Array | None = None) -> Array:
        """`pose_coefficients` are those of the camera's `Pose`."""
        nodes = self._nodes
        if pose_coefficients is not None:
            offsets = np.einsum("nm,m->n", self._modes, pose_coefficients.astype(np.float32))
            nodes = nodes + offsets.reshape(nodes.shape[1:])
        if self.blur_px or self._as_float:
            radius = 4 * self.blur_px + 4
            corners = [nodes.min((0, 1, 2)) - radius, nodes.max((0, 1, 2)) + radius]
            (left, top), (right, bottom) = np.clip(corners, 0, get_size(pixels)).astype(int)
            pixels, nodes = pixels[top:bottom, left:right], nodes - (left, top)
        if len(nodes) == 1:
            return self._remap_to_nodes(pixels, nodes[0])
        return cv2.merge(list(map(self._remap_to_nodes, cv2.split(pixels), nodes, strict=True)))

    def _remap_to_nodes(self, pixels: Array, nodes: Array) -> Array:
        if self._as_float:
            pixels = pixels.astype(np.float32)
        if self.blur_px:
            pixels = cv2.GaussianBlur(pixels, (0, 0), self.blur_px)
        step, (width, height) = self._step, self._size
        positions = cv2.resize(nodes.astype(np.float32), None, fx=step, fy=step)
        return remap_pixels(pixels, positions[step : step + height, step : step + width])
