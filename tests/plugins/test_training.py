import multiprocessing
import os
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import safetensors.numpy
import torch

from rainrig_core import (
    CITYSCAPES,
    VOID,
    InputError,
    RainRigError,
    load_derainer,
    psnr,
)
from rainrig_plugins.derain.compact.plugin import Compact
from rainrig_plugins.segment.unet.plugin import UNet
from rainrig_plugins.training import Objective, muon, trainer
from rainrig_plugins.training.muon import Muon
from rainrig_plugins.training.tiling import Tiling
from rainrig_plugins.training.trainer import Trainer
from tests.support import CLI_COMMAND, make_street_image, network_plugin
from tests.support.training import create_darkened_pairs, fit_model

COMPACT = (
    "derain={use: compact, weights: null, width: 6, depth: 1, "
    "train: {rain: any, epochs: 3, crop: 32}}"
)
GAN = (
    "derain={use: pix2pixhd, width: 2, blocks: 1, "
    "train: {rain: any, epochs: 3, crop: 32, lambda_perc: 0, batch_size: 2}}"
)
CUSTOM_NETWORK = "derain={use: mine, train: {rain: any, epochs: 3, crop: 32, batch_size: 2}}"
DROPOUT = "segment={use: pixel_cnn, width: 4, train: {epochs: 3, jitter: 1}}"


def read_run_weights(run_directory):
    return safetensors.numpy.load_file(next(run_directory.glob("models/*/*/model.safetensors")))


def test_compact_generalizes_to_unseen_images():
    model, (dark, clean) = Compact(width=8, depth=1), create_darkened_pairs([99])[0]
    fit_model(
        model,
        create_darkened_pairs(range(8)),
        create_darkened_pairs([50]),
        epochs=10,
        learning_rate=0.02,
    )
    assert psnr(model.derain(dark), clean) > psnr(dark, clean) + 8


def test_the_holdout_chooses_the_checkpoint():
    def measure_brightening(holdout):
        model = Compact(width=8, depth=1)
        fit_model(model, create_darkened_pairs(range(8)), holdout, epochs=5)
        return model.derain(make_street_image(7)).mean() - make_street_image(7).mean()

    # The earliest checkpoint scores best on images that are not darkened.
    assert (
        measure_brightening(create_darkened_pairs([50], factor=1))
        < measure_brightening(create_darkened_pairs([50])) / 2
    )


def test_the_seed_determines_the_weights_and_the_global_rng_is_restored():
    before = torch.get_rng_state()
    weights, same_seed_weights, other_seed_weights = (
        fit_model(Compact(width=4, depth=1), create_darkened_pairs(range(2)), seed=seed)
        for seed in (1, 1, 2)
    )
    assert all(np.array_equal(weights[name], same_seed_weights[name]) for name in weights)
    assert not all(np.array_equal(weights[name], other_seed_weights[name]) for name in weights)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("size", [(1, 1), (33, 17), (5, 130)])
def test_models_train_on_any_image_size_and_preserve_it(size):
    image = make_street_image(0, (140, 140))[: size[1], : size[0]]
    segmenter = UNet(width=4, stride=2)
    segmenter.label_set = CITYSCAPES
    void = np.full(size[::-1], VOID, np.uint8)
    weights = fit_model(segmenter, [(image, void)], crops_per_picture=1, jitter=1)
    assert all(np.isfinite(value).all() for value in weights.values())
    assert segmenter.segment(image).shape == size[::-1]
    assert np.array_equal(Compact(width=4).derain(image), image)


