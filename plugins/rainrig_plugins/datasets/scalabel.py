"""BDD100K's boxes, in Scalabel's JSON format and in the older one with a file for each image."""

from functools import lru_cache
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any, NotRequired, TypedDict

from pydantic import FiniteFloat, TypeAdapter

from rainrig_core import Detections, PictureError, read_image_header
from rainrig_plugins.datasets.annotation_files import (
    read_json,
    translate_read_errors,
    validate_document,
)
from rainrig_plugins.datasets.boxes import clip_boxes, describe_invalid_box

TRACKING_CLASSES = ("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
DETECTION_CLASSES = (*TRACKING_CLASSES, "traffic light", "traffic sign")

# As in BDD100K's own evaluation: older names, and classes that are regions to ignore.
_IGNORED_CLASSES = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_CLASSES_BY_CATEGORY = {
    **{name: name for name in DETECTION_CLASSES},
    "person": "pedestrian",
    "bike": "bicycle",
    "motor": "motorcycle",
    **dict.fromkeys(["van", "caravan"], "car"),
    **_IGNORED_CLASSES,
}
_cache_lock = Lock()


class _Box(TypedDict):
    x1: FiniteFloat
    y1: FiniteFloat
    x2: FiniteFloat
    y2: FiniteFloat


class _Label(TypedDict):
    category: str
    box2d: NotRequired[_Box | None]
    attributes: NotRequired[dict[str, Any] | None]


class _Frame(TypedDict):
    name: str
    labels: NotRequired[list[_Label] | None]


_FRAME_ADAPTER = TypeAdapter(_Frame)


def read_boxes(path: Path, image_path: Path) -> Detections | None:
    """Return the boxes that the file `path` has for `image_path`, or None if it has no entry."""
    with translate_read_errors(path):
        status = path.stat()
    with _cache_lock:  # so that threads don't each parse a file of several hundred MB
        frames = _index_frames(path, (status.st_size, status.st_mtime_ns))
    result = frames if isinstance(frames, str) else frames.get(image_path.stem)
    if isinstance(result, str):
        raise PictureError(result)
    if not result:
        return result
    size = read_image_header(image_path).size
    for box, name in zip(result.boxes.tolist(), result.class_names, strict=True):
        if problem := describe_invalid_box(box, size):
            raise PictureError(f"{path}: {image_path.name}, a {name}: {problem}.")
    return clip_boxes(result, size)


@lru_cache(maxsize=8)
def _index_frames(path: Path, _stamp: object) -> dict[str, Detections | str | None] | str:
    """Return the boxes by image stem. An error is returned as its message, so it is cached too."""
    frames: dict[str, Detections | str | None] = {}
    try:
        for index, entry in enumerate(_list_entries(read_json(path), path)):
            name = entry.get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str):
                return f"{path}: the frame at index {index} has no `name`."
            stem = PurePosixPath(name).stem
            try:
                frame = validate_document(_FRAME_ADAPTER, entry, f"{path}: {name}")
                frames[stem] = _create_detections(frame, f"{path}: {name}")
            except PictureError as error:
                frames[stem] = str(error)
    except PictureError as error:
        return str(error)
    return frames


def _list_entries(document: object, path: Path) -> list[Any]:
    match document:
        case {"name": name, "frames": [{"objects": labels}, *_]}:
            return [{"name": name, "labels": labels}]
        case {"frames": list(entries)} | list(entries):
            return entries
        case {"name": _}:
            return [document]
    raise PictureError(f"{path} is neither a list of frames nor an object with `frames`.")


def _create_detections(frame: _Frame, source: str) -> Detections | None:
    boxes, names, crowd_flags = [], [], []
    for index, label in enumerate(frame.get("labels") or ()):
        category, box = label["category"], label.get("box2d")
        if box is None:  # a lane or a drivable area, or an object in a file of polygons
            if category in _CLASSES_BY_CATEGORY:
                return None
            continue
        if category not in _CLASSES_BY_CATEGORY:
            raise PictureError(f"{source}: labels[{index}] has the unknown category '{category}'.")
        attributes = label.get("attributes") or {}
        is_flagged = any(attributes.get(key) for key in ("crowd", "Crowd", "ignored"))
        boxes.append((box["x1"], box["y1"], box["x2"] + 1, box["y2"] + 1))  # x2, y2 are inclusive
        names.append(_CLASSES_BY_CATEGORY[category])
        crowd_flags.append(is_flagged or category in _IGNORED_CLASSES)
    return Detections(boxes, names, is_crowd=crowd_flags)
