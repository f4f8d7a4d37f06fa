"""A convolution, batch norm, residual sum and ReLU as one operation, for inference on a CPU."""

from typing import TypeGuard, cast

import torch
from torch import Tensor, nn

from rainrig_plugins.detect.banded_winograd import WinogradConvolution

_ONEDNN = torch.ops.mkldnn  # the fused operators that torch.compile itself emits
_MIN_WINOGRAD_CHANNEL_COUNT = 64  # with fewer, the transforms cost what they save
_MIN_WEIGHT = 1e-20
_SLOPE_PROBE = 2.0**16  # large, so that the norm's offset costs its slope no precision


class FusedConvolution(nn.Module):
    """Its output is in the channels-last format, which oneDNN computes without reordering."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.Module | None, has_relu: bool) -> None:
        super().__init__()
        weight, self._bias = _fold_norm(convolution, norm)
        self._has_relu = has_relu
        self._geometry = (
            convolution.padding,
            convolution.stride,
            convolution.dilation,
            convolution.groups,
        )
        self._weight = weight.contiguous(memory_format=torch.channels_last)
        self._winograd = None
        is_plain_3x3 = (weight.shape[2:], *self._geometry) == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        if is_plain_3x3 and min(weight.shape[:2]) >= _MIN_WINOGRAD_CHANNEL_COUNT:
            self._winograd = WinogradConvolution(weight, self._bias, has_relu)

    @staticmethod
    def supports_module(module: nn.Module | None) -> TypeGuard[nn.Conv2d]:
        return (
            type(module) is nn.Conv2d
            and module.padding_mode == "zeros"
            and not isinstance(module.padding, str)
        )

    def forward(
        self, features: Tensor, residual: Tensor | None = None, in_place: bool = False
    ) -> Tensor:
        """With `in_place`, the result overwrites `residual`."""
        features = features.contiguous(memory_format=torch.channels_last)
        if residual is None and self._winograd:
            return self._winograd(features)
        parameters = (features, self._weight, self._bias, *self._geometry)
        if residual is None:
            activation = "relu" if self._has_relu else "none"
            return cast(Tensor, _ONEDNN._convolution_pointwise(*parameters, activation, [], ""))
        if not in_place:
            residual = residual.clone(memory_format=torch.channels_last)
        operations: tuple[object, ...] = ("add", None, "relu" if self._has_relu else None, [], "")
        return cast(
            Tensor, _ONEDNN._convolution_pointwise_.binary(residual, *parameters, *operations)
        )


def _fold_norm(convolution: nn.Conv2d, norm: nn.Module | None) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of `norm(convolution(x))`.

    The norm's slope and offset are measured, since some classes hard-code their epsilon.
    """
    weight = convolution.weight.detach()
    bias = torch.zeros(len(weight)) if convolution.bias is None else convolution.bias.detach()
    if norm is None:
        return weight, bias
    levels = bias.view(1, -1, 1, 1)
    offset = norm(levels.clone())
    slope = (norm(levels + _SLOPE_PROBE) - offset) / _SLOPE_PROBE
    weight = weight * slope.view(-1, 1, 1, 1)
    # Weight decay leaves dead channels, whose subnormal products take a CPU many times longer.
    return weight * (weight.abs() > _MIN_WEIGHT), offset.flatten()
