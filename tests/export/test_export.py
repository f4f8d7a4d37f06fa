"""Exports, read back by each format's third-party loader."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

from rainrig_core import InputError, export_run, open_run, psnr, read_image, run
from rainrig_plugins.datasets.folder import FolderDataset
from rainrig_plugins.datasets.pairs import PairsDataset
from tests.support import (
    SHARED_DATA,
    dataset_layouts,
    load_cityscapes_scorer,
    make_street_image,
    requires_real_data,
    run_cli,
    write_file,
)


def render_run(dataset, passes="[{name: rainy, rain: {coverage: 0.3}}]"):
    return run(
        write_file(Path("r.yaml"), f"dataset: {dataset}\npasses: {passes}"), out="run"
    ).folder


def read_tree(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_items_are_aligned_and_batch_in_a_dataloader(captured_directory):
    run_dataset = open_run(captured_directory, split="val")
    loader = torch.utils.data.DataLoader(
        run_dataset, batch_size=3, num_workers=1, multiprocessing_context="spawn"
    )
    (batch,) = loader
    assert (batch["id"][1], batch["rainy"].shape, batch["labels"].shape) == (
        "val/000001",
        (3, 96, 192, 3),
        (3, 96, 192),
    )
    original, clear, rainy, mask = (
        batch[key][1].numpy() for key in ("original", "clear", "rainy", "mask")
    )
    assert psnr(clear, original) > 35 > psnr(rainy, original)
    errors = np.abs(rainy.astype(int) - original).mean(-1)
    assert errors[mask > 0].mean() > 3 * errors[mask == 0].mean()
    assert [
        len(open_run(captured_directory)),
        len(open_run(captured_directory, passes="clear")),
    ] == [9, 9]
    with pytest.raises(InputError, match="no split 'vall'. Did you mean 'val'"):
        open_run(captured_directory, split="vall")


def test_moved_source_is_accepted_and_modified_source_is_rejected(tmp_path):
    for name, seed in [("a.png", 0), ("b.png", 1)]:
        write_file(tmp_path / "data" / name, make_street_image(seed))
    run_directory = render_run(
        "{use: folder, root: data}", "[{name: rainy, rain: any, repeats: 2}]"
    )
    shutil.move("data", "moved")
    with pytest.raises(InputError, match="no longer at"):
        open_run(run_directory)
    assert [(item["id"], item["pass"]) for item in open_run(run_directory, data="moved")][:2] == [
        ("a.png", "rainy"),
        ("a.png", "rainy.2"),
    ]
    write_file(tmp_path / "moved/b.png", make_street_image(2))
    with pytest.raises(InputError, match="b.png has changed"):
        export_run(run_directory, "out", "pairs", data="moved")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["moved", "r.yaml", "run"]


def test_cityscapes_export_loads_in_torchvision_and_cityscapes_scripts(tmp_path):
    from torchvision.datasets import Cityscapes

    scripts = load_cityscapes_scorer()
    source = dataset_layouts.write_cityscapes(tmp_path / "data")
    run_directory = render_run("{use: cityscapes, root: data}")
    assert run_cli("export", run_directory, "--out", "out").returncode == 0
    before, after = read_tree(source), read_tree(tmp_path / "out")
    assert after.keys() == before.keys() | {Path("README.md"), Path("rainrig_export.json")}
    assert {path.parts[0] for path in before if before[path] != after[path]} == {"leftImg8bit"}

    target_types = ["semantic", "instance", "color", "polygon"]
    image, targets = Cityscapes("out", "val", target_type=target_types)[0]
    assert np.array_equal(image, open_run(run_directory, split="val")[0]["rainy"])
    assert targets[3]["imgWidth"] == 192
    label_paths = [str(path) for path in Path("out").glob("gtFine/val/*/*_labelIds.png")]
    assert (
        scripts.evaluateImgLists(label_paths, label_paths, scripts.args)["averageScoreClasses"] == 1
    )
    card = after[Path("README.md")].decode()
    assert "**Simulated.** The rain of rainy is rendered." in card
    assert "Cordts" in card


@pytest.mark.parametrize(
    "tree", ["synthetic", pytest.param("bdd100k_boxes", marks=requires_real_data)]
)
def test_bdd_keeps_its_masks_and_boxes(tmp_path, tree):
    source = (
        dataset_layouts.write_bdd100k(tmp_path / "data")
        if tree == "synthetic"
        else SHARED_DATA / tree
    )
    run_directory = render_run(f"{{use: bdd100k, root: {source}}}")
    export_run(run_directory, "out")
    before, after = read_tree(source), read_tree(tmp_path / "out")
    assert after.keys() == before.keys() | {Path("README.md"), Path("rainrig_export.json")}
    assert {path.parts[0] for path in before if before[path] != after[path]} == {"images"}
    item = open_run(run_directory)[0]
    assert PIL.Image.open(tmp_path / "out" / item["id"]).format == "JPEG"
    assert psnr(read_image(tmp_path / "out" / item["id"]), item["rainy"]) > 45


def test_pairs_are_in_qians_layout(captured_directory):
    export_run(captured_directory, "out", "pairs")
    samples = [
        sample for sample in PairsDataset(root=Path("out")).samples() if sample.split == "val"
    ]
    assert samples[1].id == "val/gt/1_clean.png"
    for sample, item in zip(samples, open_run(captured_directory, split="val"), strict=True):
        assert np.array_equal(sample.rainy(), item["rainy"])
        assert np.array_equal(sample.image(), item["original"])


def assert_images_equal(row, item):
    for role in ("original", "clear", "rainy", "mask", "labels"):
        assert np.array_equal(np.asarray(row[role]), item[role]), role


def test_hugging_face_loads_the_imagefolder(captured_directory, tmp_path, mocker):
    import datasets

    mocker.patch.multiple(datasets.config, HF_HUB_OFFLINE=True, HF_UPDATE_DOWNLOAD_COUNTS=False)
    export_run(captured_directory, "out", "imagefolder")
    dataset_dict = datasets.load_dataset(
        "imagefolder", data_dir="out", cache_dir=str(tmp_path / "cache")
    )
    assert dataset_dict.num_rows == {"train": 6, "validation": 3}
    assert_images_equal(dataset_dict["validation"][2], open_run(captured_directory, split="val")[2])


def test_webdataset_reads_the_shards(captured_directory, mocker):
    import webdataset

    mocker.patch("rainrig_core.export.layouts._FRAMES_PER_SHARD", 4)
    export_run(captured_directory, "out", "webdataset")
    rows = webdataset.WebDataset("out/train-{000000..000001}.tar", shardshuffle=False)
    for row, item in zip(rows, open_run(captured_directory, split="train"), strict=True):
        assert json.loads(row["json"])["id"] == item["id"]
        assert_images_equal(
            {
                key[:-4]: PIL.Image.open(io.BytesIO(data))
                for key, data in row.items()
                if key.endswith(".png")
            },
            item,
        )


def test_export_rejects_invalid_arguments_and_escapes_terms(tmp_path):
    write_file(tmp_path / "data/a.png", make_street_image(0))
    terms = "Mine.\\n# <b>[x](y)</b>"
    run_directory = render_run(
        f'{{use: folder, root: data, terms: "{terms}"}}',
        "[{name: a, rain: any}, {name: b, rain: any}]",
    )
    for out, options, expected_message in [
        ("run", {"format": "pairs"}, "not an empty directory"),
        ("data/inside", {}, "inside the dataset"),
        ("out", {"format": "voc"}, "no format 'voc'"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            export_run(run_directory, out, **options)
    export_run(run_directory, "out", passes=["b"])
    assert r"Mine. \# \<b\>\[x\](y)\</b\>" in Path("out/README.md").read_text()


def test_card_does_not_label_source_pairs_as_real(run_recipe, output_directory, tmp_path):
    dataset_layouts.write_qian(tmp_path / "qian")
    run_recipe("dataset={use: pairs, root: qian}", "passes=[]")
    export_run(output_directory, "pairs", "pairs")
    card = (tmp_path / "pairs/README.md").read_text()
    assert "as real as the source says" in card
    assert "**Real" not in card


def test_generated_images_export_as_folder_dataset_with_masks(captured_directory, tmp_path):
    export_run(captured_directory, "copy")
    exported_samples = {
        sample.id: sample
        for sample in FolderDataset(root=tmp_path / "copy", labels="cityscapes").samples()
    }
    assert len(exported_samples) == 9
    for item in open_run(captured_directory):
        sample = exported_samples[f"images/{item['id']}.png"]
        assert sample.split == item["split"]
        assert np.array_equal(sample.image(), item["rainy"])
        assert np.array_equal(sample.labels(), item["labels"])
