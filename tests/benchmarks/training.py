"""Training through a recipe, against a plain float32 loop over the same number of crops."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from rainrig_core import read_image, run
from rainrig_core.simulation.streets import draw_street
from rainrig_plugins.training.devices import resolve_device
from tests.benchmarks.comparison import OUTPUT_DIRECTORY, Comparison, create_image_directory
from tests.benchmarks.models import create_untrained_model
from tests.benchmarks.throughput import use_torch_convolutions
from tests.support import write_file

BATCH_SIZE, CROPS_PER_IMAGE = 8, 4
RECIPES = {
    "compact": "dataset: {{use: pairs, root: {root}}}\nderain: {{use: compact, weights: null, ",
    "unet": "dataset: {{use: folder, root: {root}, labels: cityscapes}}\nsegment: {{use: unet, ",
}


def create_recipe_comparisons():
    """The recipe also validates on a holdout, writes checkpoints and evaluates."""
    for image_count, size, crop, epochs in [(11, (800, 450), 128, 8), (22, (2560, 1440), 256, 4)]:
        _, paths, name = create_image_directory(image_count, size, ".png")
        root = Path(f"dataset{image_count}")
        for index, path in enumerate(paths):
            split, image = "train" if index else "val", read_image(path)
            labels = draw_street(size, np.random.default_rng(index))[1]
            sides = {"images": image, "masks": labels, "clean": image, "rainy": image // 2}
            for side, content in sides.items():
                write_file(root / split / side / path.name, content)
        train_count = round(0.9 * (image_count - 1))
        for use, kind, sides in [
            ("compact", "derainer", ("rainy", "clean")),
            ("unet", "segmenter", ("images", "masks")),
        ]:
            train = f"train: {{epochs: {epochs}, crop: {crop}}}}}"
            recipe = write_file(
                Path(f"{use}{image_count}.yaml"), RECIPES[use].format(root=root) + train
            )
            pairs = [[root / "train" / side / item.name for side in sides] for item in paths[1:]]
            network = use_torch_convolutions(create_untrained_model(kind, use)[0])
            baseline = partial(_train_plain, network, pairs[:train_count], crop, epochs)
            yield Comparison(
                f"training `{use}`",
                "a plain float32 loop",
                f"{name}, {epochs} epochs",
                baseline,
                partial(run, recipe, out=OUTPUT_DIRECTORY),
                ["run", recipe, "--out", OUTPUT_DIRECTORY],
                "cv2, torch",
            )


def _train_plain(network, pairs, crop, epochs):
    optimizer, rng = torch.optim.AdamW(network.train().parameters()), np.random.default_rng(0)
    for _ in range(epochs):
        crops = []
        for image, target in pairs:
            image, target = cv2.imread(image), cv2.imread(target, cv2.IMREAD_UNCHANGED)
            for top, left in rng.integers(
                0, np.subtract(image.shape[:2], crop), (CROPS_PER_IMAGE, 2)
            ):
                crops.append(
                    [item[top : top + crop, left : left + crop] for item in (image, target)]
                )
        for start in range(0, len(crops), BATCH_SIZE):
            inputs, targets = _collate_pairs(crops[start : start + BATCH_SIZE])
            optimizer.zero_grad()
            network.loss(network(inputs), targets).backward()
            optimizer.step()


def _collate_pairs(pairs):
    inputs, targets = (
        torch.from_numpy(np.stack(side)).to(resolve_device()) for side in zip(*pairs, strict=True)
    )
    return inputs.permute(0, 3, 1, 2).contiguous() / 255, targets
