"""Plain PyTorch networks as plugins, and plain state dicts as weights."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

from rainrig_core import (
    CITYSCAPES,
    VOID,
    InputError,
    RainRigError,
    export_onnx,
    load_derainer,
    load_segmenter,
    psnr,
    read_image,
)
from rainrig_core.recipe.options import get_option_values, get_options_model
from rainrig_core.storage.model_file import read_card
from rainrig_plugins.training import create_torch_derainer, trainer
from tests.support import make_street_image, network_plugin, run_cli, write_file
from tests.support.network_plugin import Denoiser, MyDerainer, MySegmenter, create_classifier
from tests.support.training import create_darkened_pairs, create_job, fit_model

PLUGIN_FILE = Path(network_plugin.__file__)
RENDERED_PASS = "passes=[{name: wet, rain: {preset: drizzle}}]"
TRAINED_DERAINER = "derain={use: mine, width: 4, train: {epochs: 2, crop: 32}}"
IMAGE = make_street_image(0, (101, 67))

load_custom_derainer = partial(load_derainer, "mine", plugins=[PLUGIN_FILE])


@pytest.fixture
def run_with_plugin(run_recipe):
    return partial(run_recipe, RENDERED_PASS, plugins=[PLUGIN_FILE])


def call_network(network, image):
    """Pad, run and crop in plain PyTorch, and return the HWC output."""
    padded = np.pad(image, [(0, -image.shape[0] % 32), (0, -image.shape[1] % 32), (0, 0)], "edge")
    with torch.no_grad():
        output = network.eval()(torch.from_numpy(padded).permute(2, 0, 1)[None].contiguous() / 255)
    return output[0, :, : image.shape[0], : image.shape[1]].permute(1, 2, 0).numpy()


def assert_derained_by(network, image, derained):
    assert derained.shape == image.shape
    assert np.abs(np.clip(255 * call_network(network, image), 0, 255) - derained).max() < 0.51


def test_a_recipe_trains_scores_and_stores_a_derainer(run_with_plugin, output_directory):
    # Each epoch has different crops, so the loss must fall by more than its sampling noise.
    longer_training = "derain.train={epochs: 8, crops_per_picture: 16, learning_rate: 0.01}"
    results = run_with_plugin(TRAINED_DERAINER, longer_training).results
    assert results["reconstruction"][-1]["psnr_db"] > 15
    assert results["models"][0]["name"] == "mine"
    path, network = output_directory / "models/derain/mine/model.safetensors", Denoiser(4)
    losses = list(json.loads((path.parent / "training/curves.json").read_text())["loss"].values())
    assert max(losses[-3:]) < losses[0]
    network.load_state_dict(safetensors.torch.load_file(path))
    assert_derained_by(network, IMAGE, load_derainer(path, plugins=[PLUGIN_FILE]).derain(IMAGE))
    export_onnx(path, "mine.onnx", plugins=[PLUGIN_FILE])
    exported = load_derainer("mine.onnx", size="any", layout="nchw", channels="rgb", scale="0..1")
    assert_derained_by(network, IMAGE, exported.derain(IMAGE))


def test_a_recipe_trains_scores_and_stores_a_segmenter(run_with_plugin, output_directory):
    entry = "segment={use: mine, train: {epochs: 15, crop: 64, learning_rate: 0.05}}"
    assert run_with_plugin(entry).results["segmentation"][0]["miou"] > 0.2
    model = load_segmenter(output_directory, plugins=[PLUGIN_FILE])
    network = create_classifier(len(model.label_set.classes))
    network.load_state_dict(
        safetensors.torch.load_file(output_directory / "models/segment/mine/model.safetensors")
    )
    assert np.array_equal(model.segment(IMAGE), call_network(network, IMAGE).argmax(-1))


def test_a_recipe_scores_a_pth_file_without_training(run_with_plugin, output_directory):
    network = Denoiser()
    torch.save({"params": network.state_dict()}, "published.pth")
    results = run_with_plugin("derain={use: mine, weights: published.pth}").results
    assert results["models"][0]["trained_on"] == "weights from published.pth"
    assert [row["frames"] for row in results["reconstruction"] if row["derainer"] == "mine"] == [3]
    assert not (output_directory / "models").exists()
    prediction_directory = output_directory / "outputs/derain/mine"
    path = next(prediction_directory.rglob("*.png"))
    rainy = read_image(output_directory / "frames" / path.relative_to(prediction_directory))
    assert_derained_by(network, rainy, read_image(path))


def add_prefix(state_dict, prefix):
    return {prefix + key: value for key, value in state_dict.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state_dict: state_dict,
        lambda state_dict: {"params": Denoiser().state_dict(), "params_ema": state_dict},
        lambda state_dict: {"epoch": 3, "state_dict": add_prefix(state_dict, "module.")},
        lambda state_dict: {"model": add_prefix(state_dict, "_orig_mod.module."), "optimizer": {}},
    ],
)
def test_state_dict_wrappers_are_removed(wrap):
    network = Denoiser()
    torch.save(wrap(network.state_dict()), "weights.pth")
    assert_derained_by(network, IMAGE, load_custom_derainer(weights="weights.pth").derain(IMAGE))


def test_the_command_takes_a_plain_safetensors_file_and_a_device():
    network = Denoiser().bfloat16()
    safetensors.torch.save_file(network.state_dict(), "plain.safetensors")
    arguments = [
        "derain",
        write_file(Path("in.png"), IMAGE),
        "--out",
        "out.png",
        "--plugin",
        PLUGIN_FILE,
    ]
    result = run_cli(*arguments, "--model", "plain.safetensors")
    assert "--model NAME --set weights=" in result.stderr
    arguments += ["--model", "mine", "--set", "weights=plain.safetensors"]
    assert "device 'cuda:99' is not available" in run_cli(*arguments, "--device=cuda:99").stderr
    run_cli(*arguments, "--device=cpu", check=True)
    assert_derained_by(network.float(), IMAGE, read_image("out.png"))


def test_a_segmenters_state_dict_needs_labels():
    network = create_classifier(len(CITYSCAPES.classes))
    torch.save(network.state_dict(), "weights.pth")
    load = partial(load_segmenter, "mine", plugins=[PLUGIN_FILE], weights="weights.pth")
    with pytest.raises(InputError, match="`labels`"):
        load()
    expected = call_network(network, IMAGE).argmax(-1)
    assert np.array_equal(load(labels="cityscapes").segment(IMAGE), expected)


def test_a_state_dict_mismatch_lists_the_keys():
    state_dict = Denoiser(4).state_dict()
    state_dict["head.bias"] = state_dict.pop("up.bias")
    torch.save(state_dict, "weights.pth")
    expected_message = (
        r"does not match Denoiser .*missing keys up.bias; unexpected keys head.bias; "
        r"wrong shapes down.weight \[4, 3, 4, 4\] \(expected \[8, 3, 4, 4\]\)"
    )
    with pytest.raises(InputError, match=expected_message):
        load_custom_derainer(weights="weights.pth")


@pytest.mark.parametrize(
    ("contents", "is_zip", "expected_message"),
    [
        (Denoiser().state_dict(), False, "before 1.6.*If you trust the file"),
        (
            {"args": argparse.Namespace()},
            True,
            "not a file of plain weights.*If you trust the file",
        ),
        ({"generator": {}, "epoch": 1}, True, "the values of generator, epoch are not tensors"),
        ([1], True, "contains a list"),
    ],
)
def test_a_file_without_a_safe_state_dict_is_refused(contents, is_zip, expected_message):
    torch.save(contents, "weights.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match=expected_message):
        load_custom_derainer(weights="weights.pth")


@pytest.mark.parametrize(
    ("correct", "faulty", "expected_message"),
    [
        ("ConvTranspose2d(width,", "ConvTranspose2d(5,", r"(?s)line \d+, in forward\n.*self\.up\("),
        (
            "return images + 0.1 * self.up(",
            "return (",
            r"returned \[1, 4, 24, 32\].*\[1, 3, 96, 128\]",
        ),
        ("nn.functional.l1_loss", "torch.sub", "`loss` returned .* expected a scalar"),
        ("super().__init__()", "1 / 0", r"(?s)in __init__\n.*ZeroDivisionError"),
    ],
)
def test_a_faulty_network_fails_before_any_capture(
    run_recipe, output_directory, correct, faulty, expected_message
):
    plugin_file = write_file(Path("faulty.py"), PLUGIN_FILE.read_text().replace(correct, faulty))
    with pytest.raises(InputError, match=expected_message) as raised:
        run_recipe(TRAINED_DERAINER, plugins=[plugin_file])
    assert "site-packages" not in str(raised.value)
    assert not output_directory.exists()


def test_device_and_tile_neither_retrain_nor_enter_the_model_file(
    run_with_plugin, output_directory, mocker
):
    with pytest.raises(InputError, match="device 'cuda:99' is not available"):
        run_with_plugin(
            "derain={use: compact, weights: null, train: {}, device: cpu}", device="cuda:99"
        )
    assert not output_directory.exists()
    run_with_plugin(TRAINED_DERAINER, "derain.device=cpu")
    train_spy = mocker.spy(trainer.Trainer, "train")
    assert run_with_plugin(TRAINED_DERAINER, "derain.tile=64").complete
    assert train_spy.call_count == 0
    card = read_card(output_directory / "models/derain/mine/model.safetensors")
    assert card.options == {"size_multiple": 32, "width": 4}


DEVICE_OPTION_PLUGIN = """
from rainrig_core import Derainer, hookimpl

