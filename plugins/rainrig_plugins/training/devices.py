"""Selecting a torch device, and the precision, memory format and compiler that it supports."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec

import torch

from rainrig_core import InputError, RainRigError

_logger = logging.getLogger("rainrig")
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")


def resolve_device(name: str | None = None) -> torch.device:
    """Return the device called `name`; by default the accelerator, or the CPU if there is none.

    Under torchrun, `cuda` without an index is the GPU of the process's local rank.
    Raises `InputError` if the device does not exist.
    """
    if name == "cpu":
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        available_names = []
    else:
        indexes = range(torch.accelerator.device_count())
        available_names = [accelerator.type, *(f"{accelerator.type}:{index}" for index in indexes)]
    if name and name not in available_names:
        raise InputError(
            f"The device '{name}' is not available. "
            f"Available devices: {', '.join(['cpu', *available_names])}."
        )
    device = torch.device(name or (accelerator.type if accelerator else "cpu"))
    if device == torch.device("cuda"):
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return device


def use_device(device: torch.device) -> AbstractContextManager[object]:
    """Make `device` the current CUDA device, which streams, graphs and NCCL use implicitly."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@cache
def supports_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware has bfloat16. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        with use_device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def use_mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16 if `device` supports it."""
    if not supports_bfloat16(device):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16)


def supports_channels_last(device: torch.device) -> bool:
    """Return False for Apple GPUs, where the backward pass fails on channels-last tensors."""
    return device.type in ("cpu", "cuda")


def supports_compilation(device: torch.device) -> bool:
    """Return whether to use `torch.compile`. On the CPU it takes longer than it saves."""
    return device.type == "cuda" and bool(find_spec("triton") and shutil.which("cc"))


@contextmanager
def report_out_of_memory(message: str) -> Iterator[None]:
    """Raise `RainRigError` with `message` if an allocation fails, on any device."""
    try:
        yield
    except RuntimeError as error:
        # Only CUDA has an exception type for this.
        if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise RainRigError(message) from error
        raise


def warn_of_eager_fallback(feature: str, error: Exception) -> None:
    """Log one line that says that `feature` raised `error` and is disabled."""
    reason = str(error).strip().partition("\n")[0]
    _logger.warning(
        "%s failed, so the network runs without it (%s: %s)", feature, type(error).__name__, reason
    )
