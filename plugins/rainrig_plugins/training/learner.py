"""The `Model` methods of a derainer or segmenter that is a torch network."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rainrig_core import Image, Model, TrainingJob
from rainrig_plugins.training.options import TrainOptions

if TYPE_CHECKING:
    import torch

    from rainrig_plugins.training.network import Network


class Learner(Model, ABC):
    """A mixin for a `Derainer` or `Segmenter`. It imports torch only once the network is needed."""

    needs_weights = True
    train_options: type[TrainOptions] = TrainOptions
    rains_on_crops = True
    accepts_state_dicts = True
    _has_weights = False

    @abstractmethod
    def build(self) -> Network:
        """Return a new, untrained network."""

    def load_initial_weights(self, network: Network) -> bool:
        """Load any weights that the model's options name, and return whether there are any."""
        return False

    def prepare_training(self, job: TrainingJob) -> None:
        """Adapt the network to the data of `job`. `fit` calls it before the first step."""

    def fit(self, job: TrainingJob) -> None:
        from rainrig_plugins.training.trainer import Trainer, seed_torch

        options = self.train_options(**job.options)
        with seed_torch(job.seed, self._resolve_device()):
            objective = self._network.create_objective(options)
            self.prepare_training(job)
            if not job.resume:
                objective.initialize_weights(from_scratch=not self._has_weights)
            Trainer(objective, job, options).train()

    def load(self, path: Path) -> None:
        network = self._create_network()
        network.load_weights(path)
        self._network, self._has_weights = network, True

    def predict(self, image: Image) -> Image:
        """Return the network's uint8 output for `image`: an image, or class ids."""
        return self._network.predict(image)

    def lacks(self, options: Mapping[str, Any] | None) -> list[str]:
        if self.device:
            self._resolve_device()  # raises if it does not exist
        return []

    def rehearse(self, job: TrainingJob) -> float:
        from rainrig_plugins.training.trainer import Trainer, seed_torch

        options = self.train_options(**job.options)
        with seed_torch(job.seed, self._resolve_device()):
            objective = self._create_network().create_objective(options)
            return Trainer(objective, job, options, max_cache_bytes=0).estimate_duration()

    def convene(self, needed: bool) -> bool:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return needed
        from rainrig_plugins.training.distributed import all_reduce_any

        return all_reduce_any(needed)

    def to_onnx(self) -> bytes:
        from rainrig_plugins.training.onnx_export import export_network

        return export_network(self._network)

    @cached_property
    def _network(self) -> Network:
        network = self._create_network()
        self._has_weights = self.load_initial_weights(network)
        return network

    def _create_network(self) -> Network:
        return self.build().move_to_device(self._resolve_device())

    def _resolve_device(self) -> torch.device:
        from rainrig_plugins.training.devices import resolve_device

        return resolve_device(self.device)
