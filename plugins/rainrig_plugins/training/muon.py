"""The Muon optimizer of Jordan et al., for convolution kernels.

`torch.optim.Muon` rejects parameters that are not 2-D. It also orthogonalizes them one at a time,
and in bfloat16 even where that is emulated.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from rainrig_plugins.training.devices import supports_bfloat16

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.1
_ADAM_UPDATE_RMS = 0.2  # updates are scaled to this, so that one learning rate suits both
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Muon(torch.optim.Optimizer):
    """Kernels of equal shape are orthogonalized as a batch. `lr` may be a tensor."""

    def __init__(self, kernels: Iterable[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    kernels_by_shape[kernel.shape].append(kernel)
            for kernels in kernels_by_shape.values():
                self._update_kernels(kernels, group["lr"])

    def _update_kernels(self, kernels: list[Any], lr: float | Tensor) -> None:
        for kernel in kernels:
            if not self.state[kernel]:
                self.state[kernel]["average"] = torch.zeros_like(kernel)
        gradients = [kernel.grad for kernel in kernels]
        averages = [self.state[kernel]["average"] for kernel in kernels]
        torch._foreach_lerp_(averages, gradients, 1 - _MOMENTUM)
        directions = torch._foreach_lerp(gradients, averages, _MOMENTUM)  # Nesterov momentum
        stacked = torch.stack([direction.permute(0, 2, 3, 1) for direction in directions])
        matrices = _orthogonalize(stacked.flatten(2)).float()
        scale = _ADAM_UPDATE_RMS * math.sqrt(max(matrices.shape[1:]))
        updates = (matrices * (lr * scale)).reshape(stacked.shape).permute(0, 1, 4, 2, 3)
        decay = 1 - lr * _WEIGHT_DECAY
        for kernel, update in zip(kernels, updates.unbind(), strict=True):
            kernel.mul_(decay).sub_(update)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Bring every singular value of a batch of matrices near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices.bfloat16() if supports_bfloat16(matrices.device) else matrices
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    if matrices.dtype == torch.float32 and matrices.shape[2] > 3 * matrices.shape[1]:
        return _compute_orthogonalizer(matrices @ matrices.mT) @ matrices
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices


def _compute_orthogonalizer(gram: Tensor) -> Tensor:
    """Return the product of the iteration's factors, computed from the Gram matrices alone.

    For 3x3 kernels this takes 40% of the multiplications. It is unstable in bfloat16.
    """
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    factors: list[Tensor] = []
    for _ in range(_NEWTON_SCHULZ_STEPS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    return reduce(torch.bmm, reversed(factors))
