"""Training throughput against a plain PyTorch loop, on the accelerator if there is one.

Both loops train the same network on the same crops of images in memory, with the same simulated
rain. The plain loop is that of PyTorch's tutorials: float32, AdamW, and a `DataLoader` with pinned
memory and as many workers as RainRig uses. Rates exclude start-up, which is reported separately.
"""

import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from rainrig_core import Progress
from rainrig_core.interfaces.weather import WeightedWeather
from rainrig_core.rain.crop_rain import CropRain
from rainrig_plugins.derain.compact.plugin import Compact
from rainrig_plugins.derain.pix2pixhd.plugin import Pix2PixHd
from rainrig_plugins.training.augmentation import sample_crop
from rainrig_plugins.training.dataloader import choose_worker_count
from rainrig_plugins.training.devices import resolve_device
from tests.benchmarks import load_images, measure_seconds
from tests.support.training import create_job

RAIN = CropRain(0, [WeightedWeather()])
MAX_PLAIN_STEP_COUNT = 300


class StepTimer(Progress):
    def __init__(self):
        self.start_time, self.step_times = time.perf_counter(), []

    def record_step(self):
        self.step_times.append(time.perf_counter())

    @contextmanager
    def task(self, label, total):
        yield self.record_step

    def summarize(self, batch_size):
        """The first fifth is start-up, and the last step includes writing the model."""
        step_times = self.step_times[len(self.step_times) // 5 : -1]
        step_s = (step_times[-1] - step_times[0]) / (len(step_times) - 1)
        total_s = self.step_times[-1] - self.start_time
        return {
            "crops_per_s": batch_size / step_s,
            "overhead_s": total_s - step_s * len(self.step_times),
        }


class PlainDataset(torch.utils.data.Dataset):
    def __init__(self, pairs, options, length):
        self.pairs, self.options, self.length = pairs, options, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        return sample_crop(self.pairs, index % len(self.pairs), self.options, RAIN, rng, index)


def use_torch_convolutions(network):
    """Undo RainRig's faster layers, so that `network` is plain PyTorch."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.__class__ = torch.nn.Conv2d
    return network


def train_plain(model, pairs, options, step_count):
    device, timer = resolve_device(), StepTimer()
    objective = use_torch_convolutions(model.build()).create_objective(options).to(device).train()
    optimizer = torch.optim.AdamW(value for value in objective.parameters() if value.requires_grad)
    worker_count = choose_worker_count(device, step_count * options.batch_size)
    loader = torch.utils.data.DataLoader(
        PlainDataset(pairs, options, min(step_count, MAX_PLAIN_STEP_COUNT) * options.batch_size),
        options.batch_size,
        num_workers=worker_count,
        pin_memory=device.type == "cuda",
    )
    for images, targets in loader:
        images = images.to(device).permute(0, 3, 1, 2).contiguous() / 255
        optimizer.zero_grad()
        loss = sum(objective(images, targets.to(device)).values())
        loss.backward()
        optimizer.step()
        loss.item()
        timer.record_step()
    return timer.summarize(options.batch_size)


def compare_training(model, step_count, **options):
    """Train for `step_count` steps, which is a multiple of 10 and at most 2,560."""
    options |= {"epochs": 1, "crops_per_picture": step_count // 10}
    pairs = [(image, image) for image in load_images(10 * options["batch_size"], (800, 600))]
    RAIN(pairs[0][0], 0)  # compiles the simulator
    plain = train_plain(model, pairs, model.train_options(**options), step_count)
    timer = StepTimer()
    model.fit(create_job(pairs, options=options, rain=RAIN, progress=timer))
    optimized = timer.summarize(options["batch_size"])
    ratio = optimized["crops_per_s"] / plain["crops_per_s"]
    return {"device": resolve_device().type, "plain": plain, "rainrig": optimized, "ratio": ratio}


def measure_compact(step_count=None, batch_size=8, crop=256, **model_options):
    """The defaults are a recipe's. On a GPU, 2,000 steps or more are compiled."""
    step_count = step_count or (30 if resolve_device().type == "cpu" else 2000)
    return compare_training(Compact(**model_options), step_count, batch_size=batch_size, crop=crop)


def measure_pix2pixhd():
    """The perceptual loss is left out, so that nothing is downloaded."""
    is_cpu, model = resolve_device().type == "cpu", Pix2PixHd()
    step_count, crop, size = (10, 128, (512, 256)) if is_cpu else (300, 512, (2048, 1024))
    training = compare_training(model, step_count, batch_size=1, crop=crop, lambda_perc=0)
    image, network = next(load_images(1, size)), model.build().to(resolve_device()).eval()

    @torch.no_grad()
    def predict_plain(image):
        batch = torch.from_numpy(image).to(resolve_device()).permute(2, 0, 1)[None].contiguous()
        return (255 * network(batch / 255)[0]).clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()

    plain_s, rainrig_s = (
        measure_seconds(partial(run, image), 5) for run in (predict_plain, model.derain)
    )
    return {"training": training, "inference_ratio": plain_s / rainrig_s}
