"""Serializing everything that a training needs to resume exactly."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from rainrig_plugins.training.state_dicts import TRAINING_PREFIX, convert_to_arrays
from rainrig_plugins.training.train_step import TrainStep

# These keys are stored in checkpoints.
_OBJECTIVE_PREFIX = "objective."
_OPTIMIZER_PREFIX = "optimiser{}."
_STATE_KEY = "standing"


@dataclass
class TrainState:
    step: int = 0
    """The number of completed steps."""
    best_score: float = -math.inf
    """The best holdout score so far."""


def create_checkpoint(train_step: TrainStep, state: TrainState) -> dict[str, np.ndarray]:
    """Return the network's weights, and all other state under `TRAINING_PREFIX`."""
    tensors = {
        _OBJECTIVE_PREFIX + name: tensor
        for name, tensor in train_step.objective.state_dict().items()
        if not name.startswith("network.")
    }
    scalars: dict[str, Any] = {}
    for optimizer_index, optimizer in enumerate(train_step.optimizers):
        prefix = _OPTIMIZER_PREFIX.format(optimizer_index)
        for parameter_index, parameter_state in optimizer.state_dict()["state"].items():
            for key, value in parameter_state.items():
                destination = tensors if isinstance(value, Tensor) else scalars
                destination[f"{prefix}{parameter_index}.{key}"] = value
    metadata = {
        "step": state.step,
        "best": state.best_score,
        "totals": train_step.get_loss_totals(),
        "optimizer_scalars": scalars,
    }
    tensors[_STATE_KEY] = torch.tensor(list(json.dumps(metadata).encode()), dtype=torch.uint8)
    arrays = convert_to_arrays({TRAINING_PREFIX + name: value for name, value in tensors.items()})
    return train_step.objective.network.get_weights() | arrays


def restore_checkpoint(train_step: TrainStep, path: Path) -> TrainState:
    """Load the checkpoint file at `path` into `train_step`, and return its `TrainState`."""
    objective = train_step.objective
    objective.network.load_weights(path)
    tensors = _select_by_prefix(safetensors.torch.load_file(path), TRAINING_PREFIX)
    metadata = json.loads(tensors[_STATE_KEY].numpy().tobytes())
    objective.load_state_dict(_select_by_prefix(tensors, _OBJECTIVE_PREFIX), strict=False)
    values = tensors | metadata.get("optimizer_scalars", {})
    for optimizer_index, optimizer in enumerate(train_step.optimizers):
        prefix = _OPTIMIZER_PREFIX.format(optimizer_index)
        _restore_optimizer(optimizer, _select_by_prefix(values, prefix))
    train_step.restore_loss_totals(metadata["totals"])
    return TrainState(metadata["step"], metadata["best"])


def _restore_optimizer(optimizer: torch.optim.Optimizer, values: Mapping[str, Any]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Any]] = {}
    for name, value in values.items():
        index, _, key = name.partition(".")
        parameter = parameters[int(index)]
        if isinstance(value, Tensor) and value.shape == parameter.shape:
            # Fused optimizers require the parameter's memory format.
            value = torch.empty_like(parameter).copy_(value)
        state.setdefault(int(index), {})[key] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _select_by_prefix[Value](values: Mapping[str, Value], prefix: str) -> dict[str, Value]:
    return {
        name.removeprefix(prefix): value
        for name, value in values.items()
        if name.startswith(prefix)
    }
