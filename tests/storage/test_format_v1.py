"""A run, its calibration and its models, as the first release wrote them in format version 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import InputError, read_image
from tests.support import PROJECT_ROOT, make_street_image, read_frame_records, write_file

FIXTURE_DIRECTORY = PROJECT_ROOT / "tests/fixtures/format_v1"
STORED_RUN = FIXTURE_DIRECTORY / "run"
DERAINER_FILE = "models/derain/compact/model.safetensors"
SEGMENTER_FILE = "models/segment/unet/model.safetensors"


@pytest.fixture(autouse=True)
def _copy_fixture(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)


def resume_run(*settings, **options):
    return rainrig_core.run("recipe.yaml", out="run", settings=settings, **options)


def is_unchanged(relative_path):
    return Path("run", relative_path).read_bytes() == (STORED_RUN / relative_path).read_bytes()


def test_the_run_opens_and_verifies():
    status = rainrig_core.status("run")
    assert (status["captured"], status["models"]) == (True, ["derain/compact", "segment/unet"])
    assert rainrig_core.verify("run", data="data")["problems"] == []
    items = list(rainrig_core.open_run("run", data="data"))
    assert len(items) == 10
    assert {item["id"] for item in items if item["split"] == "val"} == {"images/2.png"}
    for item in items:
        frame_path = STORED_RUN / "frames" / item["pass"] / "folder" / item["id"]
        mask_path = Path("data", item["id"].replace("images", "masks"))
        assert np.array_equal(item["rainy"], read_image(frame_path))
        assert np.array_equal(item["labels"], read_image(mask_path)[..., 0])


def test_the_models_reproduce_their_stored_outputs():
    image = read_image(STORED_RUN / "frames/sprayed/folder/images/2.png")
    derained, class_ids = (
        read_image(STORED_RUN / "outputs" / model / "sprayed/folder/images/2.png")
        for model in ("derain/compact", "segment/unet")
    )
    assert np.abs(rainrig_core.load_derainer("run").derain(image) - np.int16(derained)).max() <= 1
    assert np.mean(rainrig_core.load_segmenter("run").segment(image) == class_ids[..., 0]) > 0.99


def test_unchanged_settings_keep_the_frames_the_models_and_the_scores():
    summary = resume_run()
    assert summary.complete
    assert all(map(is_unchanged, ["frames.jsonl", DERAINER_FILE, SEGMENTER_FILE]))
    stored_results = json.loads((STORED_RUN / "results.json").read_text())
    for table, metric in (("reconstruction", "psnr_db"), ("segmentation", "miou")):
        expected_scores = [row[metric] for row in stored_results[table]]
        scores = [row[metric] for row in summary.results[table]]
        assert scores == pytest.approx(expected_scores, abs=0.01)


def test_the_stored_calibration_rectifies_a_new_frame():
    shutil.rmtree("run/.bench")  # the simulated glass has dried
    Path("run/frames/clear/folder/images/0.png").unlink()
    assert resume_run(until="capture").complete
    stored_frame, *_, new_frame = read_frame_records(Path("run"))
    assert new_frame["time"] != stored_frame["time"]
    assert new_frame["calibration"] == stored_frame["calibration"]
    assert new_frame["checks"]["psnr_db"] > 40


def test_the_calibration_of_a_run_with_no_frames_is_found_after_other_settings():
    for directory in ("frames", "masks", "models", "outputs", ".bench"):
        shutil.rmtree(Path("run", directory))
    for file_name in ("frames.jsonl", "sources.jsonl", "results.json"):
        Path("run", file_name).unlink()
    stored_name = read_frame_records(STORED_RUN)[0]["calibration"]
    # This replaces the stored protocol, and must not reuse the calibration.
    resume_run("rig.camera.focus=0.01", until="calibrate")
    assert len(list(Path("run/calibration").iterdir())) == 2
    resume_run("passes=[{name: clear}]", limit=1, until="capture")
    assert [frame["calibration"] for frame in read_frame_records(Path("run"))] == [stored_name]


def test_a_new_image_is_captured_in_every_pass():
    write_file(Path("data/images/5.png"), make_street_image(0, (64, 40)))
    shutil.copy("data/masks/0.png", "data/masks/5.png")
    assert resume_run(until="capture").complete
    stored_frames, frames = read_frame_records(STORED_RUN), read_frame_records(Path("run"))
    assert frames[:15] == stored_frames
    assert [frame["pass"] for frame in frames[15:]] == ["clear", "sprayed", *["rendered"] * 6]
    assert is_unchanged(DERAINER_FILE)
    # That release drew different rain, so its five frames were rendered again, and are kept.
    for name in (f"frames/rendered/folder/images/{index}.png" for index in range(5)):
        assert not is_unchanged(name)
        assert Path("run/superseded", name).read_bytes() == (STORED_RUN / name).read_bytes()


def test_an_interrupted_training_resumes_from_its_checkpoint():
    for directory in ("run/models", "run/outputs"):
        shutil.rmtree(directory)
    Path("run/results.json").unlink()
    training_directory = Path("run", DERAINER_FILE).with_name("training")
    shutil.copytree("interrupted_training", training_directory)
    # Repeating the first epoch would write this file again.
    first_sample = training_directory / "sample-00001.jpg"
    first_sample.unlink()
    resume_run(until="derain")
    assert Path("run", DERAINER_FILE).exists()
    assert [path.name for path in training_directory.glob("*.jpg")] == ["sample-00002.jpg"]


@pytest.mark.parametrize("format", ["source", "pairs", "imagefolder", "webdataset"])
def test_the_run_exports(format):
    result = rainrig_core.export_run("run", "export", format, passes=["sprayed"], data="data")
    assert result["frames"] == 5
    assert result["files"] == sum(path.is_file() for path in Path("export").rglob("*"))


def test_a_model_exports_to_onnx():
    rainrig_core.export_onnx(Path("run", DERAINER_FILE), "model.onnx")
    image = read_image(STORED_RUN / "frames/sprayed/folder/images/2.png")
    expected = rainrig_core.load_derainer("run").derain(image)
    onnx_options = {"size": "any", "layout": "nchw", "channels": "rgb", "scale": "0..1"}
    actual = rainrig_core.load_derainer("model.onnx", **onnx_options).derain(image)
    assert np.abs(actual - np.int16(expected)).max() <= 1


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("seed=1", "seed: was 0, is now 1"),
        ("passes.clear=null", "passes.clear: was"),
        ("passes.clear.spray={}", "passes.clear.spray: was None"),
        ("passes.sprayed.spray.pressure=0.5", "passes.sprayed.spray.pressure.min: was 0.6"),
        ("passes.sprayed.camera.aperture=4", "passes.sprayed.camera: was None"),
        ("passes.rendered.rain.coverage=0.4", "passes.rendered.rain.coverage: was"),
        ("rig.camera.aperture=4", "rig.camera.aperture: was 6.3"),
        ("passes.rendered.rain.focus=0.5", r"passes.rendered.rain.focus: was \[0, 0\]"),
        ("rig.camera.focus=0.5", "rig.camera.focus: was 0.0, is now 0.5"),
        ("rig.sprayer.fine_spray=0.1", "rig.sprayer.fine_spray: was 0.0, is now 0.1"),
        ("rig.display.width=640", "rig.display.width: was 480"),
        ("rig.sprayer.drop_radius_mm=0.5", "rig.sprayer.drop_radius_mm: was 0.4"),
        ("rig.geometry.tilt_deg=10", "rig.geometry.tilt_deg: was 20"),
        ("capture.per_screen=2", "capture.per_screen: was 1"),
        ("capture.rectify.sharpen=false", "capture.rectify: was"),
        ("dataset.name=renamed", "dataset.folder: was"),
        ("dataset.terms=MIT", "dataset.folder.terms: was CC0"),
        ("dataset.labels.classes=[ground, sky]", "dataset.folder.labels"),
    ],
)
def test_a_changed_setting_is_refused(setting, expected_message):
    with pytest.raises(InputError, match=expected_message):
        resume_run(setting, until="capture")
    assert is_unchanged("frames.jsonl")


def list_keys(tree, prefix=""):
    if not isinstance(tree, dict):
        return [prefix]
    return [key for name, child in tree.items() for key in list_keys(child, f"{prefix}.{name}")]


def test_every_stored_protocol_key_is_still_compared():
    """The resume check ignores a stored key that no longer exists, such as a renamed one."""
    resume_run(until="capture")
    stored_keys, current_keys = (
        set(list_keys(json.loads((directory / "run.json").read_text())["protocol"]))
        for directory in (STORED_RUN, Path("run"))
    )
    assert stored_keys - current_keys == set()


def test_a_changed_source_image_is_refused():
    shutil.copy("data/images/1.png", "data/images/0.png")
    with pytest.raises(InputError, match="changed since: folder/images/0.png"):
        resume_run(until="capture")
