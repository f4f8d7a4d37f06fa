"""Class matching by name, and mAP against pycocotools'."""

import numpy as np
import pytest
from pycocotools.coco import COCO

from rainrig_core import Detections
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.metrics.average_precision import create_map_aggregation
from rainrig_core.metrics.detection import BoxMatcher
from tests.support import SHARED_DATA, requires_real_data
from tests.support.plain_detection import ANNOTATION_FILE, compute_coco_scores


def convert_annotations(truth, annotations):
    boxes = np.array([entry["bbox"] for entry in annotations]).reshape(-1, 4)
    return Detections(
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        [truth.cats[entry["category_id"]]["name"] for entry in annotations],
        [entry.get("score", 1) for entry in annotations],
        [entry.get("iscrowd", 0) for entry in annotations],
    )


def create_results(truth, rng):
    """Return shifted, repeated and mislabelled copies of the true boxes, with many tied scores."""
    results = []
    for entry in truth.anns.values():
        for _ in range(120 if entry["iscrowd"] else rng.integers(4)):
            left, top, width, height = entry["bbox"]
            shrink = rng.uniform(0.2, 0.6) if entry["iscrowd"] else rng.uniform(0.7, 1.1)
            box = [left + rng.normal() * width / 15, top, width * shrink, height]
            category_id = entry["category_id"] if rng.random() < 0.9 else rng.choice([*truth.cats])
            results.append(
                {
                    "image_id": entry["image_id"],
                    "category_id": int(category_id),
                    "bbox": (np.round(np.array(box) * 4) / 4).tolist(),  # exact in float32
                    "score": rng.integers(1, 33) / 32,
                }
            )
    return results


def create_truth(rng):
    truth = COCO()
    annotations = [
        {
            "id": index + 1,
            "image_id": int(rng.integers(1, 8)),
            "category_id": int(rng.integers(1, 4)),
            "bbox": rng.integers(10, 90, 4).tolist(),
            "area": 1,
            "iscrowd": int(index % 10 == 0),
        }
        for index in range(40)
    ]
    truth.dataset = {
        "images": [{"id": image_id} for image_id in range(1, 10)],
        "categories": [{"id": index, "name": f"class {index}"} for index in range(1, 5)],
        "annotations": annotations,
    }
    truth.createIndex()
    return truth


def compute_scores(truth, results):
    names = [category["name"] for category in truth.cats.values()]
    matcher = BoxMatcher(names[::-1], names)
    matches = {
        str(image_id): matcher.match_boxes(
            convert_annotations(truth, [box for box in results if box["image_id"] == image_id]),
            convert_annotations(truth, truth.imgToAnns[image_id]),
        )
        for image_id in sorted(truth.imgs)
    }
    estimate = ScoreEstimate(create_map_aggregation(matcher.classes), matches, {})
    return estimate.get_scores(with_classes=False)


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools_with_crowds_ties_and_over_100_boxes(seed):
    rng = np.random.default_rng(seed)
    truth = create_truth(rng)
    results = create_results(truth, rng)
    scores = compute_scores(truth, results)
    assert 0.02 < scores["map"] < scores["map50"] < 0.98
    assert scores == pytest.approx(compute_coco_scores(truth, results), abs=1e-6)


@requires_real_data
def test_map_equals_pycocotools_on_real_annotations():
    truth = COCO(SHARED_DATA / "coco" / ANNOTATION_FILE)
    assert any(entry["iscrowd"] for entry in truth.anns.values())
    results = create_results(truth, np.random.default_rng(0))
    scores = compute_scores(truth, results)
    assert scores == pytest.approx(compute_coco_scores(truth, results), abs=1e-4)


def test_classes_match_by_name_and_the_others_are_listed():
    matcher = BoxMatcher(["dog", "traffic light", "car"], ["Car", "rider", "traffic_light"])
    assert matcher.classes == ("Car", "traffic_light")
    assert matcher.unmatched_classes == {"detector": ["dog"], "dataset": ["rider"]}
    box = (0, 0, 9, 9)
    matches = matcher.match_boxes(
        Detections([box, box], ["dog", "traffic light"], [1, 0.5]),
        Detections([box, box], ["rider", "traffic_light"]),
    )
    assert (matches.class_ids.tolist(), matches.true_counts.tolist()) == ([1], [0, 1])
    assert matches.is_matched.all()


def test_renames_merge_classes():
    renames = {"Pedestrian": "person", "rider": "person"}
    matcher = BoxMatcher(["person"], ["pedestrian", "rider"], renames)
    assert matcher.classes == ("person",)
    truth = Detections([(0, 0, 9, 9), (20, 0, 29, 9)], ["pedestrian", "rider"])
    assert matcher.match_boxes(Detections(), truth).true_counts.tolist() == [2]
