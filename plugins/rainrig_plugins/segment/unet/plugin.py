"""The `unet` segmenter."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from rainrig_plugins.training.models import TorchSegmenter

if TYPE_CHECKING:
    from rainrig_plugins.training.network import Network


class UNet(TorchSegmenter):
    """A U-Net, three levels deep by default, trained with cross-entropy."""

    def __init__(
        self,
        *,
        width: Annotated[int, Field(ge=4, le=256)] = 32,
        depth: Annotated[int, Field(ge=1, le=6)] = 3,
        stride: Literal[1, 2, 4] = 1,
    ) -> None:
        self._architecture = (width, depth, stride)

    def build(self) -> Network:
        from rainrig_plugins.segment.unet.network import UNetNetwork

        return UNetNetwork(self.class_count, *self._architecture)
