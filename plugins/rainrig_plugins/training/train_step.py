"""One optimization step: forward pass, backward pass and parameter update."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from rainrig_plugins.training.devices import use_mixed_precision, warn_of_eager_fallback
from rainrig_plugins.training.distributed import get_world_size
from rainrig_plugins.training.network import Objective


class TrainStep:
    """Updates the parameters of `objective`, without waiting for the device."""

    use_compiler = False
    """Whether batches of the same shape as the first go through `torch.compile`."""

    def __init__(self, objective: Objective, learning_rate: float) -> None:
        self.objective, self.device = objective, objective.network.device
        self.optimizers = objective.create_optimizers(learning_rate)
        self._peak_lrs = [
            float(group["lr"]) for optimizer in self.optimizers for group in optimizer.param_groups
        ]
        self._parameters = [value for value in objective.parameters() if value.requires_grad]
        self._loss_module: nn.Module | None = None
        self._initial_totals: dict[str, float] = {}
        self._term_names: list[str] = []
        # The sum of each loss term, then of the gradient norm. A NaN or infinity persists in it.
        self._totals: Tensor | None = None

    def __call__(self, images: Tensor, targets: Tensor) -> None:
        """Train on a uint8 batch that is on the device."""
        if self._loss_module is None:
            self._loss_module = self._create_loss_module(images, targets)
        self.objective.zero_grad()
        terms = self._loss_module(images, targets)
        losses = _backpropagate(terms)
        if (world_size := get_world_size()) > 1:
            distributed.all_reduce(losses.div_(world_size))
        gradients = [value.grad for value in self._parameters if value.grad is not None]
        grad_norm = nn.utils.get_total_norm(gradients)
        if math.isfinite(max_norm := self.objective.max_grad_norm):
            nn.utils.clip_grads_with_norm_(self._parameters, max_norm, grad_norm)
        for optimizer in self.optimizers:
            optimizer.step()
        if self._totals is None:
            self._term_names = list(terms)
            totals = [self._initial_totals.get(name, 0.0) for name in terms]
            self._totals = torch.tensor([*totals, 0.0], device=self.device)
        self._totals.add_(torch.cat([losses, grad_norm.reshape(1)]))

    def set_lr_multiplier(self, multiplier: float) -> None:
        """Set each parameter group's learning rate to `multiplier` times its peak."""
        groups = (group for optimizer in self.optimizers for group in optimizer.param_groups)
        for group, peak_lr in zip(groups, self._peak_lrs, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(multiplier * peak_lr)
            else:
                group["lr"] = multiplier * peak_lr

    def has_diverged(self) -> bool:
        """Return whether a loss or gradient was not finite. This waits for the device."""
        return self._totals is not None and not self._totals.isfinite().all()

    def get_loss_totals(self) -> dict[str, float]:
        """Return each loss term's sum since `reset_loss_totals`. This waits for the device."""
        if self._totals is None:
            return self._initial_totals
        return dict(zip(self._term_names, self._totals[:-1].tolist(), strict=True))

    def reset_loss_totals(self) -> None:
        """Set the sums to zero, in place because a CUDA graph may refer to them."""
        if self._totals is not None:
            self._totals.zero_()

    def restore_loss_totals(self, totals: dict[str, float]) -> None:
        """Start the sums from those of a checkpoint. Call it before the first step."""
        self._initial_totals = totals

    def _create_loss_module(self, images: Tensor, targets: Tensor) -> nn.Module:
        module = _LossModule(self.objective)
        if self.use_compiler:
            module.compile_for_batch(images, targets)
        if get_world_size() == 1:
            return module
        is_static = self.objective.network.is_static
        return DistributedDataParallel(module, find_unused_parameters=not is_static)


class _LossModule(nn.Module):
    """Computes the loss terms of a uint8 batch."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self._compiled: dict[torch.Size, Callable[[Tensor, Tensor], dict[str, Tensor]]] = {}

    def forward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        with use_mixed_precision(images.device):
            return self._compiled.get(images.shape, self._compute_terms)(images, targets)

    def compile_for_batch(self, images: Tensor, targets: Tensor) -> None:
        """Compile both passes for this batch shape, or warn and stay in eager mode."""
        buffers = [(buffer, buffer.clone()) for buffer in self.buffers()]
        try:
            # With dynamic shapes, compilation takes too long.
            self._compiled[images.shape] = torch.compile(self._compute_terms, dynamic=False)
            _backpropagate(self(images, targets))
        except Exception as error:
            self._compiled.clear()
            warn_of_eager_fallback("torch.compile", error)
        self.zero_grad()
        for buffer, saved in buffers:
            buffer.copy_(saved)

    def _compute_terms(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = self.objective(
            self.objective.network.preprocess(images), targets
        )
        return terms


def _backpropagate(terms: dict[str, Tensor]) -> Tensor:
    """Compute the gradient of the sum of `terms`, and return their detached values."""
    losses = torch.stack([term.float() for term in terms.values()])
    losses.sum().backward()  # type: ignore[no-untyped-call]
    return losses.detach()
