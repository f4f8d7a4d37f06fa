"""A pass's `effects`: rendered, on a rig, and resumed."""

from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import InputError, RainRigError, load_effects, open_run, psnr
from tests.support import make_street_image, read_frame_records, write_file

PLUGIN = """
import numpy as np
from pathlib import Path
from rainrig_core import Dataset, DepthEstimator, Effect, Sample, hookimpl

class ShowDepth(Effect):
    def __init__(self, dtype: str = "uint8"):
        self.dtype = dtype

    def apply_effect(self, image, context):
        return np.dstack([context.depth_m] * 3).astype(self.dtype)

class ConstantDepth(DepthEstimator):
    def estimate_depth(self, image):
        return np.full(image.shape[:2], 33.0)

class DepthSample(Sample):
    def load_depth(self):
        return np.load(self.files["depth"]) if "depth" in self.files else None

class DepthDataset(Dataset):
    def __init__(self, root: Path):
        self.root = root

    def samples(self):
        files = {"image": self.root / "a.png", "depth": self.root / "a.npy"}
        return [DepthSample("a.png", "val", files={k: v for k, v in files.items() if v.exists()})]

@hookimpl
def rainrig_effects():
    return {"show_depth": ShowDepth}

@hookimpl
def rainrig_depth_estimators():
    return {"constant": ConstantDepth}

@hookimpl
def rainrig_datasets():
    return {"with_depth": DepthDataset}
"""
STREETS = "dataset: {use: simulated, train: 1, val: 1, width: 192, height: 96, depth: true}\n"


@pytest.fixture
def run_text():
    plugin = write_file(Path("plugin.py"), PLUGIN)

    def run_recipe_text(text, *settings, out="run"):
        recipe = write_file(Path("recipe.yaml"), text)
        return rainrig_core.run(
            recipe, out=out, settings=settings, plugins=[plugin], until="capture"
        )

    return run_recipe_text


@pytest.fixture
def run_depth_dataset(run_text):
    write_file(Path("data/a.png"), make_street_image(0))
    text = "dataset: {use: with_depth, root: data}\npasses: [{name: air, effects: [show_depth]}]"
    return lambda *settings, **options: run_text(text, *settings, **options)


def read_checksums(directory):
    return {
        (line["pass"], line["id"]): line["checksum"] for line in read_frame_records(Path(directory))
    }


def test_effects_alone_and_under_drops_need_no_rig_and_resume_identically(run_text):
    text = STREETS + (
        "passes: [{name: air, effects: [fog, falling_rain]},"
        " {name: glass, effects: fog, rain: {preset: drizzle, focus: 0}}]"
    )
    run_text(text, "passes.air.limit=1")
    assert run_text(text).complete
    run_text(text, out="whole")
    assert read_checksums("run") == read_checksums("whole")
    items = {item["pass"]: item for item in open_run("run") if item["split"] == "val"}
    assert not items["air"]["mask"].any()
    is_dry = items["glass"]["mask"] == 0
    difference = abs(items["air"]["rainy"].astype(int) - items["glass"]["rainy"])
    assert (
        difference[is_dry].mean() < 5 < psnr(items["air"]["rainy"], items["air"]["original"]) < 25
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("passes.air.effects.fog.visibility_m=9", "effects.0.visibility_m: was 150"),
        ("passes.air.effects=[fog, falling_rain]", "effects.1: was absent"),
        ("passes.air.effects=null", "passes.air.effects"),
        ("passes.air.depth.camera_height_m=2", "depth.camera_height_m: was 1.4"),
    ],
)
def test_changed_effects_do_not_resume(run_text, setting, message):
    text = STREETS + "passes: [{name: air, effects: [fog], rain: drizzle}]"
    run_text(text)
    with pytest.raises(InputError, match=message):
        run_text(text, setting)


def test_a_run_opens_without_the_plugin_of_its_effect(run_text):
    run_text(STREETS + "passes: [{name: air, effects: [show_depth]}]", "dataset.depth=false")
    assert open_run("run")[0]["rainy"][-1, 0, 0] == 4  # 1.4 m x 166 px / 47.5 px


def test_the_depth_source_is_recorded(run_depth_dataset):
    model_setting = "passes.air.depth.model.use=constant"
    run_depth_dataset(out="ground_plane")
    run_depth_dataset(model_setting, out="model")
    np.save("data/a.npy", np.full((96, 192), 21.0))
    run_depth_dataset(model_setting, out="dataset")
    for source, depth_m in {"ground_plane": 4, "model": 33, "dataset": 21}.items():
        assert read_frame_records(Path(source))[0]["checks"]["depth"] == source
        assert rainrig_core.read_image(f"{source}/frames/air/with_depth/a.png")[-1, 0, 0] == depth_m


def test_changed_depth_does_not_resume(run_depth_dataset):
    np.save("data/a.npy", np.full((96, 192), 21.0))
    run_depth_dataset()
    assert run_depth_dataset().complete
    np.save("data/a.npy", np.full((96, 192), 22.0))
    with pytest.raises(InputError, match="the depth or intrinsics of with_depth/a.png"):
        run_depth_dataset()


@pytest.mark.parametrize("depth_m", [np.full((96, 192), 21_000.0), np.full((9, 9), 21.0)])
def test_wrong_depth_names_its_file(run_depth_dataset, depth_m):
    np.save("data/a.npy", depth_m)
    (problem,) = run_depth_dataset().problems
    assert "a.npy " in problem


def test_wrong_output_names_the_effect(run_depth_dataset):
    with pytest.raises(RainRigError, match="'show_depth' must return uint8 .* float32"):
        run_depth_dataset("passes.air.effects.show_depth.dtype=float32")


def test_the_monitor_shows_effects_and_water_is_detected_against_them(
    calibrated_directory, run_recipe
):
    settings = [
        "passes=[{name: dry, effects: fog, camera: {}}, {name: sprayed, effects: fog, spray: {}}]",
        "capture.keep_photos=true",
    ]
    run_recipe(*settings, limit=2, until="capture")
    run_recipe(*settings, "capture.rectify.sharpen=false", limit=2, until="capture")
    for item in open_run(calibrated_directory):
        errors = abs(load_effects("fog")(item["original"]).astype(int) - item["rainy"]).max(axis=2)
        is_wet = item["mask"] > 0
        if item["pass"] == "dry":
            assert not is_wet.any()
            assert errors.mean() < 4
        else:
            assert 0.1 < is_wet.mean() < 0.6  # the fog alone changes nearly every pixel
            assert errors[is_wet].mean() > 2 * errors[~is_wet].mean()
    lines = [line for line in read_frame_records(calibrated_directory) if line["pass"] == "dry"]
    assert len(lines) == 4
    assert min(line["checks"]["psnr_db"] for line in lines) > 33
