"""The network of the `pixel_cnn` segmenter."""

from itertools import pairwise

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from rainrig_core import Image
from rainrig_plugins.training.tasks import ClassNetwork

_INPUT_SIZE = 64
_DROPOUT = 0.2


class PixelNetwork(ClassNetwork):
    """Three convolutions, then three per-pixel dense layers. The study gives no sizes."""

    input_size = _INPUT_SIZE
    is_static = True

    def __init__(self, class_count: int, width: int) -> None:
        super().__init__(class_count)

        def create_layers(widths: list[int], kernel_size: int) -> list[nn.Module]:
            layers = [
                nn.Conv2d(a, b, kernel_size, padding=kernel_size // 2) for a, b in pairwise(widths)
            ]
            return [module for layer in layers for module in (layer, nn.LeakyReLU())]

        self.layers = nn.Sequential(
            *create_layers([3, width, 2 * width, 2 * width], 3),
            nn.Dropout(_DROPOUT),
            *create_layers([2 * width, 4 * width, 2 * width], 1),
            nn.Dropout(_DROPOUT),
            nn.Conv2d(2 * width, class_count, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(
            4 * functional.interpolate(images, (_INPUT_SIZE, _INPUT_SIZE), mode="bilinear") - 2
        )
        return logits

    def predict(self, image: Image) -> Image:
        small = np.asarray(
            cv2.resize(image, (_INPUT_SIZE, _INPUT_SIZE), interpolation=cv2.INTER_AREA), np.uint8
        )
        ids = super().predict(small)
        return np.asarray(
            cv2.resize(ids, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        )
