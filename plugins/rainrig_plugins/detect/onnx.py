"""The `onnx` detector."""

from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from rainrig_core import Detections, Detector, Image, InputError
from rainrig_plugins.detect.decoding import (
    BoxFormat,
    OutputFormat,
    OutputNames,
    convert_to_corners,
    decode_outputs,
    suppress_overlaps,
)
from rainrig_plugins.onnx_graph import Channels, Layout, OnnxGraph, Scale, SideLength, Size

Fraction = Annotated[float, Field(ge=0, le=1)]

_PADDING_LEVEL = (114, 114, 114)  # the YOLO family's grey


class OnnxDetector(Detector):
    """Any ONNX graph from an image to boxes, including the raw outputs of YOLO models."""

    def __init__(
        self,
        *,
        file: Path,
        classes: Annotated[tuple[str, ...], Field(min_length=1)] | dict[int, str],
        size: Size,
        layout: Layout,
        channels: Channels,
        scale: Scale,
        output: OutputFormat,
        box_format: BoxFormat,
        box_units: Literal["pixels", "fraction"],
        resize: Literal["stretch", "letterbox", "pad"] | None = None,
        multiple: SideLength = 1,
        min_score: Fraction = 0.001,
        nms_iou: Fraction = 0.7,
    ) -> None:
        if (resize is None) != (size == "any"):
            raise ValueError("set `resize` (stretch, letterbox or pad) unless `size` is any")
        self._graph = OnnxGraph(file, size, multiple, layout, channels, scale)
        self._names_by_id = classes if isinstance(classes, dict) else dict(enumerate(classes))
        self.class_names = tuple(dict.fromkeys(self._names_by_id.values()))
        self._output, self._box_format, self._box_units = output, box_format, box_units
        self._resize, self._min_score, self._nms_iou = resize, min_score, nms_iou

    def detect_objects(self, image: Image) -> Detections:
        graph_input, zoom, origin = self._fit_image(image)
        names = list(dict(self._output).values()) if isinstance(self._output, OutputNames) else []
        outputs = self._graph.compute_outputs(graph_input, names)
        try:
            boxes, scores, class_ids = decode_outputs(
                outputs, self._output, max(self._names_by_id) + 1, self._min_score
            )
            boxes = convert_to_corners(boxes, self._box_format)
            if self._box_units == "fraction":
                boxes = boxes * np.tile(graph_input.shape[1::-1], 2)
            _check_units(boxes, self._box_units, graph_input)
            class_names = [self._get_class_name(class_id) for class_id in class_ids.tolist()]
        except ValueError as error:
            raise InputError(f"{self._graph.file} returned {error}") from error
        image_boxes = (boxes - np.tile(origin, 2)) / np.tile(zoom, 2)
        detections = Detections(
            image_boxes.clip(0, np.tile(image.shape[1::-1], 2)), class_names, scores
        )
        if self._output in ("yolov5", "yolov8"):
            return detections.select_boxes(
                suppress_overlaps(boxes, scores, class_ids, self._nms_iou)
            )
        return detections

    def _fit_image(self, image: Image) -> tuple[Image, np.ndarray, np.ndarray]:
        """Return the graph's input, and the (x, y) zoom and origin of `image` within it."""
        size = np.array(image.shape[1::-1])
        input_size = size if self._graph.size == "any" else np.array(self._graph.size)
        resized_size = input_size
        if self._resize != "stretch":
            resized_size = (size * (input_size / size).min()).round().clip(1).astype(int)
        padding = input_size + -input_size % self._graph.multiple - resized_size
        origin = padding // 2 if self._resize == "letterbox" else np.zeros(2, int)
        (left, top), (right, bottom) = origin.tolist(), (padding - origin).tolist()
        resized = cv2.resize(image, resized_size.tolist())  # bilinear, as in the models' training
        padded = cv2.copyMakeBorder(
            resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=_PADDING_LEVEL
        )
        return np.asarray(padded), resized_size / size, origin

    def _get_class_name(self, class_id: int) -> str:
        if class_id not in self._names_by_id:
            raise ValueError(f"the class id {class_id}, which `classes` lacks.")
        return self._names_by_id[class_id]


def _check_units(boxes: np.ndarray, units: str, graph_input: Image) -> None:
    """Wrong units would give an mAP of 0 and no error. `boxes` have been converted to pixels."""
    if not len(boxes):
        return
    far_edges = boxes[:, 2:].max(axis=1)
    if units == "pixels" and far_edges.max() <= 1.5:
        raise ValueError("boxes that all lie within the first pixel. Check `box_units`.")
    if units == "fraction" and np.median(far_edges) > 2 * max(graph_input.shape):
        raise ValueError("boxes that lie far outside the image. Check `box_units`.")
