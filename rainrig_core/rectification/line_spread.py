"""The line spread function of the lens and the resampling, and its deconvolution filter."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rainrig_core.media import Array, Image, Size, resize_image

_KERNEL_RADIUS = 7
_TAP_COUNT = 9
_MAX_LENS_TAP = 0.25
_SAMPLE_COUNT = 20_000
_TYPICAL_STEP = 5.0  # levels between adjacent pixels of a natural image


@dataclass(frozen=True, eq=False)
class LineSpreadModel:
    line_spread: Array
    """The response to a line that is one screen pixel wide."""
    noise: float
    """The standard deviation of the noise, in screen values."""

    @property
    def blur_px(self) -> float:
        """The Gaussian's sigma with the same peak, in screen pixels."""
        return 1 / (math.sqrt(2 * math.pi) * max(float(self.line_spread.max()), 0.01))

    def compute_lens_kernel(self, scale: float) -> Array:
        """Return three taps that cancel the lens blur to second order, for an image at `scale`."""
        side = min(0.4 * (self.blur_px / scale) ** 2, _MAX_LENS_TAP)
        return np.array([-side, 1 + 2 * side, -side], np.float32)

    def compute_deconvolution_kernel(
        self, scale: float, extra_blur_px: float, other_taps: Array | None = None
    ) -> Array:
        """Return the least-squares filter for an image displayed at `scale`.

        It is fitted to a random walk, which has the spectrum of natural images, after the same
        scaling, blur, noise and `extra_blur_px`. The noise therefore limits the sharpening.
        `other_taps` is a second filter that the image passes through, which this one completes.
        """
        rng, length = np.random.default_rng(0), 4000
        source = (_TYPICAL_STEP * rng.standard_normal((1, length))).cumsum(1).astype(np.float32)
        displayed = resize_image(source, (max(_TAP_COUNT, round(length * scale)), 1))
        observed = cv2.filter2D(displayed, -1, self.line_spread[None])
        noise = self.noise * rng.standard_normal(observed.shape, np.float32)
        if extra_blur_px:
            # Blur along the other axis, which this 1-D model omits, also averages the noise.
            noise /= max(1, math.sqrt(2 * math.sqrt(math.pi) * extra_blur_px))
        observed = observed + noise
        if extra_blur_px:
            observed = cv2.GaussianBlur(observed, (0, 0), extra_blur_px)
        sampled = cv2.resize(observed, (length, 1), interpolation=cv2.INTER_LANCZOS4)[0].astype(
            float
        )
        if other_taps is not None:
            sampled = np.convolve(sampled, other_taps, "same")

        # Symmetric taps that sum to 1 preserve the image's position and brightness.
        half, trim = _TAP_COUNT // 2, slice(50, -50)
        windows = sliding_window_view(sampled, _TAP_COUNT)[trim]
        centre = windows[:, half : half + 1]
        pairs = windows[:, half + 1 :] + windows[:, half - 1 :: -1] - 2 * centre
        side = np.linalg.lstsq(pairs, source[0, half:-half][trim] - centre[:, 0])[0]
        return np.concatenate([side[::-1], [1 - 2 * side.sum()], side]).astype(np.float32)


def create_speckle_pattern(screen: Size, rng: np.random.Generator) -> Image:
    """Return binary white noise, which contains every spatial frequency."""
    grey = rng.choice(np.array([100, 190], np.uint8), screen[::-1])
    return np.asarray(cv2.merge([grey] * 3), np.uint8)


def fit_line_spread(displayed: Array, observed: Array, rng: np.random.Generator) -> Array:
    """Fit the line spread to the `displayed` and `observed` light of a speckle pattern."""
    windows = sliding_window_view(displayed, (2 * _KERNEL_RADIUS + 1,) * 2)
    rows, columns = (
        rng.integers(_KERNEL_RADIUS, side - _KERNEL_RADIUS, _SAMPLE_COUNT)
        for side in windows.shape[:2]
    )
    design = windows[rows, columns].reshape(_SAMPLE_COUNT, -1) - displayed.mean()
    targets = observed[rows + _KERNEL_RADIUS, columns + _KERNEL_RADIUS]
    kernel = np.linalg.solve(design.T @ design, design.T @ (targets - targets.mean()))
    kernel = kernel.reshape(2 * _KERNEL_RADIUS + 1, -1)
    spread = (kernel.sum(0) + kernel.sum(1)) / 2
    spread = (spread + spread[::-1]) / 2
    # Distribute the energy outside the kernel uniformly over it.
    return np.asarray(spread + (1 - spread.sum()) / len(spread), np.float32)
