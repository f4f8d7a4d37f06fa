import multiprocessing
import os
import select
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rainrig_core import InputError, read_image
from rainrig_core.models.training_pairs import LazyPairs
from rainrig_plugins.training import TrainOptions, dataloader
from rainrig_plugins.training.dataloader import choose_worker_count, load_batches
from rainrig_plugins.training.dataset import CachedPairs, CropDataset
from tests.support import make_street_image, write_file
from tests.support.training import create_darkened_pairs


def collect_batches(dataset, worker_count=0, first_step=0):
    batches = load_batches(dataset, worker_count, first_step)
    return [(images.copy(), targets.copy()) for images, targets in batches]


def create_mixed_size_dataset(max_cache_bytes):
    images = [make_street_image(seed, (40 + seed, 90 - seed)) for seed in range(41)]
    pairs = CachedPairs([(image, image[..., 0]) for image in images], max_cache_bytes)
    return CropDataset(pairs, TrainOptions(epochs=2, crop=64, batch_size=5))


@pytest.mark.parametrize("max_cache_bytes", [0, 100_000, 10**9])
def test_inputs_and_targets_stay_aligned_for_any_cache_size(max_cache_bytes):
    dataset = create_mixed_size_dataset(max_cache_bytes)
    batches = collect_batches(dataset)
    assert dataset.steps_per_epoch == 33
    assert [len(images) for images, _ in batches] == [5] * 66
    assert all(np.array_equal(images[..., 0], targets) for images, targets in batches)
    for first_step in (1, 32, 33, 38):
        np.testing.assert_equal(collect_batches(dataset, 0, first_step), batches[first_step:])


@pytest.mark.parametrize(("max_cache_bytes", "expected_read_count"), [(0, 2 * 12), (10**9, 12)])
def test_an_epoch_crops_each_image_equally_often_with_few_reads(
    max_cache_bytes, expected_read_count
):
    read_indexes = []

    def read_pair(index):
        read_indexes.append(index)
        return (np.full((16, 16, 3), index, np.uint8),) * 2

    pairs = CachedPairs(LazyPairs(range(12), read_pair), max_cache_bytes)
    options = TrainOptions(epochs=1, crops_per_picture=8, batch_size=4)
    batches = [images[:, 0, 0, 0] for images, _ in collect_batches(CropDataset(pairs, options))]
    assert np.bincount(np.concatenate(batches)).tolist() == [8] * 12
    assert all(len(set(batch)) == 4 for batch in batches)
    assert len(read_indexes) == expected_read_count


@pytest.mark.parametrize(
    ("max_cache_bytes", "ring_buffer_bytes"), [(10**9, 10**9), (100_000, 1_000_000)]
)
def test_batches_do_not_depend_on_the_worker_count(mocker, max_cache_bytes, ring_buffer_bytes):
    mocker.patch.object(dataloader, "_MAX_RING_BUFFER_BYTES", ring_buffer_bytes)
    dataset = create_mixed_size_dataset(max_cache_bytes)
    expected_batches = collect_batches(dataset)[3:]
    process_count = len(multiprocessing.active_children())
    batches = load_batches(dataset, 2, 3)
    for expected_batch in expected_batches[:-10]:
        np.testing.assert_equal(next(batches), expected_batch)
    assert len(multiprocessing.active_children()) == process_count + 2
    batches.close()
    assert len(multiprocessing.active_children()) == process_count


def test_an_error_in_a_worker_keeps_its_message():
    pairs = CachedPairs(LazyPairs([Path("absent.png").resolve()], read_image), 0)
    with pytest.raises(InputError, match="absent.png") as raised:
        collect_batches(CropDataset(pairs, TrainOptions()), 1)
    assert "Traceback" not in str(raised.value)


def test_unpicklable_data_is_loaded_without_workers():
    pairs = CachedPairs(create_darkened_pairs([0]))
    rain = SimpleNamespace(render_pair=lambda crop, target, *_: (crop // 2, target))
    dataset = CropDataset(pairs, TrainOptions(epochs=1), rain=rain)
    np.testing.assert_equal(collect_batches(dataset, 2), collect_batches(dataset))


UNGUARDED_SCRIPT = """
import os, signal
import numpy as np
from rainrig_plugins.training import TrainOptions
from rainrig_plugins.training.dataloader import load_batches
from rainrig_plugins.training.dataset import CachedPairs, CropDataset

pairs = CachedPairs([(np.zeros((16, 16, 3), np.uint8),) * 2])
batches = load_batches(CropDataset(pairs, TrainOptions()), 2)
print(next(batches)[0].shape, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_do_not_run_the_script_and_exit_when_it_is_killed():
    script = write_file(Path("script.py"), UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"(8, 16, 16, 3)\n"
        process.wait()
        # The pipe reaches its end only when every process that inherited it has exited.
        assert select.select([process.stdout], [], [], 30)[0]
        assert os.read(process.stdout.fileno(), 100) == b""


@pytest.mark.parametrize(
    ("device", "cpu_count", "crop_count", "expected_count"),
    [("cuda", 16, 10**6, 15), ("cuda", 16, 100, 0), ("cpu", 2, 10**6, 0), ("cpu", 32, 10**6, 4)],
)
def test_the_worker_count_fits_the_cores_and_the_job(
    mocker, device, cpu_count, crop_count, expected_count
):
    mocker.patch("os.sched_getaffinity", return_value=range(cpu_count))
    assert choose_worker_count(torch.device(device), crop_count) == expected_count


def test_ranks_partition_the_batches_of_a_single_process():
    pairs = CachedPairs(create_darkened_pairs(range(5)))
    options = TrainOptions(epochs=2, crop=32, batch_size=4, jitter=1)

    def collect_images(**ranks):
        batches = collect_batches(CropDataset(pairs, options, **ranks), first_step=1)
        return np.concatenate([images for images, _ in batches])

    for rank in (0, 1):
        assert np.array_equal(collect_images()[rank::2], collect_images(rank=rank, world_size=2))


def test_jitter_transforms_an_image_and_its_labels_together():
    blocks = np.random.default_rng(0).integers(0, 2, (8, 10))
    labels = np.kron(blocks, np.ones((16, 16))).astype(np.uint8)
    pairs = CachedPairs([(np.dstack([labels * 255] * 3), labels)])
    options = TrainOptions(epochs=1, crop=48, jitter=1, crops_per_picture=64)
    for images, targets in collect_batches(CropDataset(pairs, options)):
        assert set(np.unique(targets)) == {0, 1}
        assert np.mean((images.mean(-1) > 90) == targets) > 0.95


def test_rain_receives_the_crops_fraction_of_the_image():
    fractions = []

    def record_fraction(crop, target, key, fraction):
        fractions.append(fraction)
        return crop, target

    rain = SimpleNamespace(render_pair=record_fraction)
    options = TrainOptions(epochs=1, crop=48, crops_per_picture=200, dry=0.5)
    collect_batches(CropDataset(CachedPairs([(make_street_image(0),) * 2]), options, rain=rain))
    assert set(fractions) == {48 / 192}
    assert 70 < len(fractions) < 130
