"""The `huggingface` segmenter."""

from functools import cached_property
from pathlib import Path
from typing import Any

from rainrig_core import Image, Labels, LabelSet, Segmenter, find_label_set
from rainrig_plugins.huggingface_source import HuggingFaceSource
from rainrig_plugins.onnx_graph import Size, resize_image
from rainrig_plugins.segment.logits import argmax_logits
from rainrig_plugins.training.tiling import Tiling


class HuggingFace(Segmenter):
    """A transformers semantic segmenter, such as SegFormer, from the hub or a directory."""

    label_set: LabelSet

    def __init__(
        self,
        *,
        labels: Labels,
        repo: str | None = None,
        revision: str | None = None,
        folder: Path | None = None,
        size: Size = "any",
    ) -> None:
        self._source, self._size = HuggingFaceSource(repo, revision, folder), size
        self.label_set = find_label_set(labels)

    def lacks(self, options: Any) -> list[str]:
        return self._source.list_errors()

    def segment(self, image: Image) -> Image:
        return (
            Tiling().apply(self._segment_untiled, image)
            if self._size == "any"
            else self._segment_untiled(image)
        )

    def _segment_untiled(self, image: Image) -> Image:
        import torch

        from rainrig_plugins.training.devices import use_mixed_precision

        processor, model = self._processor_and_model
        input_image = image if self._size == "any" else resize_image(image, self._size)
        inputs = processor(
            input_image,
            do_resize=False,
            do_center_crop=False,
            input_data_format="channels_last",
            return_tensors="pt",
        )
        with torch.inference_mode(), use_mixed_precision(model.device):
            logits = model(pixel_values=inputs["pixel_values"].to(model.device)).logits[0]
        planes = logits.float().permute(1, 2, 0).cpu().numpy()
        return argmax_logits(planes, image.shape[1::-1], self.label_set, self._source)

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        model = self._source.load_model(
            "AutoModelForSemanticSegmentation", "segmenter", self.device
        )
        return self._source.load_component("AutoImageProcessor"), model
