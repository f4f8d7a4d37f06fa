from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from rainrig_core import CITYSCAPES, VOID, InputError, Segmenter, load_segmenter
from rainrig_core.media import read_ids
from rainrig_plugins.segment.clustering import gmm
from rainrig_plugins.segment.ensemble import Ensemble
from tests.support import (
    dataset_layouts,
    make_street_image,
    require_pretrained_weights,
    write_file,
    write_onnx_model,
)

ONNX = {"size": "any", "layout": "nchw", "channels": "rgb", "scale": "0..1", "output": "logits"}
RGB = {"name": "rgb", "classes": ["red", "green", "blue"]}


def create_quadrant_image(size=(403, 301)):
    """Return an image of four noisy colours with slanted boundaries, and its cluster ids."""
    y, x = np.indices(size[::-1])
    expected_ids = (x + y / 3 > size[0] / 2) + 2 * (y - x / 5 > size[1] / 3)
    colours = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 200)])
    return np.uint8(
        colours[expected_ids] + np.random.default_rng(0).normal(0, 5, (*expected_ids.shape, 3))
    ), expected_ids


@pytest.mark.parametrize("method", ["gmm", "hierarchical"])
def test_the_elbow_finds_the_clusters_at_full_resolution(method):
    (image, expected_ids), model = create_quadrant_image(), load_segmenter(method)
    assert model.elbow(image).chosen == 4
    assert adjusted_rand_score(expected_ids.ravel(), model.segment(image).ravel()) > 0.995


def test_gmm_likelihood_matches_a_fit_on_all_pixels():
    image = np.uint8(
        np.clip(
            make_street_image(0, (320, 200)) + np.random.default_rng(0).normal(0, 4, (200, 320, 3)),
            0,
            255,
        )
    )
    pixels = image.reshape(-1, 3).astype(float)
    full_likelihood = GaussianMixture(5, random_state=0).fit(pixels).score(pixels)
    assert (
        gmm.fit_mixture(gmm.sample_pixels(image), 5).score(pixels) > full_likelihood * 1.01
    )  # both are negative


def test_hierarchical_matches_wards_method_on_a_small_image():
    image = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    ward = AgglomerativeClustering(6, connectivity=grid_to_graph(30, 40))
    expected = ward.fit_predict(image.reshape(-1, 3).astype(float))
    actual = load_segmenter("hierarchical", clusters=6).segment(image)
    assert adjusted_rand_score(expected, actual.ravel()) == 1


@pytest.mark.parametrize("step", ["blur", "noise", "contours", "blobs", "position"])
@pytest.mark.parametrize("method", ["gmm", "hierarchical"])
def test_each_preprocessing_changes_the_clusters(method, step):
    image = cv2.circle(make_street_image(0, (96, 64)), (48, 50), 7, (250, 250, 250), -1)
    plain, preprocessed = (
        load_segmenter(method, clusters=8, preprocess=steps).segment(image) for steps in ([], step)
    )
    assert 0.1 < adjusted_rand_score(plain.ravel(), preprocessed.ravel()) < 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 20_000), (40, 40)])
@pytest.mark.parametrize("method", ["gmm", "hierarchical"])
def test_a_uniform_image_of_any_size_is_one_cluster(method, shape):
    ids = load_segmenter(method).segment(np.full((*shape, 3), 9, np.uint8))
    assert (ids.shape, len(np.unique(ids))) == (shape, 1)


def test_ensemble_votes_by_majority_and_breaks_ties_by_member_order():
    class ConstantSegmenter(Segmenter):
        label_set = CITYSCAPES

        def __init__(self, *ids):
            self.ids = np.uint8([ids])

        def segment(self, image):
            return self.ids

    ensemble = Ensemble(members=("a", "b", "c"))
    ensemble.join(
        [
            ConstantSegmenter(1, 1, VOID, VOID),
            ConstantSegmenter(2, 2, VOID, VOID),
            ConstantSegmenter(2, 3, 4, VOID),
        ]
    )
    assert ensemble.segment(np.zeros((1, 4, 3), np.uint8)).tolist() == [[2, 1, 4, VOID]]


def test_ensemble_members_are_recipe_entries_or_model_files(run_recipe, output_directory):
    train = "train: {epochs: 1, crop: 32}"
    members = f"{{use: unet, width: 4, {train}}}, {{use: pixel_cnn, width: 4, {train}}}"
    results = run_recipe(
        "passes=[]", f"segment=[{members}, {{use: ensemble, members: [pixel_cnn, unet]}}]"
    ).results
    _, first, vote = results["segmentation"]
    assert vote["iou"] == first["iou"]
    file = str(output_directory / "models/segment/unet/model.safetensors")
    assert np.array_equal(
        load_segmenter("ensemble", members=[file, file]).segment(make_street_image(0)),
        load_segmenter(file).segment(make_street_image(0)),
    )
    graph = {
        "use": "onnx",
        "file": str(write_onnx_model("Mul", np.float32(1))),
        "labels": RGB,
        **ONNX,
    }
    for other, expected_message in [("gmm", "has no label set"), (graph, "shares one label set")]:
        with pytest.raises(InputError, match=expected_message):
            load_segmenter("ensemble", members=[file, other])
    with pytest.raises(InputError, match="no entry before it is named 'unet'"):
        run_recipe("passes=[]", "segment={use: ensemble, members: [unet, unet]}")


