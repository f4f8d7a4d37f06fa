"""Boxes and intrinsics follow resizes and crops."""

import pickle

import numpy as np
import pytest

from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.intrinsics import Intrinsics

OBJECTS = Detections(
    [[10, 10, 30, 20], [50, 0, 60, 10]], ["car", "person"], [0.9, 0.4], [False, True], [100, 40]
)


def test_scaling_changes_boxes_and_areas():
    scaled = OBJECTS.scale_boxes(2, 0.25)
    assert scaled.boxes.tolist() == [[20, 2.5, 60, 5], [100, 0, 120, 2.5]]
    assert scaled.areas.tolist() == [50, 20]
    assert scaled.scale_boxes(0.5, 4) == OBJECTS == pickle.loads(pickle.dumps(OBJECTS))


def test_cropping_clips_boxes_and_removes_those_outside():
    expected = Detections([[0, 5, 10, 15]], ["car"], [0.9], [False], [50])
    assert OBJECTS.crop_boxes(20, 5, 30, 30) == expected


def test_empty_detections_support_every_operation():
    empty = Detections().scale_boxes(2, 2).crop_boxes(0, 0, 5, 5).select_boxes([])
    assert (len(empty), empty.boxes.shape, empty.compute_areas().shape) == (0, (0, 4), (0,))
    assert empty == Detections() != OBJECTS


@pytest.mark.parametrize("arguments", [([0, 0, 1, 1], ["car"]), ([[0, 0, 1, 1]], ["car"], [1, 1])])
def test_mismatched_shapes_are_rejected(arguments):
    with pytest.raises(ValueError, match="must have shape"):
        Detections(*arguments)


def test_intrinsics_keep_a_centred_principal_point_centred():
    intrinsics = Intrinsics(100, 100, 49.5, 24.5)
    assert intrinsics.scale_image(0.5, 2) == (50, 200, 24.5, 49.5)
    assert np.allclose(intrinsics.crop_image(10, 5), (100, 100, 39.5, 19.5))
