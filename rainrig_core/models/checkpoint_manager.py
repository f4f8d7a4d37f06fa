"""Checkpoints, loss curves and sample images of one training."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rainrig_core.errors import InputError, RainRigError
from rainrig_core.interfaces.labels import colourize_ids
from rainrig_core.media import Array, Image, encode_image, write_atomically
from rainrig_core.media.arrays import downscale_image
from rainrig_core.storage.model_file import ModelCard, verify_model, write_model
from rainrig_core.storage.model_store import (
    BEST_CHECKPOINT,
    CURVES_FILE,
    LATEST_CHECKPOINT,
    read_curves,
)
from rainrig_core.storage.run_directory import write_json

_SAMPLE_SIDE_PX = 400


class CheckpointManager:
    """Both checkpoints are model files, whose cards identify their training."""

    def __init__(self, directory: Path, card: ModelCard) -> None:
        self._directory, self._card = directory, card
        self._best_path, self._latest_path = (
            directory / BEST_CHECKPOINT,
            directory / LATEST_CHECKPOINT,
        )

    def find_resume_checkpoint(self) -> Path | None:
        """Return the latest checkpoint, if both it and the best one are intact."""
        with suppress(InputError):
            verify_model(self._best_path)
            verify_model(self._latest_path)
            return self._latest_path
        return None

    def has_checkpoints(self) -> bool:
        return self._best_path.exists() or self._latest_path.exists()

    def save_best_weights(self, weights: Mapping[str, Array]) -> None:
        write_model(self._best_path, weights, self._card)

    def save_checkpoint(self, state: Mapping[str, Array]) -> None:
        write_model(self._latest_path, state, self._card)

    def log_epoch(self, epoch: int, scores: Mapping[str, float], sample: Sequence[Image]) -> None:
        curves = {}
        with suppress(InputError):  # missing or damaged curves must not stop the training
            curves = read_curves(self._directory)
        for name, value in scores.items():
            if np.isfinite(value):
                curves.setdefault(name, {})[int(epoch)] = float(value)
        write_json(self._directory / CURVES_FILE, curves)
        if sample:
            images = (
                image if image.ndim == 3 else colourize_ids(image, self._card.label_set)
                for image in sample
            )
            strip = np.hstack([downscale_image(image, _SAMPLE_SIDE_PX) for image in images])
            write_atomically(
                self._directory / f"sample-{epoch:05d}.jpg", encode_image(strip, ".jpg")
            )

    def get_best_checkpoint(self) -> Path:
        if not self._best_path.exists():
            raise RainRigError(
                f"The {self._card.kind} '{self._card.plugin}' didn't call job.save()."
            )
        return self._best_path
