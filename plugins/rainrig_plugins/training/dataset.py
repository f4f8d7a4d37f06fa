"""Batches of random crops. Each crop is a function of the seed, the epoch and its position."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from rainrig_core import Image, RainOnCrop, parallel_map
from rainrig_plugins.training.augmentation import sample_crop
from rainrig_plugins.training.options import TrainOptions
from rainrig_plugins.training.shared_memory import SharedArrays

type Pair = tuple[Image, Image]
"""An input image and its target, or a batch of each."""

MAX_CACHE_BYTES = 2 * 1024**3
_MAX_CROPS_PER_READ = 4


class CachedPairs(Sequence[Pair]):
    """Holds in memory the first pairs that fit in `max_bytes`, and reads the others on demand."""

    def __init__(self, pairs: Sequence[Pair], max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.source = pairs
        self._array_indexes: list[tuple[int, int]] = []
        arrays: list[Image] = []
        with closing(
            parallel_map(pairs.__getitem__, range(len(pairs) if max_bytes else 0))
        ) as read:
            for image, target in read:
                # With simulated rain the input is the target, so one copy serves as both.
                distinct = [image] if np.array_equal(image, target) else [image, target]
                max_bytes -= sum(array.nbytes for array in distinct)
                if max_bytes < 0:
                    break
                self._array_indexes.append((len(arrays), len(arrays) + len(distinct) - 1))
                arrays += distinct
        self._arrays: list[Image] | SharedArrays = arrays

    @property
    def is_complete(self) -> bool:
        """Whether every pair is in memory."""
        return len(self._array_indexes) == len(self.source)

    def share_memory(self) -> None:
        """Move the cache to shared memory, so that worker processes do not copy it."""
        if isinstance(self._arrays, list):
            self._arrays = SharedArrays(self._arrays)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Pair:  # type: ignore[override]
        if index >= len(self._array_indexes):
            return self.source[index]
        image_index, target_index = self._array_indexes[index]
        return self._arrays[image_index], self._arrays[target_index]


@dataclass
class _MemoizedPairs(Sequence[Pair]):
    pairs: Sequence[Pair]
    memo: dict[int, Pair] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Pair:  # type: ignore[override]
        if index not in self.memo:
            self.memo[index] = self.pairs[index]
        return self.memo[index]


@dataclass
class CropDataset(Dataset[list[list[Pair]]]):
    """All epochs of a training. An item is a group of batches, each a list of this rank's crops.

    The batches of a group are crops of the same images, so that an image that is not cached is
    decoded once for several crops. If all images are cached, a group is a single batch.
    """

    pairs: CachedPairs
    options: TrainOptions
    seed: int = 0
    rain: RainOnCrop | None = None
    input_size: int | None = None
    """If set, each image is resized to a square of this side instead of being cropped."""
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        crop_count = self.options.crops_per_picture
        max_group_size = 1 if self.pairs.is_complete else _MAX_CROPS_PER_READ
        self.group_size = max(n for n in range(1, max_group_size + 1) if crop_count % n == 0)
        self.steps_per_epoch = math.ceil(len(self.pairs) * crop_count / self.options.batch_size)
        self._groups_per_epoch = math.ceil(self.steps_per_epoch / self.group_size)
        self._order_by_epoch: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return self.options.epochs * self._groups_per_epoch

    def __getitem__(self, index: int) -> list[list[Pair]]:
        epoch_index, group_index = divmod(index, self._groups_per_epoch)
        epoch, batch_size = epoch_index + 1, self.options.batch_size
        first_step = group_index * self.group_size
        batches = [
            range(step * batch_size + self.rank, (step + 1) * batch_size, self.world_size)
            for step in range(first_step, min(first_step + self.group_size, self.steps_per_epoch))
        ]
        order, positions_by_image = self._get_image_order(epoch), defaultdict(list)
        for batch in batches:
            for position in batch:
                positions_by_image[int(order[position])].append(position)
        sample, crops = partial(self._sample_crops, epoch), dict[int, Pair]()
        map_images = map if get_worker_info() else parallel_map
        for image_crops in map_images(sample, positions_by_image.items()):
            crops |= image_crops
        return [[crops[position] for position in batch] for batch in batches]

    def locate_step(self, step: int) -> tuple[int, int]:
        """Return the index of the group that has the batch of `step`, and its index in that."""
        epoch_index, epoch_step = divmod(step, self.steps_per_epoch)
        group_index, batch_index = divmod(epoch_step, self.group_size)
        return epoch_index * self._groups_per_epoch + group_index, batch_index

    def _get_image_order(self, epoch: int) -> np.ndarray:
        """Return the image index at each position of `epoch`, padded to whole batches."""
        if epoch not in self._order_by_epoch:
            rng, batch_size = self._create_rng(epoch), self.options.batch_size
            read_count = self.options.crops_per_picture // self.group_size
            reads = np.concatenate([rng.permutation(len(self.pairs)) for _ in range(read_count)])
            groups = np.split(reads, range(batch_size, len(reads), batch_size))
            order = np.concatenate([np.tile(group, self.group_size) for group in groups])
            self._order_by_epoch = {epoch: np.resize(order, self.steps_per_epoch * batch_size)}
        return self._order_by_epoch[epoch]

    def _sample_crops(self, epoch: int, request: tuple[int, list[int]]) -> dict[int, Pair]:
        image_index, positions = request
        sample = partial(sample_crop, _MemoizedPairs(self.pairs), image_index, self.options)
        return {
            position: sample(
                self.rain, self._create_rng(epoch, position + 1), (epoch, position), self.input_size
            )
            for position in positions
        }

    def _create_rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**63, *key])
