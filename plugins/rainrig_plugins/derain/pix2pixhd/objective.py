"""Equations 1 to 6 of Rainy Screens. A norm over a layer is its mean, as in pix2pixHD."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from rainrig_plugins.derain.pix2pixhd.options import GanOptions
from rainrig_plugins.training.network import (
    ImageNetNormalization,
    Network,
    Objective,
    convert_to_float,
)
from rainrig_plugins.training.pretrained import load_pretrained_weights

Activations = Sequence[Tensor]


def compute_adversarial_loss(derained_scores: Tensor) -> Tensor:
    """Equation 1."""
    return (derained_scores.float() - 1).square().mean()


def compute_discriminator_loss(clear_scores: Tensor, derained_scores: Tensor) -> Tensor:
    """Equation 2."""
    return compute_adversarial_loss(clear_scores) + derained_scores.float().square().mean()


def compute_feature_loss(clear: Activations, derained: Activations) -> Tensor:
    """Equations 3 and 4: the distance at layer i of n has the weight 2^-(n-i)."""
    distances = [
        functional.l1_loss(actual, expected.detach()) / 2 ** (len(clear) - i)
        for i, (expected, actual) in enumerate(zip(clear, derained, strict=True), start=1)
    ]
    return torch.stack(distances).sum()


class AdversarialObjective(Objective):
    max_grad_norm = torch.inf

    def __init__(self, generator: Network, width: int, options: GanOptions) -> None:
        super().__init__(generator)
        self._options = options
        self.discriminator = Discriminator(
            width, options.discriminator_scales, options.discriminator_layers
        )
        self.vgg = Vgg(options.vgg) if options.lambda_perc else None

    def initialize_weights(self, *, from_scratch: bool) -> None:
        if self.vgg:
            load_pretrained_weights(self.vgg, self._options.vgg, self._options.vgg_file)
        for layer in [
            *self.discriminator.modules(),
            *(self.network.modules() if from_scratch else ()),
        ]:
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, 0, 0.02)

    def forward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Return the terms of equation 5, and equation 2. Their sum is equation 6.

        The generator's terms have no gradient for the discriminator, and vice versa, so one
        backward pass trains both.
        """
        options, clear, derained = self._options, convert_to_float(targets), self.network(images)
        clear_outputs, detached_outputs = (
            self.discriminator(clear),
            self.discriminator(derained.detach()),
        )
        frozen_parameters = {
            name: value.detach() for name, value in self.discriminator.named_parameters()
        }
        derained_outputs = torch.func.functional_call(
            self.discriminator, frozen_parameters, derained
        )
        scales = range(len(clear_outputs))
        adversarial_loss = torch.stack(
            [compute_adversarial_loss(derained_outputs[s][-1]) for s in scales]
        ).sum()
        feature_losses = torch.stack(
            [compute_feature_loss(clear_outputs[s][:-1], derained_outputs[s][:-1]) for s in scales]
        )
        discriminator_losses = torch.stack(
            [
                compute_discriminator_loss(clear_outputs[s][-1], detached_outputs[s][-1])
                for s in scales
            ]
        )
        terms = {
            "adversarial": options.lambda_adv * adversarial_loss,
            "features": options.lambda_msadv * feature_losses.mean(),
            "discriminator": discriminator_losses.sum(),
        }
        if self.vgg:
            terms["perceptual"] = options.lambda_perc * compute_feature_loss(
                self.vgg(clear), self.vgg(derained)
            )
        return terms

    def create_optimizers(self, learning_rate: float) -> list[Optimizer]:
        parameters = [*self.network.parameters(), *self.discriminator.parameters()]
        return [torch.optim.Adam(parameters, learning_rate, self._options.betas, fused=True)]

    def get_lr_multiplier(self, progress: float) -> float:
        """Return 1: pix2pixHD's rate is constant for the 100 epochs that the paper trains."""
        return 1.0


class Discriminator(nn.Module):
    """A PatchGAN at each scale."""

    def __init__(self, width: int, scale_count: int, layer_count: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            _create_patch_gan(width, layer_count) for _ in range(scale_count)
        )

    def forward(self, images: Tensor) -> list[Activations]:
        """Return every layer's output at each scale. The last layer's is the patch scores."""
        images, outputs = 2 * images - 1, []
        for layers in self.scales.children():
            features = [images]
            for layer in layers.children():
                features.append(layer(features[-1]))
            outputs.append(features[1:])
            images = functional.avg_pool2d(images, 3, 2, 1, count_include_pad=False)
        return list(outputs)


class Vgg(nn.Module):
    """The first activation of each of a VGG's five stages."""

    def __init__(self, name: str) -> None:
        import timm

        super().__init__()
        with torch.device("meta"):  # 90% of its parameters are in the unused classifier
            model = timm.create_model(name, pretrained=False)
        self.normalize = ImageNetNormalization()
        layers = list(model.get_submodule("features").children())
        stage_starts = [
            0,
            *(i for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)),
        ][:5]
        self._output_indexes = [
            next(i for i in range(start, len(layers)) if isinstance(layers[i], nn.ReLU))
            for start in stage_starts
        ]
        self.features = nn.ModuleList(layers[: self._output_indexes[-1] + 1]).to_empty(device="cpu")
        for parameter in self.requires_grad_(False).parameters():
            parameter.zero_()

    def forward(self, images: Tensor) -> Activations:
        features, outputs = self.normalize(images), []
        for index, layer in enumerate(self.features):
            features = layer(features)
            if index in self._output_indexes:
                outputs.append(features)
        return outputs


def create_instance_norm(channel_count: int) -> nn.Module:
    """Return instance normalization as a `GroupNorm`, which preserves channels-last."""
    return nn.GroupNorm(channel_count, channel_count, affine=False)


def _create_patch_gan(width: int, layer_count: int) -> nn.ModuleList:
    widths = [width * min(2**level, 8) for level in range(layer_count + 1)]
    stages = [nn.Sequential(nn.Conv2d(3, width, 4, 2, 2), nn.LeakyReLU(0.2, True))]
    for level in range(layer_count):
        convolution = nn.Conv2d(
            widths[level], widths[level + 1], 4, 2 if level < layer_count - 1 else 1, 2
        )
        stages.append(
            nn.Sequential(
                convolution, create_instance_norm(widths[level + 1]), nn.LeakyReLU(0.2, True)
            )
        )
    return nn.ModuleList([*stages, nn.Conv2d(widths[-1], 1, 4, 1, 2)])