class Identity(Derainer):
    def __init__(self, *, device: str = "npu"):
        self.constructor_device = device
    def derain(self, image):
        return image

@hookimpl
def rainrig_derainers():
    return {"identity": Identity}
"""


def test_a_plugin_with_its_own_device_option_receives_it():
    load = partial(
        load_derainer, "identity", plugins=[write_file(Path("own.py"), DEVICE_OPTION_PLUGIN)]
    )
    assert [load().constructor_device, load(device="tpu").constructor_device] == ["npu", "tpu"]


def test_tiling_is_opt_in_and_running_out_of_memory_names_the_option():
    class LimitedDenoiser(Denoiser):
        def forward(self, images):
            if images.numel() > 3 * 400**2:
                torch.empty(2**60, dtype=torch.uint8)
            return super().forward(images)

    network, image = Denoiser(), make_street_image(0, (2100, 1100))
    torch.save(network.state_dict(), "weights.pth")
    untiled, tiled = (create_torch_derainer(LimitedDenoiser)(tile=tile) for tile in (None, 250))
    for model in (untiled, tiled):
        model.load(Path("weights.pth"))
    with pytest.raises(RainRigError, match="out of memory .* 2100x1100 pixels.*`tile`"):
        untiled.derain(image)
    assert (
        psnr(
            tiled.derain(image),
            np.uint8(np.rint(np.clip(255 * call_network(network, image), 0, 255))),
        )
        > 70
    )


def test_serializable_parameters_become_options():
    def create_network(
        width: int,
        depths=(1, 2),
        dropout: float = 0.5,
        activation=nn.ReLU,
        norm: nn.Module | None = None,
        weights=None,
        **other,
    ):
        return Denoiser(width)

    options = get_options_model(create_torch_derainer(partial(create_network, dropout=0.1)))
    expected = {"tile": None, "size_multiple": 32, "width": 3, "depths": (1, 2), "dropout": 0.1}
    assert get_option_values(options(width="3")) == expected
    with pytest.raises(TypeError, match=r"pass Denoiser, not Denoiser\(...\)"):
        create_torch_derainer(Denoiser())
    with pytest.raises(TypeError, match="required parameter `weights`"):
        create_torch_derainer(lambda weights: Denoiser())


def create_grouped_optimizer(network, learning_rate):
    groups = [{"params": network.up.parameters()}, {"params": network.down.parameters(), "lr": 0}]
    return torch.optim.NAdam(groups, learning_rate)


@pytest.mark.parametrize(
    ("optimizer", "trains_down"),
    [
        (create_grouped_optimizer, False),
        (partial(torch.optim.SGD, momentum=0.9), True),
        (lambda network: torch.optim.Adafactor(network.parameters()), True),
    ],
)
def test_a_users_optimizer_keeps_its_groups_and_resumes_exactly(mocker, optimizer, trains_down):
    mocker.patch.object(trainer, "_CHECKPOINT_INTERVAL_S", 0)
    plugin = create_torch_derainer(Denoiser, loss=nn.MSELoss(), optimizer=optimizer)
    pairs, checkpoints, resumed_checkpoints = create_darkened_pairs(range(3)), [], []
    plugin().fit(create_job(pairs, checkpoint=checkpoints.append))
    first, last = checkpoints[0], checkpoints[-1]
    assert not np.array_equal(first["up.weight"], last["up.weight"])
    assert np.array_equal(first["down.weight"], last["down.weight"]) != trains_down
    safetensors.numpy.save_file(checkpoints[1], "latest.safetensors")
    resume = Path("latest.safetensors")
    plugin().fit(create_job(pairs, resume=resume, checkpoint=resumed_checkpoints.append))
    np.testing.assert_equal(resumed_checkpoints, checkpoints[2:])


def test_a_derainer_learns_from_float_targets():
    model, ((dark, clean),) = MyDerainer(), create_darkened_pairs([99])
    fit_model(model, create_darkened_pairs(range(8)), epochs=10, learning_rate=0.05)
    assert psnr(model.derain(dark), clean) > psnr(dark, clean) + 6


def test_cross_entropy_is_finite_for_a_batch_without_labels():
    model = MySegmenter(labels="cityscapes")
    weights = fit_model(model, [(IMAGE, np.full(IMAGE.shape[:2], VOID, np.uint8))])
    assert all(np.isfinite(array).all() for array in weights.values())
