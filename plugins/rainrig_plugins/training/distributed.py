"""The process group of a training that torchrun has launched."""

import atexit
from datetime import timedelta

import torch
from torch import distributed

_TIMEOUT = timedelta(days=30)  # the other ranks wait while rank 0 captures or evaluates


def get_rank() -> int:
    """Return this process's rank, which is 0 without torchrun."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of ranks, which is 1 without torchrun."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def all_reduce_any(flag: bool) -> bool:
    """Return the logical OR of `flag` across ranks. The first call creates the process group."""
    if not distributed.is_initialized():
        has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_TIMEOUT
        )
        atexit.register(distributed.destroy_process_group)
    true_count = torch.tensor(float(flag))
    distributed.all_reduce(true_count)
    return bool(true_count)
