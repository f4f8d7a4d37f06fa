"""A rendered layer of water, and its compositing over an image."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from rainrig_core.media import Array, Image, Size, get_size
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.tone import (
    compute_root,
    decode_level,
    encode_radiance,
    encode_root,
    round_level,
)

_ZERO, _ONE = np.float32(0), np.float32(1)
_SAMPLE_COUNT, _LATTICE_STRIDE = 1597, 987  # Fibonacci numbers, which spread samples evenly
_MIN_ALPHA_GRID_SIDE = 64
_SPAN_PX = 32  # dry spans of this width are skipped
_MIN_LEVEL_ALLOWANCE = 4.0  # lets lamps show in the drops of an otherwise black image


@dataclass(frozen=True)
class RainLayer:
    planes: Array
    """Premultiplied red, green and blue radiance, and alpha, on a coarse grid with a border."""
    step: int
    """Image pixels per cell of `planes`."""
    border: int
    transmittance: float = 1.0
    """Of fine spray, over the whole image."""
    haze: Array = field(default_factory=lambda: np.zeros(3, np.float32))
    """The RGB radiance that fine spray adds to the whole image."""

    def sample_alpha(self, size: Size) -> Array:
        """Return the alpha at pixels spread evenly over an image of `size`."""
        stride = max(1, min(max(3, 3 * self.step // 4), max(size) // _MIN_ALPHA_GRID_SIDE))
        first_px = min(stride, *size) // 2
        grid_size = [len(range(first_px, side, stride)) for side in size]
        start, scale = self.border + (first_px + 0.5) / self.step - 0.5, stride / self.step
        to_cells = np.array([[scale, 0, start], [0, scale, start]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.planes[3], to_cells, grid_size, flags=flags)

    def composite_radiance(self, radiance: Array) -> Array:
        (width, height), start = get_size(radiance), self.border * self.step
        *colours, alpha = (
            cv2.resize(plane, None, fx=self.step, fy=self.step)[start:, start:][:height, :width]
            for plane in self.planes
        )
        result = cv2.add(cv2.multiply(radiance, cv2.merge([1 - alpha] * 3)), cv2.merge(colours))
        return result if self.transmittance == 1 else self.transmittance * result + self.haze

    def limit_gain(self, image: Image, contrast: np.float32, max_brightening: float) -> float:
        """Return the gain with which `image`'s mean level rises at most `max_brightening` times.

        An image doesn't say how bright its clipped lamps and its surroundings were, so they are
        dimmed by this gain.
        """
        geometry, pixels = (self.step, self.border), np.require(image, requirements=["C", "W"])
        return _limit_gain(pixels, self.planes, geometry, self.haze, contrast, max_brightening)

    def composite_image(
        self, image: Image, contrast: np.float32, min_alpha: float, gain: float
    ) -> tuple[Image, Image]:
        """Return `image` behind the layer, and the mask of the pixels above `min_alpha`.

        The layer fades out at `min_alpha`, so the mask's outline leaves no edge. The tone curve
        of `contrast` is inverted before the optics and applied after them.
        """
        result = image.copy()
        geometry, transmittance = (self.step, self.border), np.float32(self.transmittance)
        mask = np.zeros(image.shape[:2], np.uint8)
        _composite_rows(
            result.reshape(len(mask), -1),
            mask,
            self.planes,
            geometry,
            np.float32(gain) * self.haze,
            (contrast, np.float32(min_alpha), np.float32(gain), transmittance),
        )
        return result, mask


@compile_kernel
def _limit_gain(
    image: Image,
    planes: Array,
    geometry: tuple[int, int],
    haze: Array,
    contrast: np.float32,
    max_brightening: float,
) -> float:
    """Return the gain, at most 1, of the layer's radiance. It is found on a sample of pixels."""
    (step, border), (height, width) = geometry, image.shape[:2]
    count, cells_per_px = 3 * _SAMPLE_COUNT, 1 / step
    levels, transmittances = np.empty(count, np.float32), np.empty(count, np.float32)
    added = np.empty(count, np.float32)
    for i in range(_SAMPLE_COUNT):
        y, x = (
            i * height // _SAMPLE_COUNT,
            i * _LATTICE_STRIDE % _SAMPLE_COUNT * width // _SAMPLE_COUNT,
        )
        row, column = border + int(y * cells_per_px), border + int(x * cells_per_px)
        for channel in range(3):
            levels[3 * i + channel] = image[y, x, channel]
            transmittances[3 * i + channel] = max(1 - planes[3, row, column], 0)
            added[3 * i + channel] = max(planes[channel, row, column], 0) + haze[channel]
    limit = max(max_brightening * levels.sum(), levels.sum() + _MIN_LEVEL_ALLOWANCE * count)
    for i in range(count):
        levels[i] = transmittances[i] * decode_level(levels[i], contrast)
    low, high, root = 0.0, 1.0, 1.0
    for _ in range(9):  # bisection of the gain's square root
        total, gain = _ZERO, np.float32(root * root)
        for i in range(count):
            total += encode_radiance(levels[i] + gain * added[i], contrast)
        if total <= limit and root == 1:
            break
        low, high = (root, high) if total <= limit else (low, root)
        root = (low + high) / 2
    return root * root


