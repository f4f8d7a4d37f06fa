"""The `onnx` segmenter."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from rainrig_core import Image, InputError, Labels, LabelSet, Segmenter, find_label_set
from rainrig_plugins.onnx_graph import Channels, Layout, OnnxGraph, Scale, SideLength, Size
from rainrig_plugins.segment.logits import argmax_logits
from rainrig_plugins.training.tiling import Tiling


class OnnxSegmenter(Segmenter):
    """Any ONNX graph from an image to logits or ids."""

    label_set: LabelSet

    def __init__(
        self,
        *,
        file: Path,
        labels: Labels,
        size: Size,
        layout: Layout,
        channels: Channels,
        scale: Scale,
        output: Literal["logits", "ids"],
        multiple: SideLength = 1,
    ) -> None:
        self._graph, self._output = OnnxGraph(file, size, multiple, layout, channels, scale), output
        self.label_set = find_label_set(labels)

    def segment(self, image: Image) -> Image:
        return (
            Tiling().apply(self._segment_untiled, image)
            if self._graph.size == "any"
            else self._segment_untiled(image)
        )

    def _segment_untiled(self, image: Image) -> Image:
        output, size, file = self._graph.run_inference(image), image.shape[1::-1], self._graph.file
        if self._output == "logits":
            return argmax_logits(output, size, self.label_set, file)
        if output.shape[2:] not in ((), (1,)):
            raise InputError(
                f"{file} returned the shape {output.shape}; expected one channel of ids. "
                "Check `output` and `layout`."
            )
        ids = self.label_set.decode_stored_ids(
            output.reshape(output.shape[:2]), f"The output of {file}"
        )
        return np.asarray(cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT))
