"""`compact` stores the size that it works at, and its architecture, with its weights."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from rainrig_core import InputError, load_derainer, psnr
from rainrig_core.storage.model_file import read_card, write_model
from rainrig_plugins.derain.compact import network, plugin
from rainrig_plugins.derain.compact.plugin import Compact
from tests.support import PROJECT_ROOT, make_street_image
from tests.support.training import create_darkened_pairs, fit_model

FORMAT_V1_MODEL = (
    PROJECT_ROOT / "tests/fixtures/format_v1/run/models/derain/compact/model.safetensors"
)


@pytest.fixture
def get_working_side(mocker):
    """Return the side to which a model downscales a wide image, or None."""

    def get_working_side(model):
        spy = mocker.patch.object(plugin, "derain_downscaled", side_effect=lambda *args: args[1])
        model.derain(np.zeros((8, 2000, 3), np.uint8))
        return spy.call_args and spy.call_args.args[2]

    return get_working_side


def load_weights(weights, **options):
    safetensors.numpy.save_file(weights, "weights.safetensors")
    model = Compact(**options)
    model.load(Path("weights.safetensors"))
    return model


def test_training_records_the_image_size_and_fine_tuning_keeps_it(get_working_side):
    pairs = create_darkened_pairs([0]) + create_darkened_pairs([1], size=(48, 90))
    model = load_weights(fit_model(Compact(width=4, depth=1), pairs))
    assert get_working_side(model) == 90
    tuned_weights = fit_model(model, create_darkened_pairs([2], size=(200, 48)))
    assert get_working_side(load_weights(tuned_weights)) == 90
    assert get_working_side(load_weights(tuned_weights, working_side=128)) == 128
    assert get_working_side(load_weights(tuned_weights, working_side="full")) is None


@pytest.mark.parametrize(("option", "expected_side"), [(300, 300), ("full", None)])
def test_training_records_the_working_side_option(get_working_side, option, expected_side):
    weights = fit_model(Compact(width=4, depth=1, working_side=option), create_darkened_pairs([0]))
    assert get_working_side(load_weights(weights)) == expected_side


def test_a_copy_of_the_shipped_weights_with_another_card_keeps_their_size(get_working_side):
    card = read_card(Compact.shipped_weights)
    card.options = {}
    write_model(
        Path("copy.safetensors"), safetensors.numpy.load_file(Compact.shipped_weights), card
    )
    expected_side = get_working_side(load_derainer())
    assert expected_side is not None
    assert get_working_side(load_derainer("copy.safetensors")) == expected_side


def test_a_file_without_a_size_works_at_full_size_unless_its_digest_is_known(
    get_working_side, mocker
):
    assert get_working_side(load_derainer(FORMAT_V1_MODEL)) is None
    mocker.patch.dict(network._WORKING_SIDE_BY_DIGEST, {"99c35675c07a991d": 720})
    assert get_working_side(load_derainer(FORMAT_V1_MODEL)) == 720


def test_float16_weights_load_and_determine_the_architecture():
    model, image = Compact(width=6, depth=2), make_street_image(0, (64, 48))
    weights = fit_model(model, create_darkened_pairs([0, 1]), learning_rate=0.02)
    half_weights = {key: value.astype(np.float16) for key, value in weights.items()}
    expected = model.derain(image)
    assert (
        psnr(expected, image) < 40 < 55 < psnr(expected, load_weights(half_weights).derain(image))
    )
    with pytest.raises(InputError, match=r"wrong shapes .*\[6.*\(expected \[8"):
        load_weights(half_weights, width=8)
