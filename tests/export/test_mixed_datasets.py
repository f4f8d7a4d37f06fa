"""A run of labelled, unlabelled and ready-made datasets, read back by each format's own loader."""

import io
import os
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from rainrig_core import InputError, export_run, open_run, run
from rainrig_core.export.dataset_card import _format_markdown
from tests.support import make_street_image, write_file

NAMES = ["a.b.png", "a.b.jpg", "test 1.png", "train.png", "straße.png"]
PLUGIN = """
from pathlib import Path
from rainrig_core import Dataset, Sample, hookimpl

class Custom(Dataset):
    def samples(self):
        for split in ("test_b", "night time"):
            yield Sample(f"{split}.png", split, files={"image": Path("unlabelled/train.png")})

@hookimpl
def rainrig_datasets():
    return {"custom": Custom}
"""
RECIPE = """
dataset:
  - {use: folder, name: labelled, root: labelled, labels: {classes: [road, "car\\e[31m<b>"]}}
  - {use: folder, name: unlabelled, root: unlabelled}
  - {use: pairs, name: 2024-05-01, root: pairs}
  - {use: custom}
passes: [{name: rainy, rain: {coverage: 0.3}}]
"""


@pytest.fixture
def mixed_run(mocker):
    import datasets

    mocker.patch.multiple(datasets.config, HF_HUB_OFFLINE=True, HF_UPDATE_DOWNLOAD_COUNTS=False)
    for seed, name in enumerate([*NAMES, os.fsdecode(b"caf\xe9.png")]):
        write_file(Path("unlabelled", name), make_street_image(seed, (48, 32)))
    for seed in range(3):
        write_file(Path(f"labelled/images/{seed}.png"), make_street_image(10 + seed, (64, 40)))
        write_file(Path(f"labelled/masks/{seed}.png"), np.tri(40, 64, seed, np.uint8))
    for name in ("rainy", "clean"):
        write_file(Path(f"pairs/test/{name}/0.png"), make_street_image(20, (56, 36)))
    plugins = [write_file(Path("custom.py"), PLUGIN)]
    run(write_file(Path("r.yaml"), RECIPE), out="run", plugins=plugins, until="capture")
    return {"path": "run", "plugins": plugins}


def assert_rows_match_run(rows, mixed_run):
    """Each row is a tuple of its metadata, its rainy image and its labels."""
    items = {
        (item["dataset"], item["id"].encode(errors="backslashreplace").decode()): item
        for item in open_run(**mixed_run)
    }
    assert len(rows) == len(items) == 12
    for metadata, rainy, labels in rows:
        item = items.pop((metadata["dataset"].lstrip("_"), metadata["id"]))
        assert np.array_equal(rainy, item["rainy"])
        assert np.array_equal(labels, item["labels"])
        assert labels.size == rainy.size
        assert np.max(labels) == (1 if item["dataset"] == "labelled" else 255)


@pytest.mark.parametrize("format", ["imagefolder", "webdataset"])
def test_hugging_face_loads_every_split(mixed_run, format):
    import datasets

    export_run(out="out", format=format, **mixed_run)
    dataset_dict = datasets.load_dataset("out", cache_dir="cache")
    assert set(dataset_dict) == {"train", "validation", "test", "TEST_B", "night_time"}
    suffix = ".png" * (format == "webdataset")
    rows = [row for split in dataset_dict.values() for row in split]
    assert_rows_match_run(
        [(row.get("json", row), row[f"rainy{suffix}"], row[f"labels{suffix}"]) for row in rows],
        mixed_run,
    )
    by_name = datasets.load_dataset(format, data_dir="out", cache_dir="cache")
    assert by_name["test"].num_rows == 1


def test_webdataset_has_every_key_in_every_sample(mixed_run):
    import webdataset

    export_run(out="out", format="webdataset", **mixed_run)
    shards = webdataset.WebDataset([*map(str, Path("out").glob("*.tar"))], shardshuffle=False)
    rows = shards.decode().to_tuple("json", "rainy.png", "labels.png")
    images = [(row[0], *(PIL.Image.open(io.BytesIO(data)) for data in row[1:])) for row in rows]
    assert_rows_match_run(images, mixed_run)
    card = Path("out/README.md").read_text()
    assert "Water masks and coverage are omitted" in card
    assert r"1 car\\x1b\[31m\<b\>" in card
    assert str(Path.cwd()) not in card


@pytest.mark.parametrize("format", ["pairs", "imagefolder", "webdataset"])
def test_labels_with_mismatched_size_are_rejected(mixed_run, format):
    write_file(Path("labelled/masks/1.png"), np.tri(20, 32, dtype=np.uint8))
    with pytest.raises(InputError, match="1.png: the size of its labels is 32x20"):
        export_run(out="out", format=format, **mixed_run)
    assert not Path("out").exists()


def test_card_omits_directories_of_device_paths():
    options = {"port": "/home/user/tty0", "profile": "C:\\Users\\user\\a.icc", "shutter": "1/60"}
    assert _format_markdown(options) == "port tty0, profile a.icc, shutter 1/60"
