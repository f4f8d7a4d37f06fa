"""The network of the `unet` segmenter."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rainrig_plugins.training.muon_objective import MuonObjective
from rainrig_plugins.training.network import Objective, pad_to_multiple
from rainrig_plugins.training.options import TrainOptions
from rainrig_plugins.training.tasks import ClassNetwork


class UNetNetwork(ClassNetwork):
    is_static = True

    def __init__(self, class_count: int, width: int, depth: int, stride: int) -> None:
        super().__init__(class_count, stride)
        self._stride = stride
        self.body = _EncoderDecoder(class_count, width, depth, stride)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        logits: Tensor = self.body(images)
        if self._stride > 1:
            logits = functional.interpolate(logits, scale_factor=self._stride, mode="bilinear")
        return logits[..., :height, :width]

    def create_objective(self, options: TrainOptions) -> Objective:
        return MuonObjective(self)


class _EncoderDecoder(nn.Module):
    """Two convolutions per level and `depth` downsampling steps, with skip connections.

    It works on blocks of `stride` by `stride` pixels, which divides its cost by their square.
    """

    def __init__(self, out_channels: int, width: int, depth: int, stride: int) -> None:
        super().__init__()
        widths = [width * min(2**level, 8) for level in range(depth + 1)]
        self._stride, self._size_multiple = stride, stride * 2**depth
        self.first = _create_block(3 * stride**2, width)
        self.down = nn.ModuleList(_create_block(a, b) for a, b in pairwise(widths))
        # `lift` is a key in stored state dicts.
        self.lift = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_create_block(2 * a, a) for a in widths[:-1])
        self.last = nn.Conv2d(width, out_channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of each block of the padded images."""
        images = pad_to_multiple(images, self._size_multiple)
        skips = [self.first(functional.pixel_unshuffle(4 * images - 2, self._stride))]
        for down in self.down:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for upsample, up in zip(reversed(self.lift), reversed(self.up), strict=True):
            features = up(torch.cat([upsample(features), skips.pop()], 1))
        result: Tensor = self.last(features)
        return result


def _create_block(in_channels: int, out_channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (in_channels, out_channels):
        layers += [
            nn.Conv2d(channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers)
