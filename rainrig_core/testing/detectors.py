"""The conformance suite for detectors."""

from typing import Any

import numpy as np

from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import Image, get_size
from rainrig_core.metrics.detection import BoxMatcher
from rainrig_core.tasks.output_validation import validate_output_detections
from rainrig_core.testing.base import skip_missing_probe
from rainrig_core.testing.models import ModelConformance


class DetectorConformance(ModelConformance):
    """Checks a `Detector`: classes, scores, box coordinates and determinism. Implement `make`."""

    def create_known_scene(self) -> tuple[Image, Detections]:
        """Probe: return an image that is not square, and objects that the detector finds in it."""
        skip_missing_probe("create_known_scene")

    def predict_image(self, model: Any, image: Image) -> Detections:
        return validate_output_detections(model.detect_objects(image), model.class_names)

    def create_target(self, model: Any, image: Image, labels: Image) -> Detections:
        return Detections([(0, 0, *get_size(image))], model.class_names[:1])

    def test_class_names_are_declared(self, model: Any) -> None:
        assert not isinstance(model.class_names, str), "class_names must be a sequence of names"
        assert model.class_names, "class_names is empty"

    def test_blank_image_gives_detections(self, model: Any) -> None:
        self.predict_image(model, np.zeros((48, 64, 3), np.uint8))

    def test_boxes_are_in_pixels_of_the_input(self, model: Any) -> None:
        image, expected = self.create_known_scene()
        matcher = BoxMatcher(model.class_names, expected.class_names)
        matches = matcher.match_boxes(self.predict_image(model, image), expected)
        assert matches.is_matched[0].sum() == len(expected), (
            "an object has no box of its class with an IoU of 0.5: "
            "return left, top, right and bottom, in pixels of the input image"
        )
