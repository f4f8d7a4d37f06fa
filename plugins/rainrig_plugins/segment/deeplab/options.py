"""The `train:` keys of `deeplabv3plus`."""

from pathlib import Path

from pydantic import Field

from rainrig_plugins.training import TrainOptions


class DeepLabOptions(TrainOptions):
    learning_rate: float = Field(5e-4, gt=0)
    batch_size: int = Field(8, ge=2, le=1024)
    """At least 2, because the pooling branch applies batch normalization to one pixel."""
    pretrained: str | None = Field("a1_in1k", pattern=r"^\w+$")
    """The timm tag of the encoder's starting weights. None starts from random ones."""
    pretrained_file: Path | None = None
