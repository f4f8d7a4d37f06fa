import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from rainrig_core import InputError, Rain, export_onnx, load_derainer, plan, psnr, read_image
from rainrig_core.storage.model_file import read_card
from rainrig_plugins.derain.compact.plugin import Compact
from rainrig_plugins.derain.pix2pixhd import objective as losses
from rainrig_plugins.derain.pix2pixhd.options import GanOptions
from rainrig_plugins.derain.pix2pixhd.plugin import Pix2PixHd
from rainrig_plugins.training.network import Network
from rainrig_plugins.training.tiling import Tiling
from tests.support import (
    SHARED_DATA,
    make_street_image,
    require_pretrained_weights,
    requires_real_data,
    write_onnx_model,
)

EXPORT_CONVENTIONS = {"size": "any", "layout": "nchw", "channels": "rgb", "scale": "0..1"}


def test_each_loss_matches_a_manual_calculation():
    tensor = torch.tensor
    assert losses.compute_adversarial_loss(tensor([0.5, 0.0])) == (0.25 + 1) / 2
    assert (
        losses.compute_discriminator_loss(tensor([0.5, 1.0]), tensor([0.5, -1.0])) == 0.125 + 0.625
    )
    clear = [tensor([1.0, 3.0]), tensor([0.0]), tensor([2.0, 2.0])]
    derained = [tensor([5.0, -1.0]), tensor([-6.0]), tensor([2.0, 4.0])]
    assert losses.compute_feature_loss(clear, derained) == 4 / 4 + 6 / 2 + 1 / 1


@pytest.fixture
def gan_batch():
    torch.manual_seed(0)
    options = GanOptions(lambda_adv=2, lambda_perc=3, lambda_msadv=5, vgg="vgg11.tv_in1k")
    objective = Pix2PixHd(width=2, blocks=1).build().create_objective(options)
    for layer in objective.vgg.features:
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    return (
        objective,
        torch.rand(1, 3, 32, 48),
        torch.from_numpy(make_street_image(0, (48, 32)))[None],
    )


def test_the_objective_matches_equations_1_to_6(gan_batch):
    objective, rainy, target = gan_batch
    terms = {name: value.item() for name, value in objective(rainy, target).items()}
    with torch.no_grad():
        images = target.permute(0, 3, 1, 2) / 255, objective.network(rainy)
        clear_outputs, derained_outputs = (
            [[value.numpy() for value in scale] for scale in objective.discriminator(batch)]
            for batch in images
        )
        clear_features, derained_features = (
            [value.numpy() for value in objective.vgg(batch)] for batch in images
        )
    assert [len(clear_outputs), len(clear_outputs[0]), len(clear_features)] == [2, 5, 5]

    def sum_weighted_distances(weights, first, second):
        return sum(
            np.abs(a - b).mean() / w for w, a, b in zip(weights, first, second, strict=False)
        )

    assert terms == pytest.approx(
        {
            "adversarial": 2 * sum(((value[4] - 1) ** 2).mean() for value in derained_outputs),
            "perceptual": 3
            * sum_weighted_distances([16, 8, 4, 2, 1], clear_features, derained_features),
            "features": 5
            * np.mean(
                [
                    sum_weighted_distances([8, 4, 2, 1], *value)
                    for value in zip(clear_outputs, derained_outputs, strict=True)
                ]
            ),
            "discriminator": sum(
                ((a[4] - 1) ** 2).mean() + (b[4] ** 2).mean()
                for a, b in zip(clear_outputs, derained_outputs, strict=True)
            ),
        },
        rel=1e-4,
    )


def test_each_term_has_gradients_for_only_one_network(gan_batch):
    objective, *batch = gan_batch
    for name in ("adversarial", "features", "perceptual", "discriminator"):
        objective.zero_grad()
        objective(*batch)[name].backward()
        modules_with_gradients = {
            key.split(".")[0]
            for key, value in objective.named_parameters()
            if value.grad is not None
        }
        assert modules_with_gradients == {"discriminator" if name == "discriminator" else "network"}


def test_pix2pixhd_defaults_match_the_paper():
    with torch.device("meta"):
        generator = Pix2PixHd().build()
    assert [len(generator.down), len(generator.blocks), len(generator.up)] == [4, 6, 4]
    assert [value[0].out_channels for value in generator.down] == [128, 256, 512, 1024]
    options = GanOptions()
    assert (options.epochs, options.learning_rate, options.betas) == (100, 0.0002, (0.5, 0.999))
    assert (options.lambda_adv, options.lambda_perc, options.lambda_msadv) == (1, 10, 10)
    assert losses.Vgg(options.vgg)._output_indexes == [1, 6, 11, 20, 29]  # relu1_1 to relu5_1


