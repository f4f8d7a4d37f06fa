"""The `compact` derainer."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from pydantic import Field

from rainrig_core import Image, TrainingJob
from rainrig_plugins.derain.compact.guided_upsampling import derain_downscaled
from rainrig_plugins.derain.compact.video import derain_frames
from rainrig_plugins.training.models import TorchDerainer

if TYPE_CHECKING:
    from rainrig_plugins.derain.compact.network import CompactNetwork

_DEFAULT_WIDTH, _DEFAULT_DEPTH = 48, 3
_DOWNSCALE_THRESHOLD = 1.25  # times the working side
_MAX_MEASURED_IMAGE_COUNT = 16


class Compact(TorchDerainer):
    """A small U-Net that corrects the rainy image. It ships with trained weights."""

    shipped_weights = Path(__file__).parents[1] / "weights" / "compact.safetensors"

    def __init__(
        self,
        *,
        width: Annotated[int, Field(ge=4, le=256)] = _DEFAULT_WIDTH,
        depth: Annotated[int, Field(ge=1, le=6)] = _DEFAULT_DEPTH,
        working_side: Annotated[int, Field(ge=64)] | Literal["full"] | None = None,
    ) -> None:
        self._width, self._depth, self._working_side = width, depth, working_side

    def build(self) -> CompactNetwork:
        from rainrig_plugins.derain.compact.network import CompactNetwork

        return CompactNetwork(self._width, self._depth)

    def load(self, path: Path) -> None:
        """Load `path`. Where `width` or `depth` has its default, that of the weights is used."""
        from rainrig_plugins.derain.compact.network import read_architecture

        if architecture := read_architecture(path):
            self._width = architecture[0] if self._width == _DEFAULT_WIDTH else self._width
            self._depth = architecture[1] if self._depth == _DEFAULT_DEPTH else self._depth
        super().load(path)

    def prepare_training(self, job: TrainingJob) -> None:
        """Record the working side: the option, the loaded weights' or the training images'."""
        if self._working_side or self._has_weights:
            working_side = self._get_working_side()
        else:
            stride = math.ceil(len(job.train) / _MAX_MEASURED_IMAGE_COUNT)
            working_side = max(max(image.shape[:2]) for image, _ in job.train[::stride])
        cast("CompactNetwork", self._network).working_side = working_side

    def derain(self, image: Image) -> Image:
        if long_side := self._get_downscaled_side(image):
            return derain_downscaled(self.predict, image, long_side)
        return self.predict(image)

    def derain_video(self, frames: Iterable[Image]) -> Iterator[Image]:
        return derain_frames(self.predict, frames, self._get_downscaled_side)

    def _get_downscaled_side(self, image: Image) -> int | None:
        """Return the long side at which the network sees `image`, or None for its full size."""
        # Drops grow with the resolution, and weights remove only drops of the sizes in training.
        side = self._get_working_side()
        return side if side and max(image.shape[:2]) > _DOWNSCALE_THRESHOLD * side else None

    def _get_working_side(self) -> int | None:
        """Return the option if it is set, or else the weights' value. None means full size."""
        if self._working_side == "full":
            return None
        return self._working_side or cast("CompactNetwork", self._network).working_side
