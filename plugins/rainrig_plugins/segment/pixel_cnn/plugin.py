"""The `pixel_cnn` segmenter."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from rainrig_plugins.training.models import TorchSegmenter

if TYPE_CHECKING:
    from rainrig_plugins.training.network import Network


class PixelCnn(TorchSegmenter):
    """The rain study's small network, which classifies each pixel of an image resized to 64x64."""

    def __init__(self, *, width: Annotated[int, Field(ge=4, le=256)] = 32) -> None:
        self._width = width

    def build(self) -> Network:
        from rainrig_plugins.segment.pixel_cnn.network import PixelNetwork

        return PixelNetwork(self.class_count, self._width)
