from pathlib import Path

import pytest

from rainrig_core import InputError
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.recipe.lookup import RECIPES_DIRECTORY
from tests.support import PROJECT_ROOT, SMALL_RECIPE, write_file

THIRD_PARTY_PLUGINS = [PROJECT_ROOT / "tests/support/third_party_plugin.py"]


def get_load_error(text, **options):
    with pytest.raises(InputError) as error_info:
        load_experiment(write_file(Path("r.yaml"), text), **options)
    return str(error_info.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("passes:", "pases:", "r.yaml:3: pases: unknown key. Did you mean 'passes'?"),
        (
            "    spray:",
            "    spary:",
            "r.yaml:6: passes.rainy.spary: unknown key. Did you mean 'spray'?",
        ),
        (
            "regime: random",
            "regime: randum",
            "r.yaml:6: passes.rainy.spray.regime: 'randum' is not allowed. Did you mean 'random'?",
        ),
        ("regime: random", "pressure: {min: 0.1, maks: 1}", "Did you mean 'max'"),
        (
            "regime: random",
            "pressure: 3",
            "r.yaml:6: passes.rainy.spray.pressure.min: input should be less than or equal to 1",
        ),
        (
            "use: simulated",
            "use: simulatd",
            "r.yaml:1: dataset.use: There is no dataset called 'simulatd'. "
            "Did you mean 'simulated'?",
        ),
        (
            "use: simulated",
            "uses: simulated",
            "r.yaml:1: dataset.use: this key is required. Did you mean 'use'",
        ),
        ("width:", "widht:", "r.yaml:1: dataset.widht: unknown key. Did you mean 'width'?"),
        ("train: 6", "selct: {}", "Did you mean 'select'?"),
        ("train: 6", "train: many", "r.yaml:1: dataset.train: input should be a valid integer"),
        ("name: clear", "name: Rainy", "r.yaml:5: passes.rainy: the name 'rainy' is taken"),
        ("name: clear", "name: ../up", "r.yaml:4: passes.../up.name: a name has up to 64 letters"),
        ("rig: simulated_small", "rig: simulated_smal", "Did you mean 'simulated_small'?"),
        ("rig: simulated_small", "seed: 1", "r.yaml:3: passes: passes need a rig"),
    ],
)
def test_error_includes_file_line_key_and_suggestion(old, new, expected):
    assert expected in get_load_error(SMALL_RECIPE.replace(old, new))


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (
            "derain: {use: compact, train: {epoch: 3}}",
            "r.yaml:7: derain.train.epoch: unknown key. Did you mean 'epochs'?",
        ),
        ("derain: {use: compact, train: {targt: clear}}", "Did you mean 'target'?"),
        ("segment: {use: unet}", "'unet' is untrained"),
        (
            "segment: {use: unet, weights: none.safetensors}",
            "r.yaml:7: segment.weights: There is no file",
        ),
        ("segment: {use: unet, weights: r.yaml}", "is not a RainRig model file"),
        ("segment: unet", "expected keys with values"),
    ],
)
def test_model_stage_errors_are_raised_at_load_time(stage, expected):
    assert expected in get_load_error(SMALL_RECIPE + stage)


@pytest.mark.parametrize(
    ("rain", "expected"),
    [
        (" {watr: 1}", "r.yaml:10: derain.train.rain.watr: unknown key. Did you mean 'water'?"),
        ("\n      preset: any\n      watr: 1", "r.yaml:12: derain.train.rain.watr: unknown key"),
        ("\n    - any\n    - preset: any\n      watr: 1", "r.yaml:13: derain.train.rain.1.watr:"),
        (" anny", "r.yaml:10: derain.train.rain.preset: 'anny' is not allowed"),
    ],
)
def test_training_rain_error_names_its_line_and_key(rain, expected):
    stage = f"derain:\n  use: compact\n  train:\n    rain:{rain}"
    assert expected in get_load_error(SMALL_RECIPE + stage)


@pytest.mark.parametrize(
    ("rain", "expected_presets"),
    [
        ("null", ["any"]),
        ("downpour", ["downpour"]),
        ("{preset: downpour}", ["downpour"]),
        ("[downpour]", ["downpour"]),
        ("[{preset: lens, weight: 3}, downpour]", ["lens", "downpour"]),
    ],
)
def test_rain_setting_applies_to_every_weather_and_keeps_its_preset(rain, expected_presets):
    stage = f"derain: {{use: compact, train: {{rain: {rain}}}}}"
    path = write_file(Path("r.yaml"), SMALL_RECIPE + stage)
    recipe = load_experiment(path, settings=["derain.train.rain.water=0.3"]).recipe
    actual = [(weather.preset, weather.water) for weather in recipe.derain[0].train.rain]
    assert actual == [(preset, (0.3, 0.3)) for preset in expected_presets]


