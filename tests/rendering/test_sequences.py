"""Rendered passes over sequences, and resuming the pass of another release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import Sample, open_run
from rainrig_core.rendering import passes
from rainrig_core.selection import apply_limit, create_sample_records
from tests.support import RecordingProgress, make_street_image, read_frame_records, write_file

RECIPE = """\
dataset:
  {use: folder, root: data, fps: 10, depth: depth, depth_unit_m: 1, intrinsics: [90, 90, 48, 24]}
passes: [{name: wet, rain: {preset: drizzle, wiper_period_s: 20}}]
"""


@pytest.fixture(autouse=True)
def sequence_recipe():
    image = make_street_image(0, (96, 48))
    for name in (f"{drive}/{index}" for drive in "ab" for index in range(7, 13)):
        write_file(Path(f"data/{name}.png"), image)
        Path(f"depth/{name}").parent.mkdir(parents=True, exist_ok=True)
        np.save(f"depth/{name}.npy", np.linspace(np.full(96, 60), 4, 48, dtype=np.float32))
    write_file(Path("recipe.yaml"), RECIPE)


def render_run(out, **options):
    rainrig_core.run("recipe.yaml", out=out, until="capture", **options)
    return {
        (line["pass"], line["id"]): (line["checksum"], line["mask_checksum"])
        for line in read_frame_records(Path(out))
    }


def compute_iou(first, second):
    return np.sum((first > 0) & (second > 0)) / np.sum((first > 0) | (second > 0))


def test_drops_persist_within_a_sequence_and_open_run_gives_the_camera_fields():
    render_run("run")
    items = {item["id"]: item for item in open_run("run")}
    assert 0.8 < compute_iou(items["a/9.png"]["mask"], items["a/10.png"]["mask"]) < 1
    assert compute_iou(items["a/9.png"]["mask"], items["b/9.png"]["mask"]) < 0.6
    item = items["a/9.png"]
    assert item["sequence"] == items["a/10.png"]["sequence"] != items["b/9.png"]["sequence"]
    assert items["a/10.png"]["timestamp_s"] - item["timestamp_s"] == pytest.approx(0.1)
    assert (item["intrinsics"], item["depth_m"][-1, 0]) == ((90, 90, 48, 24), 4)
    assert "view" not in item


def test_frames_are_identical_when_interrupted_sharded_or_limited(monkeypatch):
    expected, write_png = render_run("whole"), passes.write_png

    def interrupt_halfway(path, image):
        if path.match("masks/*/*/a/10.png"):
            raise KeyboardInterrupt
        return write_png(path, image)

    with monkeypatch.context() as patch:
        patch.setattr(passes, "write_png", interrupt_halfway)
        with pytest.raises(KeyboardInterrupt):
            render_run("resumed")
    assert 0 < len(read_frame_records(Path("resumed"))) < len(expected)
    assert render_run("resumed") == expected
    assert render_run("first", shard="1/2") | render_run("second", shard="2/2") == expected
    assert render_run("limited", limit=3).items() < expected.items()


def test_severity_passes_wet_one_pane_and_repeats_do_not():
    levels = "[{name: low, rain: {severity: 1}, repeats: 2}, {name: high, rain: {severity: 2}}]"
    render_run("run", limit=1, settings=[f"passes={levels}"])
    masks = {item["pass"]: item["mask"] > 0 for item in open_run("run")}
    assert masks["high"][masks["low"]].mean() > 0.99
    assert masks["high"][masks["low.2"]].mean() < 0.8


def test_a_resumed_pass_never_mixes_renderer_versions(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(passes, "RENDERER_VERSION", 1)
        render_run("run", limit=3)
    shutil.copytree("run/frames", "earlier_frames")
    earlier_lines, progress = read_frame_records(Path("run")), RecordingProgress()
    render_run("run", limit=3, progress=progress)
    assert (read_frame_records(Path("run")), progress.warnings) == (earlier_lines, [])

    render_run("run", progress=progress)
    assert "rendered 3 of its frames" in progress.warnings[0]
    checks = {line["id"]: line["checks"] for line in read_frame_records(Path("run"))}
    assert [values["renderer_version"] for values in checks.values()] == [2] * 12
    for line in earlier_lines:
        name = f"wet/folder/{line['id']}"
        assert (
            Path("run/superseded/frames", name).read_bytes()
            == Path("earlier_frames", name).read_bytes()
        )


def create_stereo_records(sequence_count):
    samples = [
        Sample(
            f"{view}/{drive}/{time_s}",
            None,
            f"{view}/{drive}/{time_s // 2}",
            sequence=str(drive),
            timestamp_s=time_s,
            view=view,
        )
        for view in ("left", "right")
        for drive in range(sequence_count)
        for time_s in range(6)
    ]
    return create_sample_records("drives", samples, None, 0, {})


def test_all_views_and_scenes_of_a_sequence_share_a_split():
    pairs = {(record.sample.sequence, record.split) for record in create_stereo_records(20)}
    assert len(pairs) == 20
    assert {split for _, split in pairs} == {"train", "val"}


def test_a_limit_selects_stereo_pairs():
    records = [record for record in create_stereo_records(5) if record.split == "train"]
    assert len({record.id.partition("/")[2] for record in apply_limit(records, 8, 0)}) == 4
