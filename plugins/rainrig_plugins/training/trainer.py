"""The training loop."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain

import numpy as np
import torch

from rainrig_core import Image, InputError, RainRigError, TrainingJob, parallel_map
from rainrig_plugins.training.checkpoint import TrainState, create_checkpoint, restore_checkpoint
from rainrig_plugins.training.dataloader import choose_worker_count, load_batches
from rainrig_plugins.training.dataset import MAX_CACHE_BYTES, CachedPairs, CropDataset
from rainrig_plugins.training.devices import report_out_of_memory, supports_compilation, use_device
from rainrig_plugins.training.distributed import get_rank, get_world_size
from rainrig_plugins.training.network import Objective
from rainrig_plugins.training.options import TrainOptions
from rainrig_plugins.training.step_runners import create_step_runner
from rainrig_plugins.training.train_step import TrainStep

_VALIDATION_COUNT = 8
_MAX_HOLDOUT_COUNT = 64
_CHECKPOINT_INTERVAL_S = 120
_DIVERGENCE_CHECK_INTERVAL = 100  # steps; each check makes the host wait for an accelerator
_MIN_STEP_COUNT_FOR_COMPILATION = 2000
_ESTIMATE_WARMUP_STEP_COUNT = 5
_ESTIMATE_DURATION_S = 1.0


@contextmanager
def seed_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and select `device`. The caller's random state is restored on exit."""
    cuda_devices = [device] if device.type == "cuda" else []
    with use_device(device), torch.random.fork_rng(cuda_devices, device_type="cuda"):
        torch.manual_seed(seed % 2**63)
        yield