@compile_kernel
def _composite_rows(
    image: Array,
    mask: Array,
    planes: Array,
    geometry: tuple[int, int],
    haze: Array,
    settings: tuple[np.float32, np.float32, np.float32, np.float32],
) -> None:
    (step, border), (height, width) = geometry, mask.shape
    min_alpha, transmittance = settings[1], settings[3]
    above = np.empty((4, (width // step + 3) * step), np.float32)
    below = np.empty_like(above)
    scratch = np.empty((3, width), np.float32), np.empty((3, width), np.uint8)
    first_column = step - step // 2
    _upsample_row(planes, border - 1, geometry, below)
    for cell in range(-1, (height - 1) // step + 1):
        above, below = below, above
        _upsample_row(planes, border + cell + 1, geometry, below)
        first_row, start = cell * step + step // 2, 0
        while start < width:
            stop = start if transmittance == 1 else width
            while stop < width and _is_wet(above, below, first_column + stop, min_alpha):
                stop = min(stop + _SPAN_PX, width)
            for row in range(max(first_row, 0), min(first_row + step, height) * (stop > start)):
                weight = np.float32((row + 0.5) / step - 0.5 - cell)
                rows = (above, below, first_column, weight)
                _composite_span(image, mask, row, (start, stop), rows, haze, settings, scratch)
            start = stop + _SPAN_PX


@compile_kernel
def _is_wet(above: Array, below: Array, start: int, min_alpha: np.float32) -> bool:
    wet_count = 0
    for x in range(min(_SPAN_PX, above.shape[1] - start)):
        column = np.uint64(start + x)
        wet_count += max(above[3, column], below[3, column]) > min_alpha
    return wet_count > 0


@compile_kernel
def _composite_span(
    image: Array,
    mask: Array,
    row: int,
    span: tuple[int, int],
    rows: tuple[Array, Array, int, np.float32],
    haze: Array,
    settings: tuple[np.float32, np.float32, np.float32, np.float32],
    scratch: tuple[Array, Array],
) -> None:
    """Composite part of one row in place, in short vectorized loops that pipeline well."""
    (start, stop), (above, below, first_column, weight) = span, rows
    contrast, min_alpha, gain, transmittance = settings
    fade_slope = max(np.float32(2), _ONE / (_ONE - min_alpha))
    scales, factors, roots, levels = scratch[0][0], scratch[0][1], scratch[0][2], scratch[1]
    count, pixels = stop - start, image[row, 3 * start : 3 * stop]
    for x in range(count):
        column = np.uint64(first_column + start + x)
        alpha = max(_blend_rows(above, below, 3, column, weight), min_alpha)
        faded = min((alpha - min_alpha) * fade_slope, alpha)
        scales[x] = transmittance * max(_ONE - faded, _ZERO)
        factors[x] = transmittance * gain * faded / alpha
        mask[row, np.uint64(start + x)] = 255 if alpha > min_alpha else 0
    # Bytes are much cheaper than floats to split into planes and to interleave.
    for x in range(count):
        levels[0, x], levels[1, x], levels[2, x] = (
            pixels[3 * x],
            pixels[3 * x + 1],
            pixels[3 * x + 2],
        )
    for channel in range(3):
        offset = haze[channel]
        for x in range(count):
            added = _blend_rows(above, below, channel, np.uint64(first_column + start + x), weight)
            radiance = scales[x] * decode_level(levels[channel, x], contrast)
            roots[x] = compute_root(radiance + factors[x] * added + offset)
        for x in range(count):
            levels[channel, x] = round_level(encode_root(roots[x], contrast))
    for x in range(count):
        pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2] = (
            levels[0, x],
            levels[1, x],
            levels[2, x],
        )


@compile_kernel
def _blend_rows(
    above: Array, below: Array, channel: int, column: np.uint64, weight: np.float32
) -> np.float32:
    upper = above[channel, column]
    return np.float32(upper + weight * (below[channel, column] - upper))


@compile_kernel
def _upsample_row(planes: Array, row: int, geometry: tuple[int, int], output: Array) -> None:
    """Interpolate a row of `planes` to pixels, starting at the centre of the cell before them."""
    step, border = geometry
    count = min(output.shape[1] // step, planes.shape[2] - border)
    for channel in range(4):
        if step == 1:
            for cell in range(count):
                output[channel, cell] = planes[channel, row, np.uint64(border - 1 + cell)]
            continue
        for phase in range(step):
            weight = np.float32((phase + step // 2 + 0.5) / step - 0.5)
            for cell in range(count):
                left = planes[channel, row, np.uint64(border - 1 + cell)]
                right = planes[channel, row, np.uint64(border + cell)]
                output[channel, np.uint64(cell * step + phase)] = left + weight * (right - left)
