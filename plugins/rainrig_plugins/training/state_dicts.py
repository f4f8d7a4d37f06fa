"""Reading state dicts from files, and loading them into modules."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from rainrig_core import InputError

TRAINING_PREFIX = "training."
"""The prefix of the keys in a checkpoint that are not the network's."""

# In order of preference: BasicSR evaluates `params_ema` where a file has both.
_CONTAINER_KEYS = ("params_ema", "params", "state_dict", "model_state_dict", "model")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.")  # DataParallel's and torch.compile's
_MAX_LISTED_KEY_COUNT = 8
_HEADER_BYTES = 32
_LEGACY_MAGIC_NUMBER = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_CONVERSION_HINT = (
    "If you trust the file, load it with torch.load(path, map_location='cpu', weights_only=False) "
    "and write its state dict to a new file with torch.save."
)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the state dict in a safetensors or torch file, without running any code from it.

    Containers such as `{"params": ...}` are unwrapped, and a checkpoint's training state is
    omitted. Raises `InputError` if the file has no state dict that can be read safely.
    """
    contents = _read_file(path)
    while isinstance(contents, Mapping) and (
        keys := [key for key in _CONTAINER_KEYS if isinstance(contents.get(key), Mapping)]
    ):
        contents = contents[keys[0]]
    if not isinstance(contents, Mapping):
        raise InputError(f"{path} contains a {type(contents).__name__}, not a state dict.")
    if other_keys := [str(key) for key, value in contents.items() if not isinstance(value, Tensor)]:
        raise InputError(
            f"{path} is not a state dict: the values of {_format_keys(other_keys)} are not "
            f"tensors. Save the state dict alone, or under one of {_format_keys(_CONTAINER_KEYS)}."
        )
    return {key: value for key, value in contents.items() if not key.startswith(TRAINING_PREFIX)}


def load_state_dict(module: nn.Module, state_dict: Mapping[str, Tensor], source: object) -> None:
    """Load `state_dict` into `module`. Raises `InputError` that lists any keys that mismatch."""
    expected = module.state_dict()
    while state_dict.keys() != expected.keys() and (prefix := _find_wrapper_prefix(state_dict)):
        state_dict = {key.removeprefix(prefix): value for key, value in state_dict.items()}
    # Files from before torch 0.4.1 lack this buffer, and batch normalization supplies it.
    required_keys = [key for key in expected if not key.endswith("num_batches_tracked")]
    mismatches = {
        "missing keys": [key for key in required_keys if key not in state_dict],
        "unexpected keys": [key for key in state_dict if key not in expected],
        "wrong shapes": [
            f"{key} {list(value.shape)} (expected {list(expected[key].shape)})"
            for key, value in state_dict.items()
            if key in expected and value.shape != expected[key].shape
        ],
    }
    if any(mismatches.values()):
        details = "; ".join(
            f"{kind} {_format_keys(keys)}" for kind, keys in mismatches.items() if keys
        )
        raise InputError(
            f"State dict {source} does not match {type(module).__name__} with these options: "
            f"{details}."
        )
    module.load_state_dict(state_dict, strict=False)


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Return C-ordered copies of `tensors` in host memory."""
    return {
        name: np.array(
            (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True),
            order="C",
        )
        for name, tensor in tensors.items()
    }


def _read_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    if _LEGACY_MAGIC_NUMBER in header:
        raise InputError(
            f"{path} is in torch's format from before 1.6, which cannot be read without running "
            f"code from the file. {_CONVERSION_HINT}"
        )
    try:
        if header[8:9] == b"{":  # safetensors has a length, then JSON
            return safetensors.torch.load_file(path)
        with path.open("rb") as file:
            return torch.load(file, "cpu", weights_only=True)
    except Exception as error:
        hint = _CONVERSION_HINT if "Unsupported global" in str(error) else ""
        message = f"{path} is not a file of plain weights, or is damaged. {hint}"
        raise InputError(message.strip()) from error


def _find_wrapper_prefix(state_dict: Mapping[str, Tensor]) -> str | None:
    for prefix in _WRAPPER_PREFIXES:
        if state_dict and all(key.startswith(prefix) for key in state_dict):
            return prefix
    return None


def _format_keys(keys: Sequence[str]) -> str:
    omitted_count = len(keys) - _MAX_LISTED_KEY_COUNT
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(keys[:_MAX_LISTED_KEY_COUNT]) + suffix
