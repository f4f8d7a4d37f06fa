"""The objective of the built-in networks that train with Muon."""

import torch
from torch.optim import Optimizer

from rainrig_plugins.training.muon import Muon
from rainrig_plugins.training.network import ADAM_BETAS, Objective


class MuonObjective(Objective):
    """Muon for the hidden convolutions, where it converges faster, and AdamW for the rest."""

    def create_optimizers(self, learning_rate: float) -> list[Optimizer]:
        first, *hidden, last = (parameter for parameter in self.parameters() if parameter.ndim == 4)
        others = [
            first,
            last,
            *(parameter for parameter in self.parameters() if parameter.ndim != 4),
        ]
        return [
            torch.optim.AdamW(others, learning_rate, ADAM_BETAS, fused=True),
            Muon(hidden, learning_rate),
        ]