@require_pretrained_weights("vgg16.tv_in1k")
def test_vgg_features_match_the_pretrained_timm_model():
    import timm

    objective = Pix2PixHd(width=2).build().create_objective(GanOptions(vgg="vgg16.tv_in1k"))
    objective.initialize_weights(from_scratch=True)
    vgg, image = timm.create_model("vgg16.tv_in1k", pretrained=True), torch.rand(1, 3, 32, 32)
    mean, std = (torch.tensor(vgg.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    torch.testing.assert_close(objective.vgg(image)[-1], vgg.features[:26]((image - mean) / std))


def test_missing_vgg_weights_fail_before_capture(run_recipe, recipe, output_directory):
    model = (
        "derain={use: pix2pixhd, width: 2, blocks: 1, train: {crop: 32, vgg_file: vgg.safetensors}}"
    )
    summary = plan(recipe, settings=[model])
    assert "vgg.safetensors" in summary["missing"][0]
    assert summary["training"][0]["hours"] > 0
    with pytest.raises(InputError, match="derain.pix2pixhd: there is no file"):
        run_recipe(model)
    assert not output_directory.exists()
    safetensors.torch.save_file({"features.0.bias": torch.zeros(64)}, "vgg.safetensors")
    with pytest.raises(InputError, match="does not contain the weights of vgg19"):
        run_recipe(model, "passes=[]", "derain.train.rain=any")


def test_the_shipped_weights_are_small_and_state_their_terms():
    card = read_card(Compact.shipped_weights)
    assert Compact.shipped_weights.stat().st_size < 10**7
    assert [terms.split(",")[0] for terms in card.terms] == [
        "BDD100K",
        "CamVid",
        "578 open photographs",
    ]
    rainy = Rain(1, pane_mm=80, pupil_mm=2.5, water=0.2)(make_street_image(0, (480, 320))).image
    assert (
        psnr(load_derainer().derain(rainy), make_street_image(0, (480, 320)))
        > psnr(rainy, make_street_image(0, (480, 320))) + 2
    )


@requires_real_data
def test_the_shipped_weights_remove_real_rain_and_preserve_dry_images():
    model, scores = load_derainer(), []
    for index in range(29):
        rainy, clean = (
            read_image(SHARED_DATA / "qian/test_a" / name)
            for name in (f"data/{index}_rain.png", f"gt/{index}_clean.png")
        )
        scores.append(
            [psnr(value, clean) for value in (rainy, model.derain(rainy), model.derain(clean))]
        )
    before, after, dry = np.mean(scores, axis=0)
    assert (round(before, 2), after >= 29, dry >= 45) == (23.81, True, True)


def test_recipes_fine_tune_the_shipped_weights_by_default(run_recipe, output_directory):
    fine_tuning = "derain={use: compact, train: {rain: any, epochs: 1, crop: 32}}"
    (model,) = run_recipe("passes=[]", fine_tuning).results["models"]
    assert model["trained_on"].startswith("its shipped weights, then")
    assert "Brostow" in (output_directory / "report.html").read_text()
    with pytest.raises(InputError, match="have `width: 48`.*add `weights: null`"):
        run_recipe("passes=[]", fine_tuning, "derain.width=6")
    (model,) = run_recipe(
        "passes=[]", fine_tuning, "derain.width=6", "derain.weights=null"
    ).results["models"]
    assert (model["pictures"], len(model["terms"])) == (6, 1)


def test_tiled_output_matches_untiled_output(mocker):
    model, rainy = load_derainer(), Rain(0, coverage=0.5)(make_street_image(0, (1501, 803))).image
    untiled = model.derain(rainy)
    mocker.patch.object(Network, "tiling", Tiling(max_untiled_pixels=0))
    assert psnr(model.derain(rainy), untiled) > 50


@pytest.mark.parametrize("model", ["compact", "pix2pixhd"])
def test_an_exported_model_gives_the_same_images_at_any_size(run_recipe, output_directory, model):
    if model == "pix2pixhd":
        run_recipe(
            "passes=[]",
            "derain={use: pix2pixhd, width: 4, blocks: 1, "
            "train: {rain: any, epochs: 1, crop: 32, lambda_perc: 0}}",
        )
        model = output_directory / "models/derain/pix2pixhd/model.safetensors"
    export_onnx(model, "model.onnx")
    original, exported = load_derainer(model), load_derainer("model.onnx", **EXPORT_CONVENTIONS)
    for size in [(192, 96), (67, 131), (9, 70)]:
        rainy = Rain(0, coverage=0.5)(make_street_image(0, (200, 140))).image[: size[1], : size[0]]
        assert psnr(exported.derain(rainy), original.derain(rainy)) > 40


@pytest.mark.parametrize(
    ("options", "shape", "expected"),
    [
        ({}, [1, 3, 1, 1], (100, 120, 40)),
        ({"channels": "bgr"}, [1, 3, 1, 1], (200, 120, 20)),
        ({"layout": "nhwc", "scale": "0..255", "multiple": 16}, [1, 1, 1, 3], (100, 120, 40)),
        ({"scale": "-1..1", "size": [8, 8]}, [1, 3, 1, 1], (164, 120, 40)),
        ({"scale": "imagenet", "channels": "bgr"}, [1, 3, 1, 1], (200, 120, 72)),
        ({"scale": "0..255", "output_scale": "0..1"}, [1, 3, 1, 1], (255, 255, 255)),
    ],
)
def test_onnx_conventions_are_followed(options, shape, expected):
    graph_file = write_onnx_model("Mul", np.float32([0.5, 1, 1]).reshape(shape))
    derained = load_derainer(graph_file, **EXPORT_CONVENTIONS | options).derain(
        np.full((21, 37, 3), (200, 120, 40), np.uint8)
    )
    assert (derained.shape, tuple(derained[20, 36])) == ((21, 37, 3), expected)


def test_onnx_conventions_are_required_options():
    graph = write_onnx_model("Mul", np.ones((1, 3, 1, 1), np.float32))
    with pytest.raises(
        InputError, match="(?s)size: .*layout: .*channels: .*scale: this key is required"
    ):
        load_derainer(graph)
    with pytest.raises(InputError, match="Check `size`, `multiple` and `layout`"):
        load_derainer(graph, **EXPORT_CONVENTIONS | {"layout": "nhwc"}).derain(make_street_image(0))