def test_onnx_logits_are_converted_to_ids_of_the_label_set():
    (image, expected_ids), graph = create_quadrant_image(), write_onnx_model("Mul", np.float32(1))
    is_primary_colour = expected_ids < 3
    for options in ({}, {"multiple": 32}, {"size": [200, 150]}):
        ids = load_segmenter(graph, labels=RGB, **ONNX | options).segment(image)
        assert np.mean(ids[is_primary_colour] == expected_ids[is_primary_colour]) > 0.99
    reversed_ids = load_segmenter(graph, labels=RGB, **ONNX | {"channels": "bgr"}).segment(image)
    assert np.array_equal(reversed_ids[is_primary_colour], 2 - expected_ids[is_primary_colour])
    with pytest.raises(InputError, match="'cityscapes' has 19 ids"):
        load_segmenter(graph, labels="cityscapes", **ONNX).segment(image)


def test_onnx_label_ids_are_translated():
    options = ONNX | {"output": "ids", "scale": "0..255"}
    graph = write_onnx_model("ArgMax", axis=1, keepdims=0)
    model = load_segmenter(graph, labels={"classes": ["a", "b"], "void": [0]}, **options)
    assert model.segment(np.uint8([np.eye(3)])).tolist() == [[VOID, 0, 1]]


def test_huggingface_matches_the_transformers_pipeline(mocker):
    import transformers

    mocker.patch("torch.cpu._is_avx512_bf16_supported", return_value=False)
    model = transformers.AutoModelForSemanticSegmentation.from_pretrained(
        dataset_layouts.write_segformer("segformer")
    )
    processor = transformers.AutoImageProcessor.from_pretrained("segformer")
    with torch.no_grad():
        output = model(**processor(make_street_image(0), return_tensors="pt"))
    expected = processor.post_process_semantic_segmentation(output, [(96, 192)])[0].numpy()
    actual = load_segmenter("huggingface", folder="segformer", labels="cityscapes").segment(
        make_street_image(0)
    )
    assert (len(np.unique(expected)) > 2, np.mean(actual == expected) > 0.999) == (True, True)

    model.segformer.save_pretrained("segformer")
    with pytest.raises(InputError, match="not a trained segmenter"):
        load_segmenter("huggingface", folder="segformer", labels="cityscapes").segment(
            make_street_image(0)
        )


@pytest.mark.parametrize("checkpoint_name", ["plain.pth", "lightning.ckpt", "folder"])
def test_deeplab_reads_a_checkpoint_of_segmentation_models_pytorch(mocker, checkpoint_name):
    import segmentation_models_pytorch as smp

    mocker.patch("torch.cpu._is_avx512_bf16_supported", return_value=False)
    torch.manual_seed(0)
    reference = smp.DeepLabV3Plus("resnet18", encoder_weights=None, classes=11).eval()
    torch.nn.init.normal_(reference.segmentation_head[0].weight, std=5)
    if checkpoint_name == "folder":
        reference.save_pretrained(checkpoint_name)
    else:
        state = reference.state_dict(prefix="model." * (checkpoint_name != "plain.pth"))
        torch.save(
            state if checkpoint_name == "plain.pth" else {"state_dict": state, "epoch": 3},
            checkpoint_name,
        )
    inputs = (make_street_image(0) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = reference(torch.tensor(inputs).float().permute(2, 0, 1)[None])[0].argmax(0).numpy()
    options = {"encoder": "resnet18", "checkpoint": checkpoint_name}
    actual = load_segmenter("deeplabv3plus", labels="camvid", **options).segment(
        make_street_image(0)
    )
    assert (len(np.unique(expected)) > 1, np.mean(actual == expected) > 0.999) == (True, True)
    with pytest.raises(InputError, match="these `labels`"):
        load_segmenter("deeplabv3plus", labels="cityscapes", **options).segment(
            make_street_image(0)
        )


@require_pretrained_weights("resnet18.a1_in1k")
def test_deeplab_trains_from_imagenet(run_recipe, output_directory):
    import safetensors.torch
    import timm

    train = "{epochs: 1, crop: 32, crops_per_picture: 1, learning_rate: 1e-6}"
    run_recipe("passes=[]", f"segment={{use: deeplabv3plus, encoder: resnet18, train: {train}}}")
    trained = safetensors.torch.load_file(
        output_directory / "models/segment/deeplabv3plus/model.safetensors"
    )
    pretrained_weight = timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight
    assert 0 < (trained["model.encoder.conv1.weight"] - pretrained_weight).abs().max() < 1e-4
    assert read_ids(next(Path(output_directory, "outputs/segment").rglob("*.png"))).shape == (
        96,
        192,
    )


def test_a_trained_deeplab_loads_without_its_label_file(run_recipe, output_directory):
    labels = write_file(Path("mine.yaml"), f"classes: {list(CITYSCAPES.classes)}")
    train = "{epochs: 1, crop: 32, crops_per_picture: 1, pretrained: null}"
    entry = f"{{use: deeplabv3plus, encoder: resnet18, labels: mine.yaml, train: {train}}}"
    run_recipe("passes=[]", f"segment={entry}")
    labels.unlink()
    assert load_segmenter(output_directory.rename("moved")).label_set.name == "mine"


def test_an_ensemble_member_without_labels_is_rejected_before_training(
    run_recipe, output_directory
):
    entries = "[{use: unet, train: {}}, {use: gmm}, {use: ensemble, members: [unet, gmm]}]"
    with pytest.raises(InputError, match="segment.ensemble: 'gmm' has no label set"):
        run_recipe(f"segment={entries}")
    assert not output_directory.exists()
