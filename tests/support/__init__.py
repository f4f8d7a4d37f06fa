"""Helpers shared by the tests and the benchmarks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from rainrig_core import Progress
from rainrig_core.media import encode_image, write_atomically
from rainrig_core.simulation.streets import draw_street

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # disables its version check over the network

PROJECT_ROOT = Path(__file__).parents[2]
SHARED_DATA = PROJECT_ROOT.parent / "shared" / "data"
CLI_COMMAND = [sys.executable, "-m", "rainrig_core.cli"]

LOOPBACK_CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
"""For a Dask `LocalCluster`."""
requires_real_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason=f"no real data at {SHARED_DATA}"
)

SMALL_RECIPE = """\
dataset: {use: simulated, train: 6, val: 3, width: 192, height: 96}
rig: simulated_small
passes:
  - name: clear
  - name: rainy
    spray: {regime: random}
"""


class RecordingProgress(Progress):
    """Records progress events. With `on_request`, it calls that and confirms each request."""

    def __init__(self, on_request=None):
        self.notes, self.warnings, self.requests, self.tasks = [], [], [], []
        self._on_request = on_request

    def note(self, text):
        self.notes.append(text)

    def warn(self, text):
        self.warnings.append(text)

    def ask(self, request):
        self.requests.append(request)
        if self._on_request:
            self._on_request()
        return self._on_request is not None

    def task(self, label, total):
        self.tasks.append(label)
        return super().task(label, total)


def make_street_image(seed, size=(192, 96)):
    return draw_street(size, np.random.default_rng(seed))[0]


def write_file(path, content):
    """Write `content` to `path`: text, or an image in the format of the path's suffix."""
    write_atomically(
        path,
        content.encode()
        if isinstance(content, str)
        else encode_image(content, path.suffix.lower()),
    )
    return path


def read_frame_records(run_directory):
    return [json.loads(line) for line in (run_directory / "frames.jsonl").read_text().splitlines()]


def run_cli(*arguments, **options):
    return subprocess.run(
        [*CLI_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def measure_misalignment_px(image, source, mask=None):
    """Return the RMS shift between `image` and `source`, from a gradient fit in each tile."""
    captured, displayed = (
        cv2.GaussianBlur(array.mean(-1, dtype=np.float32), (0, 0), 1) for array in (image, source)
    )
    gradient = np.dstack(np.gradient(displayed))
    is_usable = (
        np.ones(captured.shape, bool)
        if mask is None
        else cv2.dilate(mask, np.ones((7, 7), np.uint8)) == 0
    )
    shifts = []
    for rows in np.array_split(np.arange(4, len(captured) - 4), 3):
        for columns in np.array_split(np.arange(4, captured.shape[1] - 4), 4):
            tile = np.ix_(rows, columns)
            tile_mask = is_usable[tile]
            terms = np.column_stack(
                [gradient[tile][tile_mask], displayed[tile][tile_mask], np.ones(tile_mask.sum())]
            )
            if np.linalg.eigvalsh(terms[:, :2].T @ terms[:, :2])[0] > 3000:
                shifts.append(np.linalg.lstsq(terms, captured[tile][tile_mask])[0][:2])
    return float(np.sqrt(np.mean(np.sum(np.square(shifts), axis=1))))


def require_pretrained_weights(name):
    """Return a mark that skips a test if timm's `name` is unavailable when the test starts."""
    condition = f"__import__('tests.support').support.are_pretrained_weights_missing({name!r})"
    return pytest.mark.skipif(condition, reason=f"timm/{name} can't be downloaded")


def are_pretrained_weights_missing(name):
    from rainrig_plugins.training.pretrained import check_pretrained_weights

    return bool(check_pretrained_weights(name, None, "test"))


def write_onnx_model(operation, constant=None, **attributes):
    """Write an ONNX model whose only node is `operation`, and return its path."""
    from onnx import TensorProto, helper, numpy_helper

    constants = [] if constant is None else [numpy_helper.from_array(np.asarray(constant), "k")]
    node = helper.make_node(
        operation, ["x", *(tensor.name for tensor in constants)], ["y"], **attributes
    )
    output_type = TensorProto.INT64 if operation == "ArgMax" else TensorProto.FLOAT
    inputs_and_outputs = [
        [helper.make_tensor_value_info(*name_and_type, None)]
        for name_and_type in (("x", TensorProto.FLOAT), ("y", output_type))
    ]
    graph = helper.make_graph([node], "test", *inputs_and_outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    write_atomically(path := Path(f"{operation}.onnx"), model.SerializeToString())
    return path


def load_cityscapes_scorer(scores_file="scores.json"):
    """Return the reference scorer, without logging or instance scores, which fail on NumPy 2.4."""
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling

    vars(evalPixelLevelSemanticLabeling.args).update(
        quiet=True, evalInstLevelScore=False, JSONOutput=False, exportFile=str(scores_file)
    )
    return evalPixelLevelSemanticLabeling
