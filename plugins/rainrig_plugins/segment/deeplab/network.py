"""The network of the `deeplabv3plus` segmenter."""

from pathlib import Path

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from rainrig_core import InputError
from rainrig_plugins.segment.deeplab.options import DeepLabOptions
from rainrig_plugins.training.network import ImageNetNormalization, Objective, pad_to_multiple
from rainrig_plugins.training.pretrained import load_pretrained_weights
from rainrig_plugins.training.state_dicts import read_state_dict
from rainrig_plugins.training.tasks import ClassNetwork


class DeepLabNetwork(ClassNetwork):
    def __init__(self, class_count: int, encoder: str, output_stride: int) -> None:
        super().__init__(class_count, loss_stride=2)
        self.encoder_name, self.normalize = encoder, ImageNetNormalization()
        try:
            self.model = smp.DeepLabV3Plus(
                encoder,
                encoder_weights=None,
                encoder_output_stride=output_stride,
                classes=class_count,
            )
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"segmentation-models-pytorch has no DeepLabV3Plus encoder '{encoder}'."
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        encoded = self.model.encoder(self.normalize(pad_to_multiple(images, 16)))
        logits: Tensor = self.model.segmentation_head(self.model.decoder(encoded))
        return logits[..., : images.shape[-2], : images.shape[-1]]

    def create_objective(self, options: DeepLabOptions) -> Objective:
        return _PretrainedEncoderObjective(self, options)


class _PretrainedEncoderObjective(Objective):
    def __init__(self, network: DeepLabNetwork, options: DeepLabOptions) -> None:
        super().__init__(network)
        self._encoder_name, self._options = network.encoder_name, options

    def initialize_weights(self, *, from_scratch: bool) -> None:
        if from_scratch and self._options.pretrained:
            is_timm = self._encoder_name.startswith("tu-")
            encoder = self.network.get_submodule("model.encoder" + ".model" * is_timm)
            name = f"{self._encoder_name.removeprefix('tu-')}.{self._options.pretrained}"
            load_pretrained_weights(encoder, name, self._options.pretrained_file)


def load_checkpoint(network: nn.Module, path: Path) -> None:
    """Load a state dict, whose keys may have a prefix, or a `save_pretrained` directory."""
    state_dict = read_state_dict(path / "model.safetensors" if path.is_dir() else path)
    model = network.get_submodule("model")
    head_key = "segmentation_head.0.weight"
    prefix = next(
        (name.removesuffix(head_key) for name in state_dict if name.endswith(head_key)), ""
    )
    try:
        model.load_state_dict({name: state_dict[prefix + name] for name in model.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a segmentation-models-pytorch DeepLabV3Plus with this `encoder` and "
            "these `labels`."
        ) from error
