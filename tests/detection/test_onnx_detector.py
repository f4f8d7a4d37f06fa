"""The `onnx` detector, on graphs that really locate a bright rectangle or return fixed boxes."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from rainrig_core import Detections, InputError, load_detector
from rainrig_core.testing import DetectorConformance

OPTIONS = {
    "classes": ["car", "bus"],
    "size": [64, 64],
    "resize": "letterbox",
    "layout": "nchw",
    "channels": "rgb",
    "scale": "0..1",
    "output": "rows",
    "box_format": "xyxy",
    "box_units": "pixels",
}
LOCATING_GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
locate (float[1, 3, H, W] image) => (float[1, 1, 6] rows)
<float level = {0.75}, float[2] ones = {1, 1}, float[2] score_and_class = {0.5, 1},
 int64[2] order = {3, 2}, int64[3] shape = {1, 1, 6}> {
    is_bright = Greater(image, level)
    indices = NonZero(is_bright)
    xy = Gather(indices, order)
    points = Cast<to = 1>(xy)
    first = ReduceMin<axes = [1], keepdims = 0>(points)
    last = ReduceMax<axes = [1], keepdims = 0>(points)
    end = Add(last, ones)
    row = Concat<axis = 0>(first, end, score_and_class)
    rows = Reshape(row, shape)
}
"""
IMAGE = np.zeros((64, 128, 3), np.uint8)  # letterboxed at half its size, 16 px from the top


def load_constant_detector(outputs, **options):
    """`outputs` has the graph's constant outputs by name."""
    tensors = {name: numpy_helper.from_array(np.float32(value)) for name, value in outputs.items()}
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [name], value=tensors[name]) for name in tensors],
        "constant",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in tensors],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    Path("model.onnx").write_bytes(model.SerializeToString())
    return load_detector("model.onnx", **OPTIONS | options)


class TestOnnxDetector(DetectorConformance):
    def make(self):
        return load_constant_detector({"rows": [[[5, 21, 20, 31, 0.9, 1]]]})

    def create_known_scene(self):
        return IMAGE, Detections([(10, 10, 40, 30)], ["bus"])


@pytest.mark.parametrize(
    "options",
    [
        {"resize": "letterbox"},
        {"resize": "pad", "size": [96, 64]},
        {"resize": "stretch", "size": [96, 48]},
        {"resize": None, "size": "any", "multiple": 32},
    ],
)
def test_boxes_follow_the_resize_back_to_the_input(options):
    Path("locate.onnx").write_bytes(parser.parse_model(LOCATING_GRAPH).SerializeToString())
    detector, rng = load_detector("locate.onnx", **OPTIONS | options), np.random.default_rng(0)
    for _ in range(20):
        size = rng.integers(40, 200, 2)
        left, top = rng.integers(0, size // 2)
        right, bottom = rng.integers(size // 2 + 8, size + 1)
        image = np.zeros((*size[::-1], 3), np.uint8)
        image[top:bottom, left:right] = 255
        detections = detector.detect_objects(image)
        assert detections.class_names == ("bus",)
        np.testing.assert_allclose(
            detections.boxes, [(left, top, right, bottom)], atol=size.max() / 48
        )


@pytest.mark.parametrize("output", ["yolov5", "yolov8"])
def test_yolo_output_is_suppressed_within_each_class(output):
    boxes = np.array([[20, 30, 20, 10], [20.5, 30, 20, 10], [50, 30, 10, 10], [9, 30, 4, 4]])
    scores = np.array([[0.4, 0.1], [0.3, 0], [0, 0.2], [0, 0]])
    values = np.hstack([boxes, scores]).T
    if output == "yolov5":
        values = np.hstack([boxes, np.full((4, 1), 0.5), 2 * scores])
    detector = load_constant_detector({"y": [values]}, output=output, box_format="cxcywh")
    assert detector.detect_objects(IMAGE) == Detections(
        [(20, 18, 60, 38), (90, 18, 110, 38), (20, 18, 60, 38)],
        ["car", "bus", "bus"],
        [0.4, 0.2, 0.1],
    )


def test_named_outputs_in_fractions_with_sparse_class_ids():
    detector = load_constant_detector(
        {"p": [[0.5, 0]], "id": [[7, -1]], "b": [[[0.25, 0.5, 0.5, 1], [0, 0, 0, 0]]]},
        output={"boxes": "b", "scores": "p", "class_ids": "id"},
        classes={7: "train"},
        box_format="yxyx",
        box_units="fraction",
    )
    assert detector.detect_objects(IMAGE) == Detections([(64, 0, 128, 32)], ["train"], [0.5])


@pytest.mark.parametrize("output", ["rows", "yolov8"])
def test_no_box_above_min_score_gives_empty_detections(output):
    detector = load_constant_detector({"y": np.zeros((1, 6, 6))}, output=output)
    assert not len(detector.detect_objects(IMAGE))


@pytest.mark.parametrize(
    ("row", "options", "expected_message"),
    [
        ([5, 21, 20, 31, 0.9, 1], {"output": "yolov8"}, r"\(1, 1, 6\).*\(1, 6, boxes\)"),
        ([5, 21, 20, 31, 0.9, 2], {}, "class id 2, which `classes` lacks"),
        ([5, 21, 20, 31, 0.9, 0.5], {}, "not integers"),
        ([5, 21, 20, 31, 3.2, 1], {}, "score 3.2, outside 0 to 1"),
        ([30, 30, 8, 8, 0.9, 1], {}, "Check `box_format`"),
        ([0.1, 0.1, 0.5, 0.5, 0.9, 1], {}, "Check `box_units`"),
        ([5, 21, 20, 31, 0.9, 1], {"box_units": "fraction"}, "Check `box_units`"),
        ([0], {"output": {"boxes": "b", "scores": "y", "class_ids": "y"}}, "no output 'b'"),
        ([0], {"resize": None}, "set `resize`"),
    ],
)
def test_wrong_option_is_named(row, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_constant_detector({"y": [[row]]}, **options).detect_objects(IMAGE)


@pytest.mark.parametrize("name", OPTIONS)
def test_no_convention_is_guessed(name):
    Path("model.onnx").touch()
    with pytest.raises(InputError, match=name):
        load_detector("model.onnx", **{key: OPTIONS[key] for key in OPTIONS if key != name})
