"""Adapters from a plain `nn.Module`, loss and optimizer to `Network` and `Objective`."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rainrig_core import VOID
from rainrig_plugins.training.network import Network, Objective, convert_to_float, pad_to_multiple
from rainrig_plugins.training.state_dicts import convert_to_arrays, load_state_dict
from rainrig_plugins.training.tasks import ClassNetwork, PictureNetwork
from rainrig_plugins.training.tiling import Tiling

_IGNORE_INDEX = -100  # the default of torch's losses
_TILE_TO_MARGIN_RATIO = 8


@dataclass(frozen=True)
class AdapterOptions:
    loss: Callable[..., Any] | None
    optimizer: Callable[..., Any] | None
    size_multiple: int
    tile: int | None


class _ModuleAdapter(Network):
    """Stores the module's state dict under its own keys, so that plain PyTorch can load it."""

    allows_channels_last = False
    predicts_in_mixed_precision = False  # bfloat16 would lower a published model's scores
    out_of_memory_hint = "Set the model's option `tile`, or lower it: for example `tile: 512`."

    def _set_module(self, module: nn.Module, channel_count: int, options: AdapterOptions) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"the factory must return an nn.Module, not {type(module).__name__}")
        self.module, self.options, self._channel_count = module, options, channel_count
        self.tiling = _create_tiling(options.tile, options.size_multiple) if options.tile else None

    def forward(self, images: Tensor) -> Tensor:
        padded = pad_to_multiple(images, self.options.size_multiple)
        output = self.module(padded)
        expected_shape = (padded.shape[0], self._channel_count, *padded.shape[2:])
        if not isinstance(output, Tensor) or output.shape != expected_shape:
            actual = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(
                f"{type(self.module).__name__} returned {actual} for an input of shape "
                f"{list(padded.shape)}; expected a tensor of shape {list(expected_shape)}"
            )
        return output[..., : images.shape[-2], : images.shape[-1]]

    def call_loss(self, loss: Callable[..., Tensor], output: Tensor, target: Tensor) -> Tensor:
        """Call the user's `loss` with `target` converted from uint8."""
        raise NotImplementedError

    def create_objective(self, options: Any) -> Objective:
        return _AdapterObjective(self)

    def get_weights(self) -> dict[str, np.ndarray]:
        return convert_to_arrays(self.module.state_dict())

    def set_weights(self, state_dict: Mapping[str, Tensor], source: object = "") -> None:
        load_state_dict(self.module, state_dict, source)


class DerainerAdapter(_ModuleAdapter, PictureNetwork):
    def __init__(self, module: nn.Module, options: AdapterOptions) -> None:
        super().__init__()
        self._set_module(module, 3, options)

    def call_loss(self, loss: Callable[..., Tensor], output: Tensor, target: Tensor) -> Tensor:
        return loss(output, convert_to_float(target).contiguous())


class SegmenterAdapter(_ModuleAdapter, ClassNetwork):
    def __init__(self, module: nn.Module, class_count: int, options: AdapterOptions) -> None:
        super().__init__(class_count)
        self._set_module(module, class_count, options)

    def call_loss(self, loss: Callable[..., Tensor], output: Tensor, target: Tensor) -> Tensor:
        is_labelled = target != VOID
        value = loss(output, torch.where(is_labelled, target.long(), _IGNORE_INDEX))
        return torch.where(is_labelled.any(), value, 0)  # a mean over no pixels is NaN


class _AdapterObjective(Objective):
    network: _ModuleAdapter

    def __init__(self, network: _ModuleAdapter) -> None:
        super().__init__(network)
        self.loss = network.options.loss  # if it is a module, this moves it to the device

    def forward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        if self.loss is None:
            return super().forward(images, targets)
        output = self.network(images).float().contiguous()
        with torch.autocast(images.device.type, enabled=False):
            value = self.network.call_loss(self.loss, output, targets)
        if not isinstance(value, Tensor) or value.ndim:
            actual = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
            raise ValueError(f"`loss` returned {actual}; expected a scalar tensor")
        return {"loss": value}

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the network alone. A perceptual loss stays in evaluation mode."""
        self.network.train(mode)
        return self

    def create_optimizers(self, learning_rate: float) -> list[Optimizer]:
        factory, module = self.network.options.optimizer, self.network.module
        if factory is None:
            return Objective(self.network).create_optimizers(learning_rate)
        if isinstance(factory.func if isinstance(factory, partial) else factory, type):
            keywords = {"lr": learning_rate} | getattr(factory, "keywords", {})
            return [factory(module.parameters(), **keywords)]
        takes_learning_rate = len(inspect.signature(factory).parameters) > 1
        return [factory(module, learning_rate) if takes_learning_rate else factory(module)]


def _create_tiling(tile_size: int, size_multiple: int) -> Tiling:
    def round_up(size: float) -> int:
        return math.ceil(size / size_multiple) * size_multiple

    margin = round_up(tile_size / _TILE_TO_MARGIN_RATIO)
    return Tiling(max(round_up(tile_size), 2 * margin), margin, margin, tile_size**2)
