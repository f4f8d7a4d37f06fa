"""The JSON form of boxes: in a run, in an export and from `rainrig detect`."""

import json
from pathlib import Path
from typing import Any

from rainrig_core.digests import compute_checksum
from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import write_atomically


def serialize_detections(detections: Detections) -> dict[str, Any]:
    """Each number has the fewest digits that restore its `float32` value."""
    objects: list[dict[str, Any]] = [
        {"class": name, "box": [float(str(edge)) for edge in box]}
        for name, box in zip(detections.class_names, detections.boxes, strict=True)
    ]
    for index, entry in enumerate(objects):
        if detections.scores is None:
            entry["is_crowd"] = bool(detections.is_crowd[index])
        else:
            entry["score"] = float(str(detections.scores[index]))
    return {"objects": objects}


def write_detections(path: Path, detections: Detections) -> str:
    """Write a JSON file, and return its checksum."""
    data = json.dumps(serialize_detections(detections)).encode()
    write_atomically(path, data)
    return compute_checksum(data)


def read_detections(path: Path) -> Detections:
    objects = json.loads(path.read_bytes())["objects"]
    return Detections(*([entry[key] for entry in objects] for key in ("box", "class", "score")))
