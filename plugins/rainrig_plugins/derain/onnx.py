"""The `onnx` derainer."""

from pathlib import Path

from rainrig_core import Derainer, Image
from rainrig_plugins.onnx_graph import (
    Channels,
    Layout,
    OnnxGraph,
    Scale,
    SideLength,
    Size,
    resize_image,
)
from rainrig_plugins.training.tiling import Tiling


class OnnxDerainer(Derainer):
    """Any ONNX graph from an image to an image."""

    def __init__(
        self,
        *,
        file: Path,
        size: Size,
        layout: Layout,
        channels: Channels,
        scale: Scale,
        output_scale: Scale | None = None,
        multiple: SideLength = 1,
    ) -> None:
        self._graph = OnnxGraph(file, size, multiple, layout, channels, scale)
        self._output_scale = output_scale or scale

    def derain(self, image: Image) -> Image:
        return (
            Tiling().apply(self._derain_untiled, image)
            if self._graph.size == "any"
            else self._derain_untiled(image)
        )

    def _derain_untiled(self, image: Image) -> Image:
        output = self._graph.convert_to_image(self._graph.run_inference(image), self._output_scale)
        return resize_image(output, (image.shape[1], image.shape[0]))
