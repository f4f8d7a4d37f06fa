"""The trainer's keys under `train:`."""

from pydantic import Field

from rainrig_core import Settings


class TrainOptions(Settings):
    """Training hyperparameters. Subclass it to add keys or to change defaults."""

    epochs: int = Field(40, ge=1)
    crop: int = Field(256, ge=16, le=4096)
    """The side of a training crop, in pixels. Smaller images are used whole."""
    crops_per_picture: int = Field(4, ge=1, le=256)
    batch_size: int = Field(8, ge=1, le=1024)
    """The global batch size, summed over all ranks."""
    learning_rate: float = Field(2e-3, gt=0)
    jitter: float = Field(0, ge=0, le=1)
    """The strength of the random scale, colour, gamma and sharpness augmentation."""
    decoys: float = Field(0, ge=0, le=1)
    """The fraction of crops that get blur, haze, lamps or an occluder in both input and target."""
    cutmix: float = Field(0, ge=0, le=1)
    """The fraction of crops into which a polygon of another image is pasted."""
    jpeg: float = Field(0, ge=0, le=1)
    """The fraction of crops whose input and target are compressed as JPEG, after the rain."""
    dry: float = Field(0.08, ge=0, le=1)
    """The fraction of crops to which `rain` is not applied."""
