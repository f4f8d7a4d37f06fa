"""A user's plugin file, with networks in plain PyTorch."""

import torch
from torch import nn

from rainrig_core import hookimpl
from rainrig_plugins.training import create_torch_derainer, create_torch_segmenter


class Denoiser(nn.Module):
    def __init__(self, width: int = 8):
        super().__init__()
        self.down = nn.Conv2d(3, width, 4, stride=4)
        self.up = nn.ConvTranspose2d(width, 3, 4, stride=4)

    def forward(self, images):
        images.view(len(images), -1)  # fails unless the input is contiguous NCHW
        return images + 0.1 * self.up(self.down(images).relu())


def create_classifier(num_classes: int, width: int = 16):
    return nn.Sequential(
        nn.Conv2d(3, width, 1), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, num_classes, 1)
    )


MyDerainer = create_torch_derainer(Denoiser, loss=nn.functional.l1_loss, optimizer=torch.optim.Adam)
MySegmenter = create_torch_segmenter(create_classifier, loss=nn.functional.cross_entropy)


@hookimpl
def rainrig_derainers():
    return {"mine": MyDerainer}


@hookimpl
def rainrig_segmenters():
    return {"mine": MySegmenter}
