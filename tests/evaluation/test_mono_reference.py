import json

import numpy as np
import pytest

from rainrig_core import open_run, psnr
from tests.support import read_frame_records, write_file


def test_mono_frames_are_scored_against_a_grey_original(run_recipe, output_directory):
    settings = (
        "dataset={train: 1, val: 1, width: 64, height: 32}",
        "passes=[{name: wet, rain: any}]",
        "evaluate.convention=rgb",
    )
    run_recipe(*settings, until="capture")
    frames = [frame | {"view": {"mono": True}} for frame in read_frame_records(output_directory)]
    write_file(output_directory / "frames.jsonl", "".join(f"{json.dumps(f)}\n" for f in frames))
    row = run_recipe(*settings).results["reconstruction"][0]
    (item,) = open_run(output_directory, split="val")
    assert np.ptp(item["original"], axis=2).max() == 0
    assert row["psnr_db"] == pytest.approx(psnr(item["rainy"], item["original"], "rgb"))


def test_a_run_dataset_pairs_only_its_mono_pass_with_a_grey_original(run_recipe, tmp_path):
    passes = "passes=[{name: mono, rain: any}, {name: colour, rain: any}]"
    dataset = "dataset={train: 1, val: 1, width: 64, height: 32}"
    source = run_recipe(dataset, passes, out="source", until="capture").folder
    frames = [
        frame | {"view": {"mono": frame["pass"] == "mono"}} for frame in read_frame_records(source)
    ]
    write_file(source / "frames.jsonl", "".join(f"{json.dumps(f)}\n" for f in frames))
    summary = run_recipe("dataset={use: run, root: source}", "passes=[]", "evaluate.convention=rgb")
    items = {item["pass"]: item for item in open_run(summary.folder, split="val")}
    assert {name: np.ptp(item["original"], axis=2).any() for name, item in items.items()} == {
        "mono": False,
        "colour": True,
    }
    scores_db = [row["psnr_db"] for row in summary.results["reconstruction"]]
    for item in items.values():
        assert pytest.approx(psnr(item["rainy"], item["original"], "rgb")) in scores_db
