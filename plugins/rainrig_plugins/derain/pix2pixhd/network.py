"""The generator of `pix2pixhd`."""

from itertools import pairwise

from torch import Tensor, nn

from rainrig_plugins.derain.pix2pixhd.objective import AdversarialObjective, create_instance_norm
from rainrig_plugins.derain.pix2pixhd.options import GanOptions
from rainrig_plugins.training.network import Objective, pad_to_multiple
from rainrig_plugins.training.tasks import PictureNetwork
from rainrig_plugins.training.tiling import Tiling


class Generator(PictureNetwork):
    # Instance norm gives each tile different statistics, so tiles need a wide overlap.
    tiling = Tiling(tile_size=576, margin=32, overlap=192)
    is_static = True

    def __init__(self, width: int, depth: int, block_count: int) -> None:
        super().__init__()
        self._width, self._size_multiple = width, 2 ** max(depth, 2)
        widths = [width * 2**level for level in range(depth + 1)]
        self.first = _append_norm_and_relu(_create_reflecting_conv(3, width, 7))
        self.down = nn.ModuleList(
            _append_norm_and_relu(nn.Conv2d(a, b, 3, 2, 1)) for a, b in pairwise(widths)
        )
        self.blocks = nn.ModuleList(_create_residual_block(widths[-1]) for _ in range(block_count))
        self.up = nn.ModuleList(
            _append_norm_and_relu(nn.ConvTranspose2d(b, a, 3, 2, 1, 1)) for a, b in pairwise(widths)
        )
        self.last = _create_reflecting_conv(width, 3, 7)

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.first(2 * pad_to_multiple(images, self._size_multiple) - 1), []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for block in self.blocks:
            features = features + block(features)
        for up in reversed(self.up):
            features = up(features) + skips.pop()
        output: Tensor = self.last(features).float().tanh() / 2 + 0.5
        return output[..., : images.shape[-2], : images.shape[-1]]

    def create_objective(self, options: GanOptions) -> Objective:
        return AdversarialObjective(self, self._width, options)


def _create_reflecting_conv(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(
        in_channels, out_channels, kernel_size, padding=kernel_size // 2, padding_mode="reflect"
    )


def _append_norm_and_relu(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, create_instance_norm(layer.out_channels), nn.ReLU(True))


def _create_residual_block(width: int) -> nn.Sequential:
    return nn.Sequential(
        *_append_norm_and_relu(_create_reflecting_conv(width, width, 3)),
        _create_reflecting_conv(width, width, 3),
        create_instance_norm(width),
    )
