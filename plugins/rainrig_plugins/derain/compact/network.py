"""The network of the `compact` derainer."""

import hashlib
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from rainrig_plugins.training.layers import Conv3x3
from rainrig_plugins.training.muon_objective import MuonObjective
from rainrig_plugins.training.network import Objective, convert_to_float, pad_to_multiple
from rainrig_plugins.training.options import TrainOptions
from rainrig_plugins.training.state_dicts import read_state_dict
from rainrig_plugins.training.tasks import PictureNetwork

_STRIDE = 4
_MIN_RMS_ERROR = 0.006  # below about this, 44 dB, the loss is quadratic
_WIDTH_THIRDS = (3, 4, 6, 9, 12, 12, 12)  # each level's width, in thirds of the first level's
_WORKING_SIDE_KEY = "working_side"  # in a model file; 0 means full size
# The first shipped weights lack that key, so they are recognized by a digest of their last layer.
_WORKING_SIDE_BY_DIGEST = {"d9af033320f5930e": 720}


class CompactNetwork(PictureNetwork):
    """A residual U-Net over blocks of 4 by 4 pixels.

    A drop attenuates the scene and adds a smooth offset to it. So the network predicts a gain and
    an offset for each block, which are upsampled, and a residual for each pixel.
    """

    is_static = True
    working_side: int | None = None
    """The long side of the images for which the weights were trained, if known."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self._size_multiple = _STRIDE * 2**depth
        widths = [width * thirds // 3 for thirds in _WIDTH_THIRDS[: depth + 1]]
        block_counts = [1, *[2] * (depth - 1), 3]
        stages = list(zip(widths, block_counts, strict=True))
        self.first = nn.Conv2d(3, width, _STRIDE, _STRIDE)
        self.encode = nn.ModuleList(_create_stage(*stage) for stage in stages)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.decode = nn.ModuleList(_create_stage(*stage) for stage in stages[:-1])
        self.last = _initialize_to_zero(nn.Conv2d(width, 4 + 3 * _STRIDE**2, 1))

    def forward(self, images: Tensor) -> Tensor:
        padded = pad_to_multiple(images, self._size_multiple)
        features, skips = self.encode[0](self.first(4 * padded - 2)), []
        for down, encode in zip(self.down, self.encode[1:], strict=True):
            skips.append(features)
            features = encode(down(features))
        for up, decode in zip(reversed(self.up), reversed(self.decode), strict=True):
            features = decode(skips.pop() + _upsample(up(features), 2))
        gain, offset, residual = self.last(features).split([1, 3, 3 * _STRIDE**2], dim=1)
        # The gain pivots on a level of 0.4. Scaling precedes upsampling, where it costs less.
        gain = 0.5 * gain.float()
        offset = 0.15 * offset.float() - 0.4 * gain
        derained = padded.addcmul(padded, _upsample(gain, _STRIDE)) + _upsample(offset, _STRIDE)
        derained = derained.add(functional.pixel_shuffle(residual, _STRIDE), alpha=0.1)
        return derained[..., : images.shape[-2], : images.shape[-1]]

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the mean of each image's RMS error, so that light rain and dry images count."""
        squared_errors = (output.float() - convert_to_float(target)).square().mean((1, 2, 3))
        return (squared_errors + _MIN_RMS_ERROR**2).sqrt().mean()

    def create_objective(self, options: TrainOptions) -> Objective:
        return MuonObjective(self)

    def get_weights(self) -> dict[str, np.ndarray]:
        return super().get_weights() | {_WORKING_SIDE_KEY: np.array(self.working_side or 0)}

    def set_weights(self, state_dict: Mapping[str, Tensor], source: object = "") -> None:
        state_dict = dict(state_dict)
        stored_side = state_dict.pop(_WORKING_SIDE_KEY, None)
        super().set_weights(state_dict, source)
        if stored_side is not None:
            self.working_side = int(stored_side) or None
        else:
            digest = hashlib.sha256(self.last.weight.half().numpy(force=True).tobytes()).hexdigest()
            self.working_side = _WORKING_SIDE_BY_DIGEST.get(digest[:16], self.working_side)


def read_architecture(path: Path) -> tuple[int, int] | None:
    """Return the width and depth of the `CompactNetwork` in a file, or None if it has none."""
    biases = {key: value for key, value in read_state_dict(path).items() if key.endswith(".bias")}
    widths = [len(value) for key, value in biases.items() if key.split(".")[-2] == "first"]
    depth = sum("down" in key.split(".") for key in biases)
    return (widths[0], depth) if widths and 0 < depth < len(_WIDTH_THIRDS) else None


class _ResidualBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            Conv3x3(width, bias=False),
            nn.BatchNorm2d(width, momentum=0.03),
            nn.ReLU(True),
            _initialize_to_zero(Conv3x3(width, bias=True)),
        )

    def forward(self, input: Tensor) -> Tensor:
        residual = input
        for layer in self:
            residual = layer(residual)
        return input + residual


def _create_stage(width: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(_ResidualBlock(width) for _ in range(block_count)))


def _initialize_to_zero(layer: nn.Conv2d) -> nn.Conv2d:
    """Zero `layer`, so that the untrained network is the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _upsample(features: Tensor, factor: int) -> Tensor:
    return functional.interpolate(features, scale_factor=factor, mode="bilinear")
