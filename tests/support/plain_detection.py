"""A detector's mAP under rain, as a plain transformers and pycocotools script computes it.

`python -m tests.support.plain_detection COCO_ROOT MODEL [SEVERITY ...]` prints it as JSON.
"""

import json
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import PIL.Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

ANNOTATION_FILE = "annotations/instances_val2017.json"


def compute_coco_scores(truth, results):
    """Return pycocotools' mAP and mAP50."""
    evaluator = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return {"map": float(evaluator.stats[0]), "map50": float(evaluator.stats[1])}


def score_detector(root, model_name, severities=()):
    """Return the scores by variant: `0` for dry images, `3` and `3+compact` for severity 3."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    from rainrig_core import Rain, load_derainer

    truth, results = COCO(root / ANNOTATION_FILE), defaultdict(list)
    category_ids = {category["name"]: id for id, category in truth.cats.items()}
    processor = AutoImageProcessor.from_pretrained(model_name)
    model = AutoModelForObjectDetection.from_pretrained(model_name).eval()
    derainer = load_derainer("compact") if severities else None
    for image_id, entry in truth.imgs.items():
        original = np.array(PIL.Image.open(root / "val2017" / entry["file_name"]).convert("RGB"))
        variants = {"0": original}
        for severity in severities:
            variants[f"{severity}"], _ = Rain(severity=severity)(original, key=image_id)
            variants[f"{severity}+compact"] = derainer.derain(variants[f"{severity}"])
        for name, image in variants.items():
            with torch.inference_mode():
                outputs = model(**processor(image, return_tensors="pt"))
            (result,) = processor.post_process_object_detection(outputs, 0, [image.shape[:2]])
            for score, label, (left, top, right, bottom) in zip(
                *(result[key].tolist() for key in ("scores", "labels", "boxes")), strict=True
            ):
                if category_id := category_ids.get(model.config.id2label[label]):
                    box = [left, top, right - left, bottom - top]
                    results[name].append(
                        {
                            "image_id": image_id,
                            "category_id": category_id,
                            "bbox": box,
                            "score": score,
                        }
                    )
    return {name: compute_coco_scores(truth, results[name]) for name in results}


def copy_coco_subset(source, destination, image_count):
    """Copy the first `image_count` images of a COCO directory with their annotations."""
    document = json.loads((source / ANNOTATION_FILE).read_text())
    images = document["images"][:image_count]
    image_ids = {image["id"] for image in images}
    annotations = [entry for entry in document["annotations"] if entry["image_id"] in image_ids]
    for directory in ("val2017", "annotations"):
        (destination / directory).mkdir(parents=True)
    for image in images:
        (source / "val2017" / image["file_name"]).copy_into(destination / "val2017")
    subset = document | {"images": images, "annotations": annotations}
    (destination / ANNOTATION_FILE).write_text(json.dumps(subset))
    return destination


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        scores = score_detector(Path(sys.argv[1]), sys.argv[2], [*map(int, sys.argv[3:])])
    print(json.dumps(scores))
