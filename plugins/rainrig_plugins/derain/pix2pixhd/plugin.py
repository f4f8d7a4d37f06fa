"""The `pix2pixhd` derainer of Rainy Screens (Porav et al.), sections 3.2 to 3.4."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from rainrig_plugins.derain.pix2pixhd.options import GanOptions
from rainrig_plugins.training.models import TorchDerainer
from rainrig_plugins.training.pretrained import check_pretrained_weights

if TYPE_CHECKING:
    from rainrig_plugins.training.network import Network


class Pix2PixHd(TorchDerainer):
    """The paper's model: a ResNet generator with additive skips, trained with no pixel loss."""

    train_options = GanOptions

    def __init__(
        self,
        *,
        width: Annotated[int, Field(ge=2, le=128)] = 64,
        depth: Annotated[int, Field(ge=1, le=6)] = 4,
        blocks: Annotated[int, Field(ge=1, le=18)] = 6,
    ) -> None:
        self._architecture = (width, depth, blocks)

    def build(self) -> Network:
        from rainrig_plugins.derain.pix2pixhd.network import Generator

        return Generator(*self._architecture)

    def lacks(self, options: Mapping[str, Any] | None) -> list[str]:
        if options is None or not (gan_options := GanOptions(**options)).lambda_perc:
            return super().lacks(options)
        return super().lacks(options) + check_pretrained_weights(
            gan_options.vgg, gan_options.vgg_file, "vgg"
        )
