"""Maps the camera's pixel values to the values that were sent to the screen.

light = (tone(pixel) - flare - black) / (white - black)    per channel and pixel: vignetting, glow
value = encoding(unmixing @ light)                         crosstalk, and the screen's own curve
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
import scipy  # its parts load on first use

from rainrig_core.media import Array, Image, Size

_GAMMA = 2.2
_KNOT_COUNT = 14
_MAX_LEVEL = 65535
_LIGHT_KNOTS = np.linspace(0, 1.1, _KNOT_COUNT) ** 1.5
_CHART_COLUMNS = 24


@dataclass(frozen=True, eq=False)
class ColourModel:
    pixel_knots: Array
    """Pixel values; the last is the largest that the camera can give."""
    tone: Array
    """Per channel, the light at each of `pixel_knots`, to the power 1 / 2.2."""
    unmixing: Array
    encoding: Array
    """Per channel, the screen value at fixed knots of light."""

    def linearize_pixels(self, pixels: Array) -> Array:
        """Convert camera pixels to linear light, without correcting vignetting or crosstalk."""
        if pixels.dtype.kind != "f":
            return cv2.LUT(pixels, self._tone_table)
        scale = _MAX_LEVEL / float(self.pixel_knots[-1])
        levels = cv2.add(pixels * scale, (0, 0, 0, 0), dtype=cv2.CV_16U)
        return cv2.LUT(levels, self._fractional_tone_table)

    def convert_to_screen_values(self, light: Array) -> Image:
        """Convert `light`, from 0 (the screen's black) to 1 (its white), to screen values."""
        unmixed = cv2.transform(light, self.unmixing * _MAX_LEVEL)
        levels = cv2.add(unmixed, (0, 0, 0, 0), dtype=cv2.CV_16U)
        return np.asarray(cv2.LUT(levels, self._encoding_table), np.uint8)

    def compute_screen_luminance(self, values: Array) -> Array:
        """Return the screen's luminance, from 0 to 1, for grey `values`."""
        light = np.linspace(0, 1, 4096)
        return np.asarray(
            np.interp(values, self._encode_light(light[:, None].repeat(3, 1))[:, 1], light)
        )

    def _apply_tone_curve(self, pixels: Array) -> Array:
        curves = [np.interp(pixels[:, c], self.pixel_knots, self.tone[c]) for c in range(3)]
        return np.asarray(np.stack(curves, -1) ** _GAMMA)

    def _encode_light(self, light: Array) -> Array:
        # A power law with a straight toe, so that the fit has a finite slope at black.
        eased = (np.maximum(light, 0) + 0.001) ** (1 / _GAMMA) - 0.001 ** (1 / _GAMMA)
        return np.stack(
            [np.interp(eased[:, c], _LIGHT_KNOTS, self.encoding[c]) for c in range(3)], -1
        )

    @cached_property
    def _tone_table(self) -> Array:
        return self._create_tone_table(int(self.pixel_knots[-1]) + 1)

    @cached_property
    def _fractional_tone_table(self) -> Array:
        return self._create_tone_table(_MAX_LEVEL + 1)

    def _create_tone_table(self, entry_count: int) -> Array:
        pixels = np.linspace(0, self.pixel_knots[-1], entry_count)[:, None].repeat(3, 1)
        return self._apply_tone_curve(pixels).astype(np.float32)[:, None]

    @cached_property
    def _encoding_table(self) -> Array:
        values = self._encode_light(np.linspace(0, 1, _MAX_LEVEL + 1)[:, None].repeat(3, 1))
        return np.asarray(np.clip(np.rint(values), 0, 255).astype(np.uint8)[:, None])


def create_colour_chart(screen: Size, rng: np.random.Generator, *, grey: bool) -> Image:
    """Return one pixel per patch: greys, desaturated, dark and uniformly random colours."""
    columns = min(_CHART_COLUMNS, max(screen) // 16)
    width, height = (max(4, round(columns * side / max(screen))) for side in screen)
    level = rng.uniform(-8, 263, (height, width, 1))
    saturation = rng.choice([0, 0.15, 0.4, 1], (height, width, 1)) * (not grey)
    colours = level + saturation * (rng.uniform(0, 255, (height, width, 3)) - level)
    colours *= rng.choice([1, 1, 1, 0.3], (height, width, 1))
    return np.asarray(np.clip(np.rint(colours), 0, 255), np.uint8)


def create_flare_charts(chart: Image, rng: np.random.Generator) -> list[Image]:
    """Return two charts of dark patches at every distance from white ones, sized like `chart`."""
    y, x = np.ogrid[: chart.shape[0], : chart.shape[1]]
    is_in_disc = np.hypot(x - 0.3 * x.max(), y - 0.4 * y.max()) < 0.45 * min(chart.shape[:2])
    is_white = np.array([is_in_disc, ~is_in_disc]) ^ (rng.random((2, *is_in_disc.shape)) < 0.06)
    levels = np.where(is_white, 255, rng.integers(0, 48, is_white.shape)).astype(np.uint8)
    return list(levels[..., None].repeat(3, -1))


def fit_colour_model(
    displayed: Array,
    observed: Array,
    white: Array,
    black: Array,
    flare_basis: Array,
    *,
    gamma: float,
    max_value: int,
) -> tuple[ColourModel, Array, Array]:
    """Fit to the `displayed` and `observed` charts, of shape (charts, patches, 3).

    `white` and `black` are the patches of uniform screens, and `gamma` is an initial estimate of
    the camera's. The flare is fitted jointly, since it is additive only after the tone curve.
    Return the model, the weights of `flare_basis`, and each patch's error.
    """
    low, high = float(black.min()), float(white.max())
    steps = np.linspace(0, 1, _KNOT_COUNT)
    knots = low + (high - low) * steps ** (_GAMMA / gamma)
    # Above the brightest white the curve is extrapolated linearly, for highlights and noise.
    extrapolation = (max_value - high) / (knots[-1] - knots[-2])
    pixel_knots = np.append(knots[:-1], max_value)
    is_monochrome = bool((observed[..., :1] == observed).all())
    initial = np.log([np.diff(steps)] * 3 + [np.diff(_LIGHT_KNOTS) * 267] * 3)

    pixels = np.concatenate([[black, white], observed])
    flare_start = initial.size + 7

    def build_model(parameters: Array) -> ColourModel:
        increments = np.exp(initial + parameters[: initial.size].reshape(initial.shape))
        if is_monochrome:  # identical curves keep the frames exactly grey
            increments = increments.reshape(2, 3, -1).mean(1).repeat(3, 0)
        increments[:3, -1] *= 1 + extrapolation
        curves = np.pad(increments.cumsum(1), ((0, 0), (1, 0)))
        *mixing, pedestal = parameters[initial.size : flare_start]
        curves[:3] += abs(pedestal + 0.02)
        crosstalk = np.zeros((3, 3))
        crosstalk[~np.eye(3, dtype=bool)] = 0 if is_monochrome else mixing
        return ColourModel(
            pixel_knots, curves[:3], crosstalk + np.diag(1 - crosstalk.sum(1)), curves[3:]
        )

    @lru_cache(maxsize=1)  # most evaluations change only other parameters
    def build_scattering(*weights: float) -> Array:
        return np.tensordot(weights, flare_basis, 1)

    def compute_errors(parameters: Array) -> Array:
        model = build_model(parameters)
        light = model._apply_tone_curve(pixels.reshape(-1, 3)).reshape(pixels.shape)
        light = light[1:] - light[0]
        if len(flare_basis):
            light -= np.tensordot(light, build_scattering(*parameters[flare_start:]), (1, 1)).mT
        light = (light[1:] / light[0]).reshape(-1, 3)
        return np.asarray(model._encode_light(light @ model.unmixing.T) - displayed.reshape(-1, 3))

    def compute_residuals(parameters: Array) -> Array:
        curvature = np.diff(parameters[: initial.size].reshape(initial.shape))
        return np.concatenate(
            [
                compute_errors(parameters).ravel(),
                2 * curvature.ravel(),
                0.3 * parameters,
            ]
        )

    solution = scipy.optimize.least_squares(
        compute_residuals,
        np.zeros(flare_start + len(flare_basis)),
        loss="soft_l1",
        ftol=1e-4,
        max_nfev=40,
    )
    return build_model(solution.x), solution.x[flare_start:], compute_errors(solution.x)
