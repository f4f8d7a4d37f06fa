"""Inference with external ONNX models, whose input and output conventions are explicit options."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from rainrig_core import Image, InputError, Settings, describe_missing_package

Layout = Literal["nchw", "nhwc"]
Channels = Literal["rgb", "bgr"]
SideLength = Annotated[int, Field(ge=1, le=8192)]
Size = Literal["any"] | tuple[SideLength, SideLength]
"""Width and height."""


class Standardised(Settings):
    """The mean and standard deviation of values from 0 to 1, in the model's channel order."""

    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


Scale = Literal["0..1", "-1..1", "0..255", "imagenet"] | Standardised

_SCALES = {
    "0..1": Standardised(mean=(0, 0, 0), std=(1, 1, 1)),
    "-1..1": Standardised(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    "0..255": Standardised(mean=(0, 0, 0), std=(1 / 255, 1 / 255, 1 / 255)),
    "imagenet": Standardised(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
}


@dataclass
class OnnxGraph:
    file: Path
    size: Size
    multiple: int
    layout: Layout
    channels: Channels
    scale: Scale

    def __post_init__(self) -> None:
        if not self.file.is_file():
            raise InputError(f"There is no file {self.file}.")

    def run_inference(self, image: Image) -> np.ndarray:
        """Return the graph's first output for `image`, as HW or HWC, with the padding removed."""
        if self.size != "any":
            image = resize_image(image, self.size)
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(
            image, 0, -height % self.multiple, 0, -width % self.multiple, cv2.BORDER_REPLICATE
        )
        output: np.ndarray = self.compute_outputs(np.asarray(padded))[0][0]
        if output.ndim == 3 and self.layout == "nchw":
            output = output.transpose(1, 2, 0)
        rows, columns = (
            -(-unpadded_side * output_side // padded_side)
            for unpadded_side, output_side, padded_side in zip(
                (height, width), output.shape, padded.shape, strict=False
            )
        )
        return output[:rows, :columns]

    def compute_outputs(self, image: Image, names: Sequence[str] = ()) -> list[np.ndarray]:
        """Return the outputs called `names`, or all, for a batch of one image of the final size."""
        mean, std = self._get_statistics(self.scale)
        tables = ((np.arange(256, dtype=np.float32)[:, None] / 255 - mean) / std).T
        planes = map(
            cv2.LUT,
            self._reorder_channels(cv2.split(image)),
            np.ascontiguousarray(tables),
            strict=False,
        )
        batch = np.stack(list(planes), axis=0 if self.layout == "nchw" else 2)
        session = self._session
        graph_input = session.get_inputs()[0]
        known_names = [output.name for output in session.get_outputs()]
        if unknown_names := [name for name in names if name not in known_names]:
            raise InputError(f"{self.file} has no output '{unknown_names[0]}', only {known_names}.")
        try:
            return list(session.run(list(names) or None, {graph_input.name: batch[None]}))
        except Exception as error:
            raise InputError(
                f"{self.file} expects the input shape {graph_input.shape}, and failed on "
                f"{batch[None].shape}. Check `size`, `multiple` and `layout`. {error}"
            ) from error

    def convert_to_image(self, output: np.ndarray, scale: Scale) -> Image:
        if output.shape[2:] != (3,) or not np.isfinite(output).all():
            raise InputError(
                f"{self.file} returned the shape {output.shape}; expected a 3-channel image "
                "with finite values. Check `layout`."
            )
        planes = [
            cv2.addWeighted(plane, 255 * std, plane, 0, 255 * mean, dtype=cv2.CV_8U)
            for plane, mean, std in zip(
                output.astype(np.float32, copy=False).transpose(2, 0, 1),
                *self._get_statistics(scale).tolist(),
                strict=True,
            )
        ]
        return np.asarray(cv2.merge(self._reorder_channels(planes)), np.uint8)

    def _reorder_channels(self, channels: Any) -> Any:
        """Convert `channels` from RGB to the model's order, or the reverse."""
        return channels if self.channels == "rgb" else channels[::-1]

    def _get_statistics(self, scale: Scale) -> np.ndarray:
        standardization = _SCALES[scale] if isinstance(scale, str) else scale
        statistics = np.array([standardization.mean, standardization.std], np.float32)
        return self._reorder_channels(statistics.T).T if scale == "imagenet" else statistics

    @cached_property
    def _session(self) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise InputError(describe_missing_package("onnxruntime", "onnx")) from None
        session_options = onnxruntime.SessionOptions()
        session_options.log_severity_level = 4  # its errors are raised too
        # Idle threads would compete for cores with image decoding and encoding.
        session_options.add_session_config_entry("session.force_spinning_stop", "1")
        local_providers = [
            provider
            for provider in onnxruntime.get_available_providers()
            if "Azure" not in provider
        ]
        try:
            return onnxruntime.InferenceSession(
                self.file, session_options, providers=local_providers
            )
        except Exception as error:
            raise InputError(f"{self.file} is not an ONNX model that runs here: {error}") from error


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    is_downscaling = size[0] < image.shape[1]
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    )
