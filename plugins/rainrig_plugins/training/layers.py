"""Layers that train faster than torch's own, and have the same parameters."""

import torch
from torch import Tensor, nn

# Below these bounds the transforms cost more than the multiplications that they save.
_MIN_WINOGRAD_CHANNEL_COUNT = 40
_MIN_WINOGRAD_PIXEL_COUNT = 512


class Conv3x3(nn.Conv2d):
    """A zero-padded 3x3 convolution that trains in float32 on a CPU by Winograd's algorithm."""

    def __init__(self, channel_count: int, *, bias: bool) -> None:
        super().__init__(channel_count, channel_count, 3, padding=1, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if (
            self.training
            and input.device.type == "cpu"
            and input.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and self.in_channels >= _MIN_WINOGRAD_CHANNEL_COUNT
            and input.numel() >= _MIN_WINOGRAD_PIXEL_COUNT * self.in_channels
        ):
            from rainrig_plugins.training.winograd import convolve_3x3  # numba is slow to import

            return convolve_3x3(input, self.weight, self.bias)
        return super().forward(input)
