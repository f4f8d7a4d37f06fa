"""Loading the batches of a `CropDataset` with a `DataLoader`."""

import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from rainrig_core import Image, RainRigError
from rainrig_plugins.training.dataset import CropDataset, Pair
from rainrig_plugins.training.shared_memory import SharedBuffer

_MAX_WORKER_COUNT = 32
_MIN_CROP_COUNT_FOR_WORKERS = 2000  # fewer load in less time than it takes to start workers
_PREFETCH_FACTOR = 2
_MAX_RING_BUFFER_BYTES = 4 * 1024**3


def choose_worker_count(device: torch.device, crop_count: int) -> int:
    """Return the number of worker processes for loading `crop_count` crops in one rank."""
    if crop_count < _MIN_CROP_COUNT_FOR_WORKERS:
        return 0
    cpu_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cpu_count //= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    # A network on the CPU needs nearly all cores itself.
    worker_count = cpu_count // 8 if device.type == "cpu" else cpu_count - 1
    return min(max(worker_count, 0), _MAX_WORKER_COUNT)


def load_batches(dataset: CropDataset, worker_count: int, first_step: int = 0) -> Generator[Pair]:
    """Yield the uint8 (inputs, targets) of each step from `first_step` to the last epoch's end.

    The batches do not depend on `get_worker_count`. Each is valid until the next is requested.
    """
    first_index, skip_count = dataset.locate_step(first_step)
    if worker_count and not _is_picklable(dataset):
        worker_count = 0
    collator = _Collator(dataset, worker_count * _PREFETCH_FACTOR + 1 if worker_count else 0)
    worker_options: dict[str, Any] = {}
    if worker_count:
        dataset.pairs.share_memory()
        worker_options = {
            "multiprocessing_context": _get_process_context(dataset),
            "prefetch_factor": _PREFETCH_FACTOR,
            "worker_init_fn": _initialize_worker,
        }
    loader = DataLoader(
        collator,
        batch_size=None,
        sampler=range(first_index, len(dataset)),
        num_workers=worker_count,
        collate_fn=_return_unchanged,
        generator=torch.Generator(),
        **worker_options,
    )
    with _hide_main_module():
        groups = iter(loader)
    try:
        for group in groups:
            if isinstance(group, RainRigError):
                raise group
            for inputs, targets in group[skip_count:]:
                yield collator.get_array(inputs), collator.get_array(targets)
            skip_count = 0
    finally:
        del groups  # stops the workers, even if a traceback keeps this frame alive


class _ArrayReference(NamedTuple):
    offset: int
    shape: tuple[int, ...]


type _Collated = Image | _ArrayReference


class _Collator(Dataset[list[list[_Collated]] | RainRigError]):
    """Stacks crops directly into a ring buffer that has a slot for each group in flight.

    `DataLoader` would allocate new shared memory for every batch. A batch that does not fit in
    its slot is returned by value.
    """

    def __init__(self, dataset: CropDataset, slot_count: int) -> None:
        self._dataset, self._slot_count = dataset, max(slot_count, 1)
        crop_count = dataset.group_size * dataset.options.batch_size // dataset.world_size
        group_bytes = crop_count * 2 * 3 * (dataset.input_size or dataset.options.crop) ** 2
        self._slot_bytes = slot_count and min(group_bytes, _MAX_RING_BUFFER_BYTES // slot_count)
        self._buffer = SharedBuffer(slot_count * self._slot_bytes) if slot_count else None

    def __getitem__(self, index: int) -> list[list[_Collated]] | RainRigError:
        try:
            batches = self._dataset[index]
        except RainRigError as error:
            return error  # `DataLoader` would put the worker's traceback in its message
        offset = index % self._slot_count * self._slot_bytes
        end, group = offset + self._slot_bytes, list[list[_Collated]]()
        for batch in batches:
            group.append([])
            for crops in zip(*batch, strict=True):
                shape = (len(crops), *np.max([crop.shape for crop in crops], axis=0).tolist())
                reference, offset = _ArrayReference(offset, shape), offset + int(np.prod(shape))
                collated = reference if offset <= end else np.empty(shape, np.uint8)
                _stack_crops(crops, self.get_array(collated))
                group[-1].append(collated)
        return group

    def get_array(self, collated: _Collated) -> Image:
        if isinstance(collated, np.ndarray):
            return collated
        assert self._buffer is not None
        return self._buffer.get_view(*collated)


def _stack_crops(crops: Sequence[Image], output: Image) -> None:
    """Copy `crops` to `output`. Crops of small images are padded by reflection."""
    for crop, row in zip(crops, output, strict=True):
        if crop.shape == row.shape:
            row[...] = crop
        else:
            padding = [(0, size) for size in np.subtract(row.shape, crop.shape)]
            row[...] = np.pad(crop, padding, "symmetric")


def _return_unchanged[Item](item: Item) -> Item:
    return item


def _get_process_context(dataset: CropDataset) -> multiprocessing.context.BaseContext:
    """Avoid `fork`: it would share the parent's video decoders, locks and thread pools."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, type(dataset.pairs.source).__module__])
    return context


@contextmanager
def _hide_main_module() -> Iterator[None]:
    """Keep workers from running the user's script, which need not have a `__main__` guard."""
    main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module


def _is_picklable(dataset: CropDataset) -> bool:
    """Return False for data that refers to closures or to classes of the user's script."""
    try:
        with _hide_main_module():
            pickle.dumps((dataset.pairs.source, dataset.rain, dataset.options))
    except pickle.PicklingError, AttributeError, TypeError:
        return False
    return True


def _initialize_worker(worker_index: int) -> None:
    cv2.setNumThreads(0)
    threadpool_limits(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Torch's own watchdog monitors the fork server, which outlives a killed training."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