def test_rig_file_error_names_the_rig_file():
    write_file(
        Path("lab.yaml"), "display: {use: simulated}\ncamera:\n  use: simulated\n  apperture: 8\n"
    )
    message = get_load_error(SMALL_RECIPE, rig="lab.yaml")
    assert "lab.yaml:4: rig.camera.apperture: unknown key. Did you mean 'aperture'?" in message
    assert "passes.rainy.spray: the rig has no sprayer" in message


def test_setting_error_names_the_option():
    assert "--set sed=1: sed: unknown key. Did you mean 'seed'?" in get_load_error(
        SMALL_RECIPE, settings=["sed=1"]
    )
    assert "Did you mean 'rainy'?" in get_load_error(
        SMALL_RECIPE, settings=["passes.rany.repeats=2"]
    )
    assert "expected KEY=VALUE" in get_load_error(SMALL_RECIPE, settings=["seed"])


def test_entries_that_the_demo_overrides_are_validated():
    text = (
        (RECIPES_DIRECTORY / "cityscapes_windshield.yaml")
        .read_text()
        .replace("{use: cityscapes}", "{use: cityscapes, rot: x}")
    )
    assert "Did you mean 'root'?" in get_load_error(text.replace("rigs/", "").replace(".yaml", ""))


def test_overrides_merge_and_find_entries_by_name():
    settings = ["passes.rainy.spray.pressure=0.5", "derain.compact.train.epochs=3", "segment=null"]
    recipe = load_experiment("cityscapes_windshield", settings=settings).recipe
    spray = recipe.passes[1].spray
    assert (spray.regime, spray.pressure.min, spray.pressure.max) == ("random", 0.5, 0.5)
    assert (recipe.derain[0].train.options["epochs"], recipe.derain[0].train.target) == (
        3,
        "original",
    )
    assert recipe.segment == ()


def test_changing_use_replaces_the_entry_whatever_the_order(recipe):
    dataset = load_experiment(
        recipe, settings=["dataset.root=here", "dataset.use=folder"]
    ).recipe.dataset[0]
    assert (dataset.name, dataset.options["root"]) == ("folder", Path.cwd() / "here")
    assert "width" not in dataset.options


def test_pass_camera_options_override_the_rig_camera(recipe):
    loaded = load_experiment(
        recipe, settings=["passes.rainy.camera={aperture: 4, shutter: 1/60}"]
    ).recipe
    options = loaded.passes[1].camera.options
    assert (options["aperture"], options["shutter"]) == (4, 1 / 60)
    assert options["width"] == loaded.rig.camera.options["width"]


def test_paths_are_resolved_relative_to_their_source(tmp_path, monkeypatch):
    path = write_file(tmp_path / "deep" / "r.yaml", "dataset: {use: cityscapes, root: ../data}")

    def load_root(**options):
        return load_experiment(path, **options).recipe.dataset[0].options["root"]

    monkeypatch.setenv("CITYSCAPES_DATASET", "from_variable")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert load_root() == tmp_path / "data"
    assert load_root(data="typed") == load_root(data={"cityscapes": "typed"}) == tmp_path / "typed"
    assert load_root(data="~/mine") == tmp_path / "home" / "mine"
    assert load_root(settings=["dataset.root=null"]) == tmp_path / "from_variable"


def test_demo_mode_requires_no_root_and_simulated_devices(monkeypatch):
    demo = load_experiment("cityscapes_windshield")
    assert (demo.is_demo, demo.recipe.dataset[0].use) == (True, "simulated")
    assert demo.get_default_directory() == Path("runs/cityscapes_windshield-demo")
    assert not load_experiment("cityscapes_windshield", data="missing").is_demo
    with pytest.raises(InputError, match="no root is given.*CITYSCAPES_DATASET"):
        load_experiment(
            "cityscapes_windshield", settings=["rig.camera.use=real"], plugins=THIRD_PARTY_PLUGINS
        )
    monkeypatch.setenv("CITYSCAPES_DATASET", "missing")
    assert not load_experiment("cityscapes_windshield").is_demo


def test_settings_override_demo_options():
    recipe = load_experiment("cityscapes_windshield", settings=["dataset.train=5"]).recipe
    assert (recipe.dataset[0].options["train"], recipe.dataset[0].options["val"]) == (5, 60)


def test_rig_option_overrides_the_demo_rig():
    rig = load_experiment("cityscapes_windshield", rig="simulated").recipe.rig
    assert rig.display.options["width"] == 2560


def test_multiple_datasets_require_named_roots():
    text = "dataset: [{use: folder, name: a}, {use: folder, name: b, root: b}]"
    assert "has several datasets" in get_load_error(text, data="x")
    assert "no dataset 'c'" in get_load_error(text, data={"c": "x"})


def test_error_raised_after_listing_datasets_includes_the_line(recipe, run_recipe):
    write_file(recipe, SMALL_RECIPE + "derain:\n  use: compact\n  train:\n    inputs: rainny\n")
    with pytest.raises(InputError, match="small.yaml:10: derain.train.inputs: .* mean 'rainy'"):
        run_recipe()
