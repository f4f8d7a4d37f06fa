"""The `train:` keys of `pix2pixhd`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from rainrig_plugins.training import TrainOptions

Beta = Annotated[float, Field(ge=0, lt=1)]


class GanOptions(TrainOptions):
    """The epochs and the learning rate are the paper's; the rest are pix2pixHD's."""

    epochs: int = Field(100, ge=1)
    learning_rate: float = Field(2e-4, gt=0)
    crop: int = Field(512, ge=16, le=4096)
    crops_per_picture: int = Field(1, ge=1, le=256)
    batch_size: int = Field(1, ge=1, le=1024)
    betas: tuple[Beta, Beta] = (0.5, 0.999)
    lambda_adv: float = Field(1, ge=0)
    lambda_perc: float = Field(10, ge=0)
    lambda_msadv: float = Field(10, ge=0)
    discriminator_scales: int = Field(2, ge=1, le=4)
    discriminator_layers: int = Field(3, ge=1, le=6)
    vgg: str = Field("vgg19.tv_in1k", pattern=r"^vgg\d+\.\w+$")
    """A VGG by its timm name."""
    vgg_file: Path | None = None
    """Its weights, for use without the Hugging Face hub."""
