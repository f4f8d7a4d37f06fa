"""A training job's data in worker processes."""

import json
from pathlib import Path

import pytest

from tests.support import write_file

PLUGIN_SOURCE = """
import json, multiprocessing, pickle, zlib
from pathlib import Path
import numpy as np
from rainrig_core import Dataset, Derainer, Sample, hookimpl

class NoiseSample(Sample):
    def image(self):
        return np.random.default_rng(int(self.id)).integers(0, 256, (32, 48, 3), np.uint8)

class NoiseDataset(Dataset):
    def samples(self):
        return [NoiseSample(str(index), "train" if index else "val") for index in range(5)]

def hash_first_input(pairs):
    return zlib.crc32(pairs[0][0].tobytes())

class Probe(Derainer):
    def __init__(self, *, start_method: str = ""):
        self.start_method = start_method
    def fit(self, job):
        assert len(pickle.dumps((job.train, job.holdout, job.rain))) < 10_000
        reads = [job.train] * 4 + [job.holdout] * 2
        if self.start_method:
            with multiprocessing.get_context(self.start_method).Pool(2) as pool:
                hashes = pool.map(hash_first_input, reads, chunksize=1)
        else:
            hashes = list(map(hash_first_input, reads))
        Path("hashes.json").write_text(json.dumps([sorted(hashes[:4]), hashes[4:]]))
        job.save({"weight": np.zeros(1)})
    def load(self, path):
        pass
    def derain(self, image):
        return image

@hookimpl
def rainrig_datasets():
    return {"noise": NoiseDataset}

@hookimpl
def rainrig_derainers():
    return {"probe": Probe}
"""


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
def test_workers_draw_the_same_distinct_rain_as_the_main_process(run_recipe, start_method):
    def collect_hashes(method):
        run_recipe(
            "dataset={use: noise}",
            "passes=[{name: wet, rain: {coverage: 0.3}}]",
            f"derain={{use: probe, start_method: '{method}', train: {{rain: {{coverage: 0.3}}}}}}",
            plugins=[write_file(Path("plugin.py"), PLUGIN_SOURCE)],
            until="derain",
        )
        return json.loads(Path("hashes.json").read_text())

    train_hashes, holdout_hashes = collect_hashes(start_method)
    assert (len(set(train_hashes)), len(set(holdout_hashes))) == (4, 1)
    assert collect_hashes("") == [train_hashes, holdout_hashes]
