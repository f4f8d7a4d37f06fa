"""Every shipped recipe, at reduced size."""

import pytest

from rainrig_core import InputError, plan, psnr, read_image, run
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.recipe.lookup import RECIPES_DIRECTORY, RIGS_DIRECTORY
from tests.support import SHARED_DATA, dataset_layouts, requires_real_data

SHORT_TRAINING = "epochs: 1, crop: 32, crops_per_picture: 1, batch_size: 2"
SMALL_MODEL_OPTIONS = {
    "compact": f"train: {{{SHORT_TRAINING}}}",
    "pix2pixhd": f"width: 2, blocks: 1, train: {{{SHORT_TRAINING}, lambda_perc: 0}}",
    "unet": f"width: 4, train: {{{SHORT_TRAINING}}}",
    "pixel_cnn": f"width: 4, train: {{{SHORT_TRAINING}}}",
    "deeplabv3plus": f"encoder: resnet18, train: {{{SHORT_TRAINING}, pretrained: null}}",
}
SHIPPED_RECIPES = {
    path.relative_to(RECIPES_DIRECTORY).with_suffix("").as_posix()
    for path in RECIPES_DIRECTORY.rglob("*.yaml")
    if RIGS_DIRECTORY not in path.parents
}
DEMO_RECIPES = {
    "aperture_sweep",
    "bdd_windshield",
    "cityscapes_windshield",
    "folder_windshield",
    "robustness",
}
SEPARATELY_TESTED_RECIPES = {
    "driving_weather",
    "paper/capture",
    "paper/table2_finetuned",
    "paper/table3",
}


def run_reduced_recipe(recipe, *extra_settings, data=None, **options):
    loaded = load_experiment(recipe, data=data, settings=extra_settings).recipe
    settings = [
        f"{stage}.{entry.name}={{{SMALL_MODEL_OPTIONS[entry.use]}}}"
        for stage in ("derain", "segment")
        for entry in getattr(loaded, stage)
        if entry.train
    ]
    summary = run(
        recipe,
        data=data,
        settings=[*extra_settings, *settings],
        **{"rig": "simulated_small", "limit": 4} | options,
    )
    assert summary.complete
    return summary


def get_scored_datasets(summary, kind="derained"):
    results = summary.results
    records = results["reconstruction"] + results["segmentation"] + results["clustering"]
    return {record["dataset"] for record in records if record["pictures"] == kind}


@pytest.fixture(scope="module")
def dataset_roots(tmp_path_factory):
    """The root of a small instance of each dataset, and of a `paper/capture` run of two."""
    directory = tmp_path_factory.mktemp("roots")
    roots = {
        name: getattr(dataset_layouts, f"write_{name}")(directory / name)
        for name in ("cityscapes", "bdd100k", "camvid", "qian", "raidar")
    }
    roots["folder"] = roots["cityscapes"] / "leftImg8bit"
    captured_roots = {name: roots[name] for name in ("cityscapes", "bdd100k")}
    return roots | {
        "run": run_reduced_recipe(
            "paper/capture", data=captured_roots, out=directory / "capture", limit=None
        ).folder
    }


def get_recipe_roots(recipe, dataset_roots):
    entries = load_experiment(recipe, require_roots=False, settings=["derain=null"]).recipe.dataset
    return {
        entry.name: dataset_roots["run" if entry.use == "run" else entry.name] for entry in entries
    }


@pytest.mark.parametrize("recipe", sorted(DEMO_RECIPES))
def test_recipe_runs_as_a_demo(recipe):
    summary = run_reduced_recipe(recipe)
    assert (summary.folder.name, get_scored_datasets(summary)) == (f"{recipe}-demo", {"simulated"})


@pytest.mark.parametrize(
    "recipe", sorted(SHIPPED_RECIPES - DEMO_RECIPES - SEPARATELY_TESTED_RECIPES)
)
def test_recipe_runs_on_its_datasets(recipe, dataset_roots):
    data = get_recipe_roots(recipe, dataset_roots)
    # This recipe's 90 s soak is set for its own rig, and hides the small rig's few tags.
    rig = "simulated_vga" if recipe == "camvid_windshield" else "simulated_small"
    summary = run_reduced_recipe(recipe, data=data, rig=rig)
    expected = set(data)
    assert (
        get_scored_datasets(
            summary, "derained" if summary.results["reconstruction"] else "original"
        )
        == expected
    )
    if dataset_roots["run"] in data.values():
        assert summary.provenance == "The rig and its rain are simulated."
        assert not (summary.folder / "frames").exists()


def test_photographed_targets_affect_training_but_not_the_scoring_reference(dataset_roots):
    original, photographed = (
        run_reduced_recipe(f"paper/table1_{target}", data=dataset_roots["run"], limit=None)
        for target in ("original", "photographed")
    )
    name = "leftImg8bit/val/bonn/bonn_000003_000019_leftImg8bit.png"
    expected = psnr(
        read_image(dataset_roots["run"] / "frames/rainy/cityscapes" / name),
        read_image(dataset_roots["cityscapes"] / name),
    )
    scores = [
        {row["pictures"]: row["psnr_db"] for row in summary.results["reconstruction"]}
        for summary in (original, photographed)
    ]
    assert scores[0]["rainy"] == scores[1]["rainy"] == pytest.approx(expected)
    assert scores[0]["derained"] != scores[1]["derained"]


def test_fine_tuning_requires_the_base_model_and_inherits_its_terms(dataset_roots):
    first, second = "paper/table1_original", "paper/table2_finetuned"
    data = get_recipe_roots(second, dataset_roots)
    with pytest.raises(InputError, match="derain.weights: There is no file"):
        plan(second, data=data)
    before = run_reduced_recipe(first, data=get_recipe_roots(first, dataset_roots))
    model = next(before.folder.glob("models/derain/*/model.safetensors"))
    after = run_reduced_recipe(second, f"derain.weights={model}", data=data)
    assert get_scored_datasets(after) == {"qian"}
    assert set(before.results["models"][0]["terms"]) <= set(after.results["models"][0]["terms"])


def test_table_3_scores_four_image_variants(dataset_roots, tmp_path):
    local_segmenter = (
        f"segment={{repo: null, folder: {dataset_layouts.write_segformer(tmp_path / 'segformer')}}}"
    )
    records = run_reduced_recipe(
        "paper/table3", local_segmenter, data=dataset_roots["run"]
    ).results["segmentation"]
    assert [record["pictures"] for record in records] == [
        "original",
        "photographed",
        "rainy",
        "derained",
    ]
    assert records[2]["by_coverage"][0]["coverage"] > 0


def test_cityscapes_windshield_runs_on_the_cityscapes_layout(dataset_roots):
    summary = run_reduced_recipe("cityscapes_windshield", data=dataset_roots["cityscapes"])
    assert (
        len(
            list(
                summary.folder.glob("frames/rainy/cityscapes/leftImg8bit/*/bonn/*_leftImg8bit.png")
            )
        )
        == 4
    )
    assert summary.provenance == "The rig and its rain are simulated."
    assert len(summary.results["segmentation"]) == 4


@requires_real_data
def test_bdd_windshield_runs_on_real_images():
    assert get_scored_datasets(
        run_reduced_recipe("bdd_windshield", data=SHARED_DATA / "bdd100k")
    ) == {"bdd100k"}
