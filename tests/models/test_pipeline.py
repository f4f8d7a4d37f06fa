import json
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from rainrig_core import InputError, RainRigError, RunItem, RunResults, open_run, psnr, read_image
from rainrig_core.digests import compute_pixel_checksum
from rainrig_core.simulation.dataset import SimulatedDataset
from rainrig_core.storage.model_file import read_card
from tests.support import RecordingProgress, make_street_image, write_file

DERAIN = "derain={use: compact, weights: null, width: 4, depth: 1, train: {epochs: 1, crop: 32}}"
SEGMENT = "segment={use: unet, width: 4, depth: 1, train: {epochs: 1, crop: 32}}"
SAMPLES = list(SimulatedDataset(train=6, val=3, width=192, height=96).samples())

PLUGIN_SOURCE = """
import numpy as np
from rainrig_core import CITYSCAPES, Derainer, LabelSet, Segmenter, hookimpl

class AllRoad(Segmenter):
    label_set = CITYSCAPES
    def segment(self, image):
        return np.zeros(image.shape[:2], int)

class Clusters(AllRoad):
    label_set = None

class UnmappedLabels(AllRoad):
    label_set = LabelSet("unmapped", {"thing": (1, 2, 3)})

class Shrinking(Derainer):
    def derain(self, image):
        return image[1:]

@hookimpl
def rainrig_segmenters():
    return {"all_road": AllRoad, "clusters": Clusters, "unmapped": UnmappedLabels}

@hookimpl
def rainrig_derainers():
    return {"shrinking": Shrinking}
"""


@pytest.fixture
def plugin_files():
    return [write_file(Path("plugin.py"), PLUGIN_SOURCE)]


def get_model_path(run_directory, stage, name):
    return run_directory / "models" / stage / name / "model.safetensors"


def test_scores_match_the_stored_val_images(run_recipe, captured_directory, plugin_files):
    results = run_recipe(DERAIN, "segment={use: all_road}", plugins=plugin_files).results
    assert results == json.loads((captured_directory / "results.json").read_text())
    val_samples = SAMPLES[6:]
    for role, directory in [
        ("rainy", "frames/rainy"),
        ("derained", "outputs/derain/compact/rainy"),
    ]:
        expected = np.mean(
            [
                psnr(
                    read_image(captured_directory / directory / f"simulated/{sample.id}.png"),
                    sample.image(),
                )
                for sample in val_samples
            ]
        )
        (record,) = [row for row in results["reconstruction"] if row["pictures"] == role]
        assert (record["psnr_db"], record["frames"]) == (pytest.approx(expected), 3)
    labels = np.array([sample.labels() for sample in val_samples])
    assert [row["pictures"] for row in results["segmentation"]] == [
        "original",
        "photographed",
        "rainy",
        "derained",
    ]
    for record in results["segmentation"]:
        assert record["miou"] == pytest.approx(np.mean(labels == 0) / len(np.unique(labels)))


def test_models_are_trained_only_on_the_train_split(run_recipe, captured_directory):
    run_recipe(DERAIN, SEGMENT)
    train = sorted(compute_pixel_checksum(sample.image()) for sample in SAMPLES[:6])
    assert read_card(get_model_path(captured_directory, "derain", "compact")).trained_on == train
    assert read_card(get_model_path(captured_directory, "segment", "unet")).trained_on == train


def test_stages_are_recomputed_only_when_their_inputs_change(run_recipe, captured_directory):
    def list_executed_tasks(*settings):
        progress = RecordingProgress()
        run_recipe(DERAIN, SEGMENT, *settings, progress=progress)
        return {label.split()[0] for label in progress.tasks} - {"Reading"}

    assert list_executed_tasks() == {"Training", "Deraining", "Segmenting", "Scoring"}
    assert list_executed_tasks() == set()
    derainer_mtime_ns = get_model_path(captured_directory, "derain", "compact").stat().st_mtime_ns
    assert list_executed_tasks("segment.train.epochs=2") == {"Training", "Segmenting", "Scoring"}
    assert (
        get_model_path(captured_directory, "derain", "compact").stat().st_mtime_ns
        == derainer_mtime_ns
    )
    write_file(
        captured_directory / "outputs/derain/compact/rainy/simulated/val/000000.png",
        make_street_image(5),
    )
    assert list_executed_tasks("segment.train.epochs=2") == {"Deraining"}


def test_val_images_in_the_training_set_of_the_initial_weights_are_excluded(
    run_recipe, captured_directory, tmp_path
):
    run_recipe(DERAIN)
    weights = shutil.copy(
        get_model_path(captured_directory, "derain", "compact"), tmp_path / "first.safetensors"
    )
    images = {
        "train/new.png": make_street_image(1),
        "val/fresh.png": make_street_image(2),
        "val/renamed.bmp": SAMPLES[0].image(),
        "val/twin.png": make_street_image(1),
    }
    for name, image in images.items():
        write_file(tmp_path / "data" / name, image)
    shutil.copytree(captured_directory / "calibration", tmp_path / "second" / "calibration")
    write_file(tmp_path / "second" / "run.json", (captured_directory / "run.json").read_text())
    tuned = f"derain={{use: compact, weights: {weights}, train: {{epochs: 1, crop: 32}}}}"
    summary = run_recipe(
        "dataset={use: folder, root: data, terms: Mine.}", tuned, out=tmp_path / "second"
    )
    assert summary.results["left_out"] == ["folder/val/renamed.bmp", "folder/val/twin.png"]
    assert {row["frames"] for row in summary.results["reconstruction"]} == {1}
    card = read_card(get_model_path(summary.folder, "derain", "compact"))
    assert (len(card.trained_on), card.terms, card.options["width"]) == (
        7,
        ["Mine.", SimulatedDataset.terms],
        4,
    )