class Trainer:
    """Trains the network of `objective` on `job`. Use it inside `seed_torch`."""

    def __init__(
        self,
        objective: Objective,
        job: TrainingJob,
        options: TrainOptions,
        max_cache_bytes: int = MAX_CACHE_BYTES,
    ) -> None:
        self._rank, world_size = get_rank(), get_world_size()
        if options.batch_size % world_size:
            raise InputError(
                f"{job.name}: `batch_size` ({options.batch_size}) must be a multiple of the "
                f"number of processes ({world_size})."
            )
        self._job, self._options, self._network = job, options, objective.network
        self._objective = self._network.move_module(objective)
        pairs = CachedPairs(job.train, max_cache_bytes)
        self._dataset = CropDataset(
            pairs, options, job.seed, job.rain, self._network.input_size, self._rank, world_size
        )
        self._step_count = options.epochs * self._dataset.steps_per_epoch
        self._train_step = TrainStep(objective, options.learning_rate)
        self._runner = create_step_runner(self._train_step)
        self._state = TrainState()
        self._holdout: CachedPairs | None = None
        self._best_weights: dict[str, np.ndarray] = {}
        self._checkpoint_time = time.monotonic()

    def train(self) -> None:
        """Run all steps, and save the weights that score best on the holdout, or else the last.

        Raises `RainRigError` if a loss or a gradient is not finite.
        """
        job = self._job
        if job.resume:
            self._state = restore_checkpoint(self._train_step, job.resume)
        else:
            job.save(self._network.get_weights())
        remaining_count = self._step_count - self._state.step
        self._train_step.use_compiler = (
            supports_compilation(self._network.device)
            and remaining_count >= _MIN_STEP_COUNT_FOR_COMPILATION
        )
        worker_count = self._choose_worker_count()
        if self._train_step.use_compiler or worker_count:
            job.progress.note("The first training steps are slow if code must be compiled.")
        batches = load_batches(self._dataset, worker_count, self._state.step)
        self._objective.train()
        with (
            closing(batches),
            job.progress.task(f"Training {job.name}", remaining_count) as advance,
        ):
            for images, targets in batches:
                self._run_step(images, targets)
                self._finish_step()
                advance()
        if self._best_weights:
            weights = {name: torch.from_numpy(array) for name, array in self._best_weights.items()}
            self._network.set_weights(weights)

    def estimate_duration(self) -> float:
        """Return the seconds that `train` would take without compilation, from a few steps."""
        batches = load_batches(self._dataset, 0)
        batch = next(batches)  # the first also compiles the rain
        start_time = time.process_time()
        load_cpu_s = 0.0 if next(batches, None) is None else time.process_time() - start_time
        self._objective.train()
        self._train_step.set_lr_multiplier(0)
        is_cpu = self._network.device.type == "cpu"
        for _ in range(1 if is_cpu else _ESTIMATE_WARMUP_STEP_COUNT):
            self._runner.run_step(*batch)
        self._train_step.get_loss_totals()  # waits for the device
        start_time, step_count = time.monotonic(), 0
        while time.monotonic() - start_time < _ESTIMATE_DURATION_S:
            self._runner.run_step(*batch)
            step_count += 1
        self._train_step.get_loss_totals()
        step_s = (time.monotonic() - start_time) / step_count
        if worker_count := self._choose_worker_count():
            return max(step_s, load_cpu_s / worker_count) * self._step_count
        return (step_s + load_cpu_s / torch.get_num_threads()) * self._step_count

    def _choose_worker_count(self) -> int:
        batch_size = self._options.batch_size // self._dataset.world_size
        crop_count = (self._step_count - self._state.step) * batch_size
        return choose_worker_count(self._network.device, crop_count)

    def _run_step(self, images: Image, targets: Image) -> None:
        step = self._state.step
        # Dropout then depends on the step alone, so a resumed training repeats it.
        torch.manual_seed(hash((self._job.seed, step, self._rank)))
        progress = (step + 0.5) / self._step_count
        self._train_step.set_lr_multiplier(self._objective.get_lr_multiplier(progress))
        with report_out_of_memory(
            f"Training {self._job.name} ran out of memory on {self._network.device}. Lower "
            f"`batch_size` ({self._options.batch_size}) or `crop` ({self._options.crop})."
        ):
            self._runner.run_step(images, targets)
        self._state.step += 1

    def _finish_step(self) -> None:
        """Check for divergence, validate and write a checkpoint, each when it is due."""
        step, steps_per_epoch = self._state.step, self._dataset.steps_per_epoch
        epoch, is_epoch_end = math.ceil(step / steps_per_epoch), step % steps_per_epoch == 0
        is_check_due = self._network.device.type == "cpu" or step % _DIVERGENCE_CHECK_INTERVAL == 0
        if (is_check_due or is_epoch_end) and self._train_step.has_diverged():
            raise RainRigError(
                f"Training {self._job.name} diverged in epoch {epoch}: a loss or a gradient is not "
                "finite. The last valid checkpoints are in its `training` directory. "
                "Lower `learning_rate`."
            )
        has_validated = is_epoch_end and self._finish_epoch(epoch)
        is_checkpoint_due = time.monotonic() - self._checkpoint_time > _CHECKPOINT_INTERVAL_S
        if self._rank == 0 and (has_validated or is_checkpoint_due):
            checkpoint = create_checkpoint(self._train_step, self._state)
            if _is_finite(checkpoint) and not self._train_step.has_diverged():
                self._job.checkpoint(checkpoint)
            self._checkpoint_time = time.monotonic()

    def _finish_epoch(self, epoch: int) -> bool:
        """Log the epoch's scores, and return whether it was validated."""
        totals, steps_per_epoch = self._train_step.get_loss_totals(), self._dataset.steps_per_epoch
        scores = {name: total / steps_per_epoch for name, total in totals.items()}
        self._train_step.reset_loss_totals()
        epoch_count, sample_images = self._options.epochs, list[Image]()
        is_validation_due = self._rank == 0 and (
            epoch * _VALIDATION_COUNT // epoch_count
            > (epoch - 1) * _VALIDATION_COUNT // epoch_count
        )
        if is_validation_due:
            score = float(epoch)
            if len(self._job.holdout):
                score, sample_images = self._validate()
                scores[f"holdout {self._network.score_name}"] = score
            if score >= self._state.best_score and _is_finite(
                weights := self._network.get_weights()
            ):
                self._state.best_score, self._best_weights = score, weights
                self._job.save(weights)
        self._job.log(epoch, scores, sample_images)
        return is_validation_due

    def _validate(self) -> tuple[float, list[Image]]:
        """Return the holdout's score, and its first input, prediction and target."""
        if self._holdout is None:
            stride = math.ceil(len(self._job.holdout) / _MAX_HOLDOUT_COUNT)
            self._holdout = CachedPairs(self._job.holdout[::stride])
        pairs = parallel_map(self._holdout.__getitem__, range(len(self._holdout)))
        results = ([image, self._network.predict(image), target] for image, target in pairs)
        first_result = next(results)
        score = self._network.compute_score(
            (prediction, target) for _, prediction, target in chain([first_result], results)
        )
        self._objective.train()
        return score, first_result


def _is_finite(arrays: Mapping[str, np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())