@pytest.mark.parametrize("model", [COMPACT, GAN, DROPOUT], ids=["muon", "gan", "dropout"])
def test_an_interrupted_training_resumes_to_identical_weights(
    run_recipe, output_directory, tmp_path, mocker, model
):
    run_recipe("passes=[]", model, out=tmp_path / "uninterrupted", until="segment")
    mocker.patch.object(trainer, "_CHECKPOINT_INTERVAL_S", 0)
    run_step, steps = Trainer._run_step, []

    def interrupt_fifth_step(self, *batch):
        steps.append(self._state.step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        run_step(self, *batch)

    mocker.patch.object(Trainer, "_run_step", interrupt_fifth_step)
    with pytest.raises(KeyboardInterrupt):
        run_recipe("passes=[]", model)
    run_recipe("passes=[]", model, until="segment")
    assert steps == [0, 1, 2, 3, 4, 4, 5, 6, 7, 8]
    np.testing.assert_equal(
        read_run_weights(output_directory), read_run_weights(tmp_path / "uninterrupted")
    )
    curves = (
        next(value.rglob("curves.json")).read_text()
        for value in (output_directory, tmp_path / "uninterrupted")
    )
    assert next(curves) == next(curves)


def test_a_recipe_gives_identical_weights_with_loader_processes(
    run_recipe, output_directory, tmp_path, mocker
):
    run_recipe("passes=[]", COMPACT, out=tmp_path / "in_process", until="derain")
    mocker.patch.object(trainer, "choose_worker_count", return_value=2)
    start_spy = mocker.spy(multiprocessing.process.BaseProcess, "start")
    run_recipe("passes=[]", COMPACT, until="derain")
    assert start_spy.call_count == 2
    np.testing.assert_equal(
        read_run_weights(output_directory), read_run_weights(tmp_path / "in_process")
    )


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoints(
    run_recipe, output_directory, mocker
):
    multipliers = [1] * 4 + [1e40] + [1] * 4
    mocker.patch.object(Objective, "get_lr_multiplier", side_effect=multipliers)
    with pytest.raises(RainRigError, match="diverged in epoch 2"):
        run_recipe("passes=[]", COMPACT)
    directory = output_directory / "models/derain/compact"
    assert not (directory / "model.safetensors").exists()
    for name in ("best", "latest"):
        model = load_derainer(directory / f"training/{name}.safetensors")
        assert 20 < psnr(model.derain(make_street_image(0)), make_street_image(0)) < 100


@pytest.mark.parametrize(
    ("model", "key"), [(GAN, "last.weight"), (CUSTOM_NETWORK, "up.weight")], ids=["gan", "own"]
)
def test_two_ranks_under_torchrun_match_a_single_process(
    run_recipe, recipe, output_directory, tmp_path, model, key
):
    """The model has no batch norm, so splitting a batch changes only the rounding."""
    model = model.replace("epochs: 3", "epochs: 1, learning_rate: 0.01")
    run_recipe = partial(run_recipe, plugins=[network_plugin.__file__])
    single_process = read_run_weights(
        run_recipe("passes=[]", model, out=tmp_path / "single_process").folder
    )
    # torchrun's own store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach()
    )
    result = subprocess.run(
        [
            *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"),
            *(
                "--rdzv-backend=c10d",
                f"--rdzv-endpoint={tmp_path}/rendezvous",
                "--rdzv-conf=store_type=file",
            ),
            *(
                "--local-addr=127.0.0.1",
                "env",
                f"MASTER_PORT={port}",
                "TORCHELASTIC_USE_AGENT_STORE=True",
            ),
            *(
                *CLI_COMMAND,
                "run",
                recipe,
                "--out",
                output_directory,
                "--set",
                "passes=[]",
                "--set",
                model,
            ),
            *("--plugin", network_plugin.__file__),
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("Report:"), store.num_keys() > 0) == (1, True)
    other_data_weights = read_run_weights(
        run_recipe("passes=[]", model, "derain.train.dry=1", out=tmp_path / "dry").folder
    )

    def compute_distance(weights):
        return np.abs(weights[key] - single_process[key]).mean()

    assert (
        compute_distance(read_run_weights(output_directory))
        < compute_distance(other_data_weights) / 3
    )


@pytest.mark.parametrize("shape", [(700, 1), (129, 400), (333, 257), (128, 128)])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_tiles_cover_an_image_exactly(shape, channels):
    image = np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8)

    def shift_image(image):
        return np.pad(image, [(5, 0), (0, 5), (0, 0)])[:-5, 5:][..., slice(None) if channels else 0]

    assert np.array_equal(
        Tiling(128, 16, 32, max_untiled_pixels=0).apply(shift_image, image), shift_image(image)
    )


