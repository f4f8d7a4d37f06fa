"""Base classes for networks that output images and for networks that output class logits."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rainrig_core import VOID, Image, confusion, mean_iou, psnr
from rainrig_plugins.training.network import Network, convert_to_float


class PictureNetwork(Network):
    """A network whose `forward` returns images with values from 0 to 1."""

    score_name = "PSNR"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the Charbonnier loss, a smooth approximation of the mean absolute error."""
        return ((output.float() - convert_to_float(target)).square() + 0.05**2).sqrt().mean()

    def postprocess(self, output: Tensor) -> Tensor:
        levels = (output.float() * 255).round_().clamp_(0, 255)
        return levels.to(torch.uint8).permute(0, 2, 3, 1).contiguous()

    def compute_score(self, pairs: Iterable[tuple[Image, Image]]) -> float:
        return fmean(psnr(*pair) for pair in pairs)


class ClassNetwork(Network):
    """A network whose `forward` returns a logit for each of `classes` classes at each pixel.

    The loss is computed at every `loss_stride`-th pixel, which suffices for upsampled logits.
    """

    score_name = "mIoU"

    def __init__(self, classes: int, loss_stride: int = 1) -> None:
        super().__init__()
        self.classes, self._loss_stride = classes, loss_stride

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the mean cross-entropy over the pixels that are not `VOID`."""
        sampled = np.s_[..., :: self._loss_stride, :: self._loss_stride]
        logits, target = output[sampled].contiguous().float(), target[sampled]
        total = functional.cross_entropy(logits, target.long(), ignore_index=VOID, reduction="sum")
        return total / (target != VOID).sum().clamp(min=1)  # a crop can be entirely void

    def postprocess(self, output: Tensor) -> Tensor:
        return output.permute(0, 2, 3, 1).argmax(-1).to(torch.uint8)

    def compute_score(self, pairs: Iterable[tuple[Image, Image]]) -> float:
        matrices = [confusion(target, prediction, self.classes) for prediction, target in pairs]
        return mean_iou(np.sum(matrices, axis=0)) or 0.0
