"""Training and inference on a CUDA device."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from rainrig_core import CITYSCAPES, psnr
from rainrig_plugins.derain.compact.plugin import Compact
from rainrig_plugins.derain.pix2pixhd.objective import Vgg
from rainrig_plugins.derain.pix2pixhd.plugin import Pix2PixHd
from rainrig_plugins.segment.unet.plugin import UNet
from rainrig_plugins.training import dataloader, network, step_runners, trainer
from tests.support import make_street_image
from tests.support.network_plugin import MyDerainer
from tests.support.training import create_darkened_pairs, create_job, fit_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(autouse=True)
def _forbid_eager_fallback(caplog):
    yield
    records = caplog.get_records("call")
    assert not [record.getMessage() for record in records if record.name == "rainrig"]


@pytest.fixture
def replay_spy(mocker):
    return mocker.spy(torch.cuda.CUDAGraph, "replay")


def assert_learns_to_brighten(model):
    fit_model(
        model,
        create_darkened_pairs(range(8)),
        create_darkened_pairs([50]),
        epochs=10,
        learning_rate=0.03,
    )
    ((dark, clean),) = create_darkened_pairs([99], size=(101, 67))
    assert psnr(model.derain(dark), clean) > psnr(dark, clean) + 6


def test_compact_trains_compiled_in_a_cuda_graph_with_workers(mocker, replay_spy):
    mocker.patch.object(trainer, "_MIN_STEP_COUNT_FOR_COMPILATION", 0)
    mocker.patch.object(dataloader, "_MIN_CROP_COUNT_FOR_WORKERS", 0)
    assert_learns_to_brighten(Compact(width=8, depth=1, working_side="full"))
    assert replay_spy.call_count == 80 - step_runners._WARMUP_STEP_COUNT


def collect_losses(model, pairs, **fields):
    losses = []
    job = create_job(
        pairs,
        options={"epochs": 6, "learning_rate": 0.01, "crop": 56, "batch_size": 2},
        log=lambda epoch, scores, images: losses.append(scores["loss"]),
        **fields,
    )
    model.fit(job)
    return losses


def test_cuda_graph_losses_match_the_cpu_with_mixed_batch_shapes(replay_spy):
    pairs = create_darkened_pairs(range(3)) + create_darkened_pairs([3, 4], size=(64, 64))
    cpu_model = Compact(width=8, depth=1)
    cpu_model.device = "cpu"
    losses = collect_losses(Compact(width=8, depth=1), pairs)
    assert 0 < replay_spy.call_count < 60 - step_runners._WARMUP_STEP_COUNT
    assert losses == pytest.approx(collect_losses(cpu_model, pairs), rel=0.1)


def test_a_resumed_training_continues_the_loss_curve(mocker):
    mocker.patch.object(trainer, "_CHECKPOINT_INTERVAL_S", 0)
    pairs, checkpoints = create_darkened_pairs(range(4)), []
    expected = collect_losses(Compact(width=8, depth=1), pairs, checkpoint=checkpoints.append)
    safetensors.numpy.save_file(checkpoints[10], "latest.safetensors")
    losses = collect_losses(Compact(width=8, depth=1), pairs, resume=Path("latest.safetensors"))
    assert losses == pytest.approx(expected[1:], rel=0.03)


def test_unet_learns_to_segment(replay_spy):
    images = [make_street_image(seed, (64, 48)) for seed in range(9)]
    pairs = [(image, np.uint8(image.mean(-1) > 128)) for image in images]
    model = UNet(width=8, depth=2)
    model.label_set = CITYSCAPES
    fit_model(model, pairs[1:], epochs=10, learning_rate=0.02)
    assert replay_spy.call_count > 0
    assert np.mean(model.segment(images[0]) == pairs[0][1]) > 0.9


def test_pix2pixhd_trains_in_a_cuda_graph(replay_spy):
    vgg_weights = {
        key: np.random.default_rng(0).normal(0, 0.02, value.shape).astype(np.float32)
        for key, value in Vgg("vgg11.tv_in1k").state_dict().items()
    }
    safetensors.numpy.save_file(vgg_weights, "vgg.safetensors")
    options = {"epochs": 10, "batch_size": 2, "vgg": "vgg11.tv_in1k", "vgg_file": "vgg.safetensors"}
    model, scores = Pix2PixHd(width=8, depth=2, blocks=1), []
    pairs = create_darkened_pairs(range(8))
    model.fit(create_job(pairs, options=options, log=lambda *record: scores.append(record[1])))
    assert replay_spy.call_count > 0
    assert scores[-1]["discriminator"] < scores[0]["discriminator"]
    assert model.derain(make_street_image(0, (101, 67))).shape == (67, 101, 3)


@pytest.mark.parametrize("compile_after_s", [60, -1], ids=["eager", "compiled"])
def test_inference_matches_the_cpu(mocker, compile_after_s):
    mocker.patch.object(network, "_COMPILE_AFTER_S", compile_after_s)
    models = [Compact(width=8, depth=1, working_side="full") for _ in range(2)]
    models[0].device = "cpu"
    weights = fit_model(models[0], create_darkened_pairs(range(4)), learning_rate=0.02)
    safetensors.numpy.save_file(weights, "model.safetensors")
    models[1].load(Path("model.safetensors"))
    image = make_street_image(0, (101, 67))
    expected, actual = (model.derain(image) for model in models)
    assert psnr(expected, image) < 35 < 45 < psnr(expected, actual)


@pytest.mark.parametrize("min_step_count", [2000, 0], ids=["eager", "compiled"])
def test_a_users_network_trains_without_a_cuda_graph(mocker, replay_spy, min_step_count):
    mocker.patch.object(trainer, "_MIN_STEP_COUNT_FOR_COMPILATION", min_step_count)
    assert_learns_to_brighten(MyDerainer())
    assert replay_spy.call_count == 0