def test_tiles_that_differ_in_brightness_are_blended():
    tones = iter(range(0, 255, 8))
    tiled = Tiling(128, 16, 32, 0).apply(
        lambda image: image + next(tones), np.zeros((300, 300, 3), np.uint8)
    )
    assert tiled.max() >= 64
    assert max(np.abs(np.diff(tiled.astype(int), axis=axis)).max() for axis in (0, 1)) <= 2


def test_muon_matches_torch_optim_muon(mocker):
    mocker.patch("rainrig_plugins.training.muon.supports_bfloat16", return_value=True)
    torch.manual_seed(0)

    def convert_to_matrix(kernel):
        return kernel.permute(0, 2, 3, 1).flatten(1).clone()

    kernels = [torch.randn(shape) for shape in [(6, 4, 3, 3), (8, 3, 1, 1), (6, 4, 3, 3)]]
    matrices = [convert_to_matrix(kernel) for kernel in kernels]
    optimizers = Muon(kernels, 0.1), torch.optim.Muon(matrices, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = convert_to_matrix(kernel.grad)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close([convert_to_matrix(kernel) for kernel in kernels], matrices)


def test_muon_takes_the_same_steps_from_gram_matrices_in_float32(mocker):
    mocker.patch.object(muon, "supports_bfloat16", return_value=False)
    torch.manual_seed(0)
    matrices = torch.randn(2, 16, 16) * torch.logspace(0, -4, 16) @ torch.randn(2, 16, 144)
    expected = muon._orthogonalize(matrices.double())
    assert (muon._orthogonalize(matrices) - expected).norm() < 0.01 * expected.norm()


def test_a_failed_compilation_falls_back_to_eager_mode_with_a_warning(mocker, caplog):
    pairs = create_darkened_pairs(range(2))
    expected_weights = fit_model(Compact(width=4, depth=1), pairs)

    def compile_with_failure(function, **options):
        def raise_after_forward(*arguments):
            function(*arguments)
            raise RuntimeError("no compiler\nand many more lines")

        return raise_after_forward

    mocker.patch("torch.compile", compile_with_failure)
    mocker.patch.object(trainer, "supports_compilation", return_value=True)
    mocker.patch.object(trainer, "_MIN_STEP_COUNT_FOR_COMPILATION", 0)
    model = Compact(width=4, depth=1)
    np.testing.assert_equal(fit_model(model, pairs), expected_weights)
    expected_image = model.derain(pairs[0][0])
    mocker.patch("rainrig_plugins.training.devices.supports_compilation", return_value=True)
    mocker.patch("rainrig_plugins.training.network._COMPILE_AFTER_S", -1)
    for _ in range(2):
        assert np.array_equal(model.derain(pairs[0][0]), expected_image)
    warning = "torch.compile failed, so the network runs without it (RuntimeError: no compiler)"
    assert caplog.messages == [warning] * 2


def test_pickled_code_in_a_weights_file_is_not_executed(run_recipe, tmp_path):
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    torch.save({"weight": CodeExecutingObject()}, "bad.pth")
    entry = "{use: deeplabv3plus, encoder: resnet18, checkpoint: bad.pth, labels: cityscapes}"
    with pytest.raises(InputError, match="not a file of plain weights"):
        run_recipe("passes=[]", f"segment={entry}")
    with pytest.raises(InputError, match="not a RainRig model file"):
        load_derainer("bad.pth")
    assert not (tmp_path / "executed").exists()
