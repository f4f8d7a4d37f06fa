"""The `huggingface` detector gives what transformers itself gives."""

import logging
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from rainrig_core import InputError, load_detector, parallel_map, run
from rainrig_core.testing import DetectorConformance
from rainrig_plugins.detect.banded_winograd import WinogradConvolution
from tests.support import SHARED_DATA, make_street_image, requires_real_data, write_file
from tests.support.detector_models import CLASS_NAMES, save_tiny_detector
from tests.support.plain_detection import copy_coco_subset, score_detector

DETR = "facebook/detr-resnet-50"


@pytest.fixture(scope="module")
def tiny_detr(tmp_path_factory):
    save_tiny_detector("detr", directory := tmp_path_factory.mktemp("detr"))
    return load_detector("huggingface", folder=directory, device="cpu")


class TestHuggingFaceDetector(DetectorConformance):
    @pytest.fixture(autouse=True)
    def _load_detector(self, tiny_detr):
        self.detector = tiny_detr

    def make(self):
        return self.detector


@pytest.mark.parametrize(
    "architecture", ["detr", "conditional_detr", "deformable_detr", "rt_detr", "yolos"]
)
def test_boxes_equal_those_of_the_unmodified_model(architecture):
    model, processor = save_tiny_detector(architecture, Path("model"))
    image, detector = (
        make_street_image(0),
        load_detector("huggingface", folder="model", device="cpu"),
    )
    with torch.inference_mode():
        outputs = model(**processor(image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0, [image.shape[:2]])
    detections = detector.detect_objects(image)
    assert detector.class_names == CLASS_NAMES
    assert list(detections.class_names) == [CLASS_NAMES[label] for label in expected["labels"]]
    np.testing.assert_allclose(detections.boxes, expected["boxes"], atol=0.01)
    np.testing.assert_allclose(detections.scores, expected["scores"], atol=1e-4)


def test_concurrency_shares_the_threads_and_restores_them(tiny_detr, request):
    thread_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(thread_count))
    torch.set_num_threads(4)
    with tiny_detr.allow_concurrency(2) as call_count:
        assert call_count == 2
        assert list(parallel_map(lambda _: torch.get_num_threads(), range(2), 2)) == [2, 2]
    assert torch.get_num_threads() == 4


def test_missing_model_is_named():
    with pytest.raises(InputError, match="Can't load the model .*absent"):
        load_detector("huggingface", folder="absent").detect_objects(make_street_image(0))


@pytest.fixture
def load_edited_checkpoint(monkeypatch):
    """Return a function that loads a tiny DETR with changed tensors. None deletes a tensor."""

    def load_checkpoint(changes):
        save_tiny_detector("detr", Path("model"))
        monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
        tensors = load_file("model/model.safetensors") | changes
        kept_tensors = {key: value.clone() for key, value in tensors.items() if value is not None}
        save_file(kept_tensors, "model/model.safetensors")
        load_detector("huggingface", folder="model").detect_objects(make_street_image(0))

    return load_checkpoint


@pytest.mark.parametrize(
    ("key", "is_reported"), [("norm.num_batches_tracked", False), ("extra_layer.weight", True)]
)
def test_only_unexpected_weights_are_reported(
    load_edited_checkpoint, caplog, capsys, key, is_reported
):
    load_edited_checkpoint({key: torch.zeros(1)})
    assert (key in caplog.text) == is_reported
    assert "Loading weights" not in capsys.readouterr().err


def test_missing_weight_is_an_error(load_edited_checkpoint):
    with pytest.raises(InputError, match="missing key class_labels_classifier.bias"):
        load_edited_checkpoint({"class_labels_classifier.bias": None})


def test_weight_of_another_shape_is_an_error_and_is_named(load_edited_checkpoint, caplog):
    with pytest.raises(InputError, match="Can't load the model"):
        load_edited_checkpoint({"class_labels_classifier.bias": torch.zeros(9)})
    assert "class_labels_classifier.bias" in caplog.text


@requires_real_data
@pytest.mark.slow
def test_detr_map_equals_a_plain_scripts(mocker):
    if errors := load_detector("huggingface", repo=DETR).lacks(None):
        pytest.skip(errors[0])
    root = copy_coco_subset(SHARED_DATA / "coco", Path("coco"), 3)
    recipe = f"dataset: {{use: coco, root: coco}}\ndetect: {{use: huggingface, repo: {DETR}}}"
    spy = mocker.spy(WinogradConvolution, "__call__")
    (row,) = run(write_file(Path("detr.yaml"), recipe), until="evaluate", device="cpu").results[
        "detection"
    ]
    assert spy.call_count == (1 + 3) * 13  # the probe and each image, through the fused backbone
    expected = score_detector(root, DETR)["0"]
    assert expected["map"] > 0.2
    assert {key: row[key] for key in expected} == pytest.approx(expected, abs=0.005)
