"""`recipes/robustness.yaml` on a tiny dataset of boxes, with models that need no torch."""

from pathlib import Path

from rainrig_core import run
from rainrig_core.cli.shortcuts import expand_shortcuts
from tests.support import write_file

PLUGIN_SOURCE = """
from pathlib import Path

import numpy as np

from rainrig_core import Dataset, Derainer, hookimpl
from tests.support.detector_plugin import BrightDetector, RectangleSample

class Rectangles(Dataset):
    box_classes = ("Traffic_Light", "pedestrian")

    def __init__(self, root: Path):
        pass

    def samples(self):
        splits = ["val"] * 8 + ["train"]
        return [RectangleSample(f"{n}.png", split, index=n) for n, split in enumerate(splits)]

class Brighten(Derainer):
    def derain(self, image):
        return np.minimum(image, 235) + 20

@hookimpl
def rainrig_datasets():
    return {"mine": Rectangles}

@hookimpl
def rainrig_derainers():
    return {"brighten": Brighten}

@hookimpl
def rainrig_detectors():
    return {"first": BrightDetector, "second": BrightDetector}
"""


def run_robustness(*detectors, **options):
    plugins = [write_file(Path("mine.py"), PLUGIN_SOURCE)]
    Path("data").mkdir(exist_ok=True)
    settings = [*expand_shortcuts("mine", None, detectors, None, plugins), "derain.use=brighten"]
    return run("robustness", data="data", settings=settings, plugins=plugins, **options)
