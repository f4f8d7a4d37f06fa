"""Running a model on a large image tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rainrig_core import Image


@dataclass(frozen=True)
class Tiling:
    """Sizes are in pixels, and must be multiples of the model's stride."""

    tile_size: int = 1152
    margin: int = 128
    """The context around each tile. Tiling is exact if this covers the receptive field."""
    overlap: int = 64
    """The width over which neighbouring output images are blended."""
    max_untiled_pixels: int = 2048 * 1088
    """An image of up to this many pixels is processed whole."""

    def apply(self, predict: Callable[[Image], Image], image: Image) -> Image:
        """Return the output of `predict`, an image or class ids, for the whole of `image`."""
        if image.shape[0] * image.shape[1] <= self.max_untiled_pixels:
            return predict(image)
        return self._apply_along(0, image, lambda strip: self._apply_along(1, strip, predict))

    def _apply_along(self, axis: int, image: Image, predict: Callable[[Image], Image]) -> Image:
        def get_slice(array: Image, start: int, stop: int) -> Image:
            return array[:, start:stop] if axis else array[start:stop]

        length, overlap = image.shape[axis], self.overlap
        for start in range(0, max(length - overlap, 1), self.tile_size - overlap):
            stop, context_start = min(start + self.tile_size, length), max(start - self.margin, 0)
            prediction = predict(get_slice(image, context_start, stop + self.margin))
            tile = get_slice(prediction, start - context_start, stop - context_start)
            if not start:
                output = np.empty(image.shape[:2] + tile.shape[2:], np.uint8)
            elif tile.ndim == 3:
                shape = (-1, 1) if axis else (-1, 1, 1)
                weight = np.linspace(0, 1, overlap + 2, dtype=np.float32)[1:-1].reshape(shape)
                old, new = get_slice(output, start, start + overlap), get_slice(tile, 0, overlap)
                new[...] = np.rint(weight * new + (1 - weight) * old)
            get_slice(output, start, stop)[...] = tile
        return output
