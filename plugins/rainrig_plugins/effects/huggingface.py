"""The `huggingface` depth estimator."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rainrig_core import DepthEstimator, Image, InputError
from rainrig_plugins.huggingface_source import HuggingFaceSource

_METRIC_MODEL_TYPES = ("depth_pro", "glpn", "zoedepth")


class HuggingFaceDepth(DepthEstimator):
    """A transformers model of metric depth, from the hub or a directory."""

    def __init__(
        self,
        *,
        repo: str | None = None,
        revision: str | None = None,
        folder: Path | None = None,
        device: str | None = None,
    ) -> None:
        self._source, self._device = HuggingFaceSource(repo, revision, folder), device

    def estimate_depth(self, image: Image) -> NDArray[np.float32]:
        import torch

        processor, model = self._processor_and_model
        inputs = processor(image.copy(), input_data_format="channels_last", return_tensors="pt")
        with torch.inference_mode():
            outputs = model(**inputs.to(model.device))
        (result,) = processor.post_process_depth_estimation(outputs, [image.shape[:2]])
        return np.asarray(result["predicted_depth"].float().cpu())

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        config = self._source.load_component("AutoConfig")
        is_metric = getattr(config, "depth_estimation_type", None) == "metric"
        if not is_metric and config.model_type not in _METRIC_MODEL_TYPES:
            raise InputError(
                f"{self._source} does not predict depth in metres. Name a metric model: ZoeDepth, "
                "Depth Pro, GLPN or a metric variant of Depth Anything."
            )
        model = self._source.load_model("AutoModelForDepthEstimation", "depth model", self._device)
        return self._source.load_component("AutoImageProcessor"), model
