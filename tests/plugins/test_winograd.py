import numpy as np
import pytest
import torch

from rainrig_plugins.training import winograd
from rainrig_plugins.training.layers import Conv3x3


@pytest.mark.parametrize("seed", range(20))
def test_outputs_and_gradients_match_direct_convolution(mocker, seed):
    rng = np.random.default_rng(seed)
    mocker.patch.object(winograd, "_CHUNK_BYTES_PER_THREAD", int(rng.choice([1, 2**20])))
    image_count, input_count, output_count, height, width = rng.integers(1, 14, 5).tolist()
    torch.manual_seed(seed)
    shapes = [
        (image_count, input_count, height, width),
        (output_count, input_count, 3, 3),
        (output_count,),
    ]
    arguments = [torch.randn(shape, requires_grad=True) for shape in shapes]
    actual, expected = winograd.convolve_3x3(*arguments), torch.conv2d(*arguments, padding=1)
    gradient = torch.randn_like(expected)
    torch.testing.assert_close(
        *(
            [output, *torch.autograd.grad(output, arguments, gradient)]
            for output in (actual, expected)
        ),
        atol=1e-3,
        rtol=1e-4,
    )


def test_conv3x3_uses_winograd_only_in_training_and_preserves_the_thread_count(mocker):
    spy, thread_count = mocker.spy(winograd, "convolve_3x3"), torch.get_num_threads()
    layer, images = Conv3x3(48, bias=True), torch.randn(2, 48, 16, 16)
    torch.testing.assert_close(layer.train()(images), layer.eval()(images), atol=1e-4, rtol=0)
    assert (spy.call_count, torch.get_num_threads()) == (1, thread_count)
