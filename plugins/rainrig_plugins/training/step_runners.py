"""Copying each batch to the device and running a `TrainStep` on it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from rainrig_core import Image
from rainrig_plugins.training.devices import warn_of_eager_fallback
from rainrig_plugins.training.distributed import get_world_size
from rainrig_plugins.training.train_step import TrainStep

_WARMUP_STEP_COUNT = 3
_MAX_QUEUED_STEP_COUNT = 3


class StepRunner:
    """Runs `train_step` in eager mode, on any device."""

    def __init__(self, train_step: TrainStep) -> None:
        self._train_step, self._device = train_step, train_step.device

    def run_step(self, images: Image, targets: Image) -> None:
        """Train on one batch. The arrays may be overwritten after the call."""
        self._train_step(*(torch.from_numpy(array).to(self._device) for array in (images, targets)))


class CudaStepRunner(StepRunner):
    """Overlaps copies with computation, and replays a static network's step as a CUDA graph."""

    def __init__(self, train_step: TrainStep) -> None:
        super().__init__(train_step)
        self._copy_stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        self._capture_stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        self._queued_steps: deque[torch.cuda.Event] = deque()
        self._use_graph = train_step.objective.network.is_static and get_world_size() == 1
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static_batch: list[Tensor] = []
        self._warmup_count = 0

    def run_step(self, images: Image, targets: Image) -> None:
        batch = [self._copy_to_device(array) for array in (images, targets)]
        stream = torch.cuda.current_stream()
        stream.wait_stream(self._copy_stream)
        self._static_batch = self._static_batch or [torch.empty_like(tensor) for tensor in batch]
        if batch[0].shape != self._static_batch[0].shape:
            self._train_step(*batch)
        elif self._use_graph:
            for static_tensor, tensor in zip(self._static_batch, batch, strict=True):
                static_tensor.copy_(tensor)
            self._run_static_step()
        else:
            with _autotune_convolutions():
                self._train_step(*batch)
        # Each queued step holds a pinned batch, so the host must not run far ahead.
        self._queued_steps.append(stream.record_event())
        if len(self._queued_steps) > _MAX_QUEUED_STEP_COUNT:
            self._queued_steps.popleft().synchronize()

    def _copy_to_device(self, array: Image) -> Tensor:
        pinned = torch.empty(array.shape, dtype=torch.uint8, pin_memory=True)
        pinned.numpy()[...] = array  # on one thread, since the other cores load data
        with torch.cuda.stream(self._copy_stream):
            tensor = pinned.to(self._device, non_blocking=True)
        tensor.record_stream(torch.cuda.current_stream())
        return tensor

    def _run_static_step(self) -> None:
        if self._graph is not None:
            self._graph.replay()
        elif self._warmup_count < _WARMUP_STEP_COUNT:
            # Compilation, autotuning and the optimizers' allocations must precede the capture.
            self._warmup_count += 1
            with self._use_capture_stream():
                self._train_step(*self._static_batch)
        else:
            try:
                self._graph = self._capture_graph()
            except RuntimeError as error:
                self._use_graph = False
                warn_of_eager_fallback("CUDA graph capture", error)
                self._train_step(*self._static_batch)
            else:
                self._graph.replay()  # a capture records the step without running it

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        optimizers, graph = self._train_step.optimizers, torch.cuda.CUDAGraph()
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        for group in groups:
            # A float would be frozen into the graph.
            group["lr"] = torch.tensor(float(group["lr"]), device=self._device)
            group["capturable"] = True
        self._train_step.objective.zero_grad()
        try:
            with (
                self._use_capture_stream(),
                torch.cuda.graph(
                    graph, stream=self._capture_stream, capture_error_mode="thread_local"
                ),
            ):
                self._train_step(*self._static_batch)
        finally:
            for group in groups:
                group["capturable"] = False  # or Adam warns when it runs outside the graph
        return graph

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        """Switch streams with a full synchronization, so that no memory is reused too early."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._capture_stream), _autotune_convolutions():
            yield
        torch.cuda.synchronize()


def create_step_runner(train_step: TrainStep) -> StepRunner:
    """Return the fastest runner for the device of `train_step`."""
    return (CudaStepRunner if train_step.device.type == "cuda" else StepRunner)(train_step)


@contextmanager
def _autotune_convolutions() -> Iterator[None]:
    """Enable cuDNN's benchmark. It takes seconds for each new shape, so validation avoids it."""
    was_enabled, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_enabled
