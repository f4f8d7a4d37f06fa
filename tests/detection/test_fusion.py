"""The fused CPU convolutions give the outputs of the layers that they replace."""

import pytest
import torch
from torch import nn

from rainrig_plugins.detect.banded_winograd import WinogradConvolution
from rainrig_plugins.detect.fusion import fuse_convolutions
from tests.support.detector_models import randomize_norms

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


class Block(nn.Module):
    def __init__(self, compute_output):
        super().__init__()
        self.first, self.second = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(2))
        self.norm, self.relu = nn.BatchNorm2d(4), nn.ReLU(inplace=True)
        self._compute_output = compute_output

    def forward(self, images):
        return self._compute_output(self, images)


def add_residual(block, images):
    features = block.relu(block.first(images))
    return block.relu(block.norm(block.second(images)) + features)


def reuse_residual(block, images):
    features = block.first(images)
    return (block.second(images) + features) * features


def reuse_unnormalized_features(block, images):
    features = block.first(images)
    return block.norm(features) * features


def add_to_input(block, images):
    return block.relu(block.first(images) + images)


def add_broadcast_residual(block, images):
    return block.first(images) + images.mean((2, 3), keepdim=True)


def mutate_input_after_convolution(block, images):
    features = block.first(images)
    output = block.second(features)
    return output + block.relu(features)


def branch_on_size(block, images):
    return block.first(images) if images.shape[-1] > 50 else block.second(images)


@pytest.mark.parametrize(
    ("compute_output", "is_fused"),
    [
        (add_residual, True),
        (reuse_residual, True),
        (reuse_unnormalized_features, True),
        (add_to_input, True),
        (add_broadcast_residual, False),
        (mutate_input_after_convolution, False),
        (branch_on_size, False),
    ],
)
@torch.no_grad()
def test_block_keeps_its_output_and_input(compute_output, is_fused):
    torch.manual_seed(0)
    model, images = randomize_norms(nn.Sequential(Block(compute_output))), torch.randn(2, 4, 9, 13)
    expected, inputs = model(images), images.clone()
    fuse_convolutions(model)
    torch.testing.assert_close(model(inputs), expected, atol=1e-4, rtol=0)
    assert torch.equal(inputs, images)
    assert ("forward" in vars(model[0])) == is_fused


@torch.no_grad()
def test_hook_on_an_inner_layer_still_receives_its_output():
    model, outputs = nn.Sequential(Block(add_residual)).eval(), []
    fuse_convolutions(model)
    model[0].norm.register_forward_hook(lambda layer, inputs, output: outputs.append(output))
    model(torch.ones(1, 4, 5, 5))
    assert len(outputs) == 1


@pytest.mark.parametrize("size", [(1, 1), (4, 8), (7, 5), (70, 67), (3, 1100)])
@pytest.mark.parametrize("has_relu", [False, True])
def test_winograd_equals_direct_convolution(size, has_relu):
    torch.manual_seed(0)
    images, weight, bias = torch.randn(2, 5, *size), torch.randn(3, 5, 3, 3), torch.randn(3)
    expected = nn.functional.conv2d(images, weight, bias, padding=1)
    actual = WinogradConvolution(weight, bias, has_relu)(images)
    torch.testing.assert_close(actual, expected.relu() if has_relu else expected, atol=5e-4, rtol=0)
