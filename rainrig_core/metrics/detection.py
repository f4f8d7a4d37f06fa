"""Matching predicted boxes to the ground truth by COCO's rules, through faster-coco-eval."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import Array

IOU_THRESHOLD_COUNT = 10  # 0.50 to 0.95


class ImageMatches(NamedTuple):
    """The best 100 predictions of each class in one image, by class and then by falling score."""

    class_ids: Array
    """Indices into `BoxMatcher.classes`."""
    scores: Array
    is_matched: Array
    """Of shape (IoU threshold, prediction)."""
    is_ignored: Array
    """Of the same shape: whether the match is a crowd region, and so neither right nor wrong."""
    true_counts: Array
    """The number of true boxes of each class, without crowd regions."""


class BoxMatcher:
    """Scores the classes that a detector and a dataset share, by name.

    Case and separators are ignored, so `traffic_light` matches `Traffic Light`. `renames` applies
    to the names on both sides, and merges the classes to which it gives one name.
    """

    def __init__(
        self,
        detector_classes: Sequence[str],
        dataset_classes: Sequence[str],
        renames: Mapping[str, str] | None = None,
    ) -> None:
        new_names = {normalize_class_name(old): new for old, new in (renames or {}).items()}
        names = {
            name: new_names.get(normalize_class_name(name), name)
            for name in (*detector_classes, *dataset_classes)
        }
        keys = {name: normalize_class_name(new_name) for name, new_name in names.items()}
        detector_keys = {keys[name] for name in detector_classes}
        shared = {
            keys[name]: names[name] for name in dataset_classes if keys[name] in detector_keys
        }
        ids_by_key = {key: class_id for class_id, key in enumerate(shared)}
        self.classes = tuple(shared.values())
        self._class_ids = {name: ids_by_key[key] for name, key in keys.items() if key in shared}
        self.unmatched_classes = {
            side: [name for name in dict.fromkeys(classes) if name not in self._class_ids]
            for side, classes in [("detector", detector_classes), ("dataset", dataset_classes)]
        }

    def to_result_keys(self) -> dict[str, Any]:
        return {"unmatched_classes": self.unmatched_classes}

    def match_boxes(self, prediction: Detections, true_boxes: Detections) -> ImageMatches:
        from faster_coco_eval import COCOeval_faster

        truth, predicted = self._convert_to_coco(true_boxes), self._convert_to_coco(prediction)
        true_ids = [box["category_id"] for box in truth.anns.values() if not box["iscrowd"]]
        predicted_ids = sorted(predicted.cats)
        matches: list[tuple[int, float, Array, Array]] = []
        if predicted_ids:
            evaluator = COCOeval_faster(truth, predicted, "bbox", separate_eval=True)
            evaluator.params.catIds = predicted_ids
            evaluator.params.areaRng = evaluator.params.areaRng[:1]  # all sizes
            evaluator.evaluate()
            # Only the pickled state exposes the matches at each threshold, which resampling needs.
            for class_id, evaluation in zip(predicted_ids, evaluator._evalImgs_cpp, strict=True):
                matched_ids, _, scores, _, is_ignored, _ = evaluation.__getstate__()
                flags = np.array([matched_ids, is_ignored], bool).reshape(2, -1, len(scores))
                matches += [(class_id, *match) for match in zip(scores, *flags.mT, strict=True)]
        class_ids, scores, is_matched, is_ignored = list(zip(*matches, strict=True)) or [()] * 4
        return ImageMatches(
            np.array(class_ids, np.intp),
            np.array(scores, float),
            np.array(is_matched, bool).reshape(-1, IOU_THRESHOLD_COUNT).T,
            np.array(is_ignored, bool).reshape(-1, IOU_THRESHOLD_COUNT).T,
            np.bincount(np.array(true_ids, np.intp), minlength=len(self.classes)),
        )

    def _convert_to_coco(self, detections: Detections) -> Any:
        from faster_coco_eval import COCO

        annotations = [
            annotation | {"id": index + 1, "image_id": 1}
            for index, annotation in enumerate(list_coco_annotations(detections, self._class_ids))
        ]
        categories = [{"id": id} for id in {box["category_id"] for box in annotations}]
        return COCO({"images": [{"id": 1}], "categories": categories, "annotations": annotations})


def normalize_class_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def list_coco_annotations(
    detections: Detections, category_ids: Mapping[str, int]
) -> list[dict[str, Any]]:
    """Return the boxes whose class is in `category_ids`, in COCO's format but without ids."""
    scores, areas = detections.scores, detections.compute_areas()
    return [
        {
            "category_id": category_ids[name],
            "bbox": [left, top, right - left, bottom - top],
            "area": float(areas[index]),
            "iscrowd": int(detections.is_crowd[index]),
            **({} if scores is None else {"score": float(scores[index])}),
        }
        for index, (name, (left, top, right, bottom)) in enumerate(
            zip(detections.class_names, detections.boxes.tolist(), strict=True)
        )
        if name in category_ids
    ]
