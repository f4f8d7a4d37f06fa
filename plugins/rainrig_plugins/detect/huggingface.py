"""The `huggingface` detector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rainrig_core import Detections, Detector, Image, InputError
from rainrig_plugins.huggingface_source import HuggingFaceSource


class HuggingFaceDetector(Detector):
    """A transformers object detector, such as DETR or RT-DETR, from the hub or a directory."""

    def __init__(
        self, *, repo: str | None = None, revision: str | None = None, folder: Path | None = None
    ) -> None:
        self._source = HuggingFaceSource(repo, revision, folder)

    @cached_property
    def class_names(self) -> Sequence[str]:  # type: ignore[override]
        names_by_id = self._source.load_component("AutoConfig").id2label
        return tuple(dict.fromkeys(names_by_id[class_id] for class_id in sorted(names_by_id)))

    def lacks(self, options: Any) -> list[str]:
        return self._source.list_errors()

    @contextmanager
    def allow_concurrency(self, max_call_count: int) -> Iterator[int]:
        """On a CPU, a core for each image wastes less than all cores on one image."""
        import torch

        model, thread_count = self._processor_and_model[1], torch.get_num_threads()
        call_count = min(max_call_count, thread_count) if model.device.type == "cpu" else 1
        torch.set_num_threads(thread_count // call_count)  # threads that start later inherit it
        try:
            yield call_count
        finally:
            torch.set_num_threads(thread_count)

    def detect_objects(self, image: Image) -> Detections:
        import torch

        processor, model = self._processor_and_model
        inputs = processor(image, input_data_format="channels_last", return_tensors="pt")
        with torch.inference_mode():
            (result,) = processor.post_process_object_detection(
                model(**inputs.to(model.device)), threshold=0, target_sizes=[image.shape[:2]]
            )
        names = [model.config.id2label[class_id] for class_id in result["labels"].tolist()]
        return Detections(result["boxes"].cpu().numpy(), names, result["scores"].cpu().numpy())

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        from rainrig_plugins.detect.fusion import fuse_convolutions

        # Half precision would move the boxes, and so change the mAP.
        model = self._source.load_model(
            "AutoModelForObjectDetection", "detector", self.device, dtype="float32"
        )
        processor = self._source.load_component("AutoImageProcessor")
        if not hasattr(processor, "post_process_object_detection"):
            raise InputError(
                f"{self._source} is not a detector: its {type(processor).__name__} gives no boxes."
            )
        if model.device.type == "cpu":
            fuse_convolutions(model)
        return processor, model
