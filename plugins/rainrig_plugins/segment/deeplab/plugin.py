"""The `deeplabv3plus` segmenter."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rainrig_core import Labels, find_label_set
from rainrig_plugins.segment.deeplab.options import DeepLabOptions
from rainrig_plugins.training.models import TorchSegmenter
from rainrig_plugins.training.pretrained import check_pretrained_weights

if TYPE_CHECKING:
    from rainrig_plugins.training.network import Network


class DeepLabV3Plus(TorchSegmenter):
    """DeepLab v3+ from segmentation-models-pytorch: trained here, or read from its checkpoint."""

    train_options = DeepLabOptions
    incidental = ("checkpoint", "labels")

    def __init__(
        self,
        *,
        encoder: str = "resnet50",
        output_stride: Literal[8, 16] = 16,
        checkpoint: Path | None = None,
        labels: Labels | None = None,
    ) -> None:
        if checkpoint and not labels:
            raise ValueError("`checkpoint` requires `labels`, the label set of its classes")
        self._encoder, self._output_stride, self._checkpoint = encoder, output_stride, checkpoint
        self.needs_weights = checkpoint is None
        self.label_set = find_label_set(labels) if labels else None

    def build(self) -> Network:
        from rainrig_plugins.segment.deeplab.network import DeepLabNetwork

        return DeepLabNetwork(self.class_count, self._encoder, self._output_stride)

    def load_initial_weights(self, network: Network) -> bool:
        from rainrig_plugins.segment.deeplab.network import load_checkpoint

        if self._checkpoint:
            load_checkpoint(network, self._checkpoint)
        return self._checkpoint is not None

    def lacks(self, options: Mapping[str, Any] | None) -> list[str]:
        train_options = DeepLabOptions(**options or {})
        if options is None or self._checkpoint or self._has_weights or not train_options.pretrained:
            return super().lacks(options)
        name = f"{self._encoder.removeprefix('tu-')}.{train_options.pretrained}"
        return super().lacks(options) + check_pretrained_weights(
            name, train_options.pretrained_file, "pretrained"
        )