def test_stored_weights_give_the_same_scores_with_no_training(
    run_recipe, output_directory, tmp_path
):
    trained = run_recipe("passes=[]", SEGMENT).results
    loaded = run_recipe(
        "passes=[]",
        f"segment={{use: unet, weights: {get_model_path(output_directory, 'segment', 'unet')}}}",
        out=tmp_path / "second",
    )
    assert loaded.results["segmentation"] == trained["segmentation"]


def test_models_with_no_data_to_score_are_rejected(run_recipe):
    summary = run_recipe("passes=[]", "dataset.train=0", "dataset.val=2", "segment=null")
    assert summary.complete
    with pytest.raises(InputError, match="has no labels"):
        run_recipe("dataset.train=0", SEGMENT)
    with pytest.raises(InputError, match="nothing to score: the val split has no image"):
        run_recipe("passes=[]", "dataset.train=1", "dataset.val=0", SEGMENT)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        (["segment={use: unmapped}"], "declares no mapping"),
        (["derain={use: compact, train: {target: rainy}}"], "there is no dry pass 'rainy'"),
        (["segment={use: unet, train: {inputs: [rany]}}"], "inputs: .*Did you mean 'rainy'?"),
        (["derain={use: compact}", "passes.rainy=null"], "there is no rain to remove"),
        (["derain={use: compact}", "footage=gone.mp4"], "there is no file or directory"),
    ],
)
def test_invalid_model_entries_are_rejected_before_capture(
    run_recipe, output_directory, plugin_files, settings, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_recipe(*settings, plugins=plugin_files)
    assert not output_directory.exists()


def assert_keys_match(value, typed_dict):
    assert typed_dict.__required_keys__ <= set(value) <= set(typed_dict.__annotations__)


def test_results_have_the_keys_of_their_types(run_recipe, captured_directory, plugin_files):
    segmenters = "segment=[{use: all_road}, {use: clusters}]"
    results = run_recipe(segmenters, plugins=plugin_files).results
    assert set(results) == set(RunResults.__annotations__)
    for key in ("reconstruction", "segmentation", "clustering", "models"):
        (row_type,) = get_args(RunResults.__annotations__[key])
        assert results[key]
        for row in results[key]:
            assert_keys_match(row, row_type)
    assert_keys_match(open_run(captured_directory)[0], RunItem)


def test_clustering_gets_no_miou(run_recipe, captured_directory, plugin_files):
    results = run_recipe("segment={use: clusters}", plugins=plugin_files).results
    assert results["segmentation"] == []
    assert [(row["nmi"], row["silhouette"]) for row in results["clustering"]] == [(0, None)] * 3
    assert "clusters" in results["examples"][0]["versions"][0]["segmented"]


def test_an_output_with_the_wrong_shape_raises_an_error(
    run_recipe, captured_directory, plugin_files
):
    with pytest.raises(
        RainRigError, match=r"'shrinking' must return a uint8 image of size \(96, 192\)"
    ):
        run_recipe("derain={use: shrinking}", plugins=plugin_files)


def test_a_damaged_frame_is_never_scored(run_recipe, captured_directory):
    write_file(captured_directory / "frames/rainy/simulated/val/000001.png", make_street_image(0))
    with pytest.raises(InputError, match="000001.png is damaged"):
        run_recipe()


def test_robustness_is_reported_by_coverage_class_and_frame(run_recipe, plugin_files):
    passes = (
        "passes=[{name: light, rain: {coverage: 0.15}}, "
        "{name: heavy, rain: {coverage: 0.65, preset: mud}}]"
    )
    trained = "{use: unet, width: 8, depth: 1, train: {epochs: 12, crop: 64, learning_rate: 0.01}}"
    summary = run_recipe(passes, f"segment=[{trained}, {{use: all_road}}]", plugins=plugin_files)
    original, light, heavy, *_ = summary.results["segmentation"]
    for record, coverage in ((light, 0.15), (heavy, 0.65)):
        assert record["by_coverage"] == [
            {"coverage": pytest.approx(coverage, abs=0.04), "frames": 3, "miou": record["miou"]}
        ]
    assert heavy["miou"] < min(light["miou"], original["miou"])
    losses = [frame["miou"] - frame["original_miou"] for frame in heavy["worst"]]
    assert (len(losses), losses) == (3, sorted(losses))
    assert (
        next(example["id"] for example in summary.results["examples"] if example["worst"])
        == heavy["worst"][0]["id"]
    )
    page = summary.report.read_text()
    assert all(
        text in page for text in ("all_road mIoU", "mIoU: unet on", "Classes that suffer most")
    )


def test_results_record_the_psnr_convention(run_recipe, captured_directory):
    y_row, rgb_row = (
        run_recipe(f"evaluate.convention={convention}").results["reconstruction"][1]
        for convention in ("y", "rgb")
    )
    assert (y_row["convention"], rgb_row["convention"], y_row["psnr_db"] != rgb_row["psnr_db"]) == (
        "y",
        "rgb",
        True,
    )
    assert "on RGB" in (captured_directory / "report.html").read_text()
