"""The `coco` and `yolo` layouts, for training and scoring detectors in other tools."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rainrig_core.data.run_dataset import RunFrameDataset
from rainrig_core.errors import InputError
from rainrig_core.export.items import ExportItem
from rainrig_core.export.layouts import encode_json_lines, group_by_split
from rainrig_core.export.plan import ExportPlan
from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import get_size
from rainrig_core.metrics.detection import list_coco_annotations
from rainrig_core.selection import TRAIN, VAL
from rainrig_core.workers import parallel_map


class _AnnotatedItem(NamedTuple):
    item: ExportItem
    boxes: Detections
    size: tuple[int, int]


def plan_coco(run: RunFrameDataset) -> ExportPlan:
    plan = ExportPlan(
        "COCO's layout: the frames in a directory for each split, and their boxes in "
        "`annotations/instances_<split>.json`.",
        has_class_ids=False,
    )
    category_ids = {name: index + 1 for index, name in enumerate(_get_box_classes(run))}
    for split, entries in _list_annotated_items(run, plan).items():
        for index, entry in enumerate(entries):
            plan.files[f"{split}/{index:06d}.png"] = entry.item.encode_main_frame
        plan.files[f"annotations/instances_{split}.json"] = partial(
            _encode_coco_annotations, entries, category_ids
        )
    return plan


def plan_yolo(run: RunFrameDataset) -> ExportPlan:
    plan = ExportPlan(
        "Ultralytics' layout: `data.yaml`, `images/<split>` and `labels/<split>`. "
        "`sources/<split>.jsonl` says which frame each image is.",
        has_class_ids=False,
    )
    class_names, splits = _get_box_classes(run), _list_annotated_items(run, plan)
    for split, entries in splits.items():
        for index, entry in enumerate(entries):
            plan.files[f"images/{split}/{index:06d}.png"] = entry.item.encode_main_frame
            plan.files[f"labels/{split}/{index:06d}.txt"] = partial(
                _encode_yolo_labels, entry, class_names
            )
        rows = [entry.item.metadata for entry in entries]
        plan.files[f"sources/{split}.jsonl"] = partial(encode_json_lines, rows)
    plan.files["data.yaml"] = partial(_encode_yolo_config, list(splits), class_names)
    crowd_count = sum(entry.boxes.is_crowd.sum() for group in splits.values() for entry in group)
    if crowd_count:
        plan.omissions.append(
            f"Crowd regions are omitted, since YOLO's format has none: {crowd_count:,} in all. "
            "To keep them, use --format coco."
        )
    return plan


def _get_box_classes(run: RunFrameDataset) -> Sequence[str]:
    if not (class_names := run.get_single_dataset().box_classes):
        raise InputError(
            f"{next(iter(run.datasets))} has no boxes. "
            "Choose --format source, pairs, imagefolder or webdataset."
        )
    return class_names


def _list_annotated_items(
    run: RunFrameDataset, plan: ExportPlan
) -> dict[str, list[_AnnotatedItem]]:
    """Return the items by split. An unannotated one would pass for an image with no object."""

    def annotate_item(item: ExportItem) -> _AnnotatedItem | None:
        boxes = item.sample.load_boxes()
        return None if boxes is None else _AnnotatedItem(item, boxes, get_size(item.sample.image()))

    splits = {
        split: entries
        for split, items in group_by_split(run).items()
        if (entries := list(filter(None, parallel_map(annotate_item, items))))
    }
    if not splits:
        raise InputError("None of the selected images is annotated with boxes.")
    plan.omitted_frame_count = len(run) - sum(map(len, splits.values()))
    if plan.omitted_frame_count:
        plan.omissions.append(
            f"Omitted, since they have no box annotation: {plan.omitted_frame_count:,} frames."
        )
    return splits


def _encode_coco_annotations(entries: list[_AnnotatedItem], category_ids: dict[str, int]) -> bytes:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index, (item, boxes, (width, height)) in enumerate(entries):
        image = {"id": index + 1, "file_name": f"{index:06d}.png", "width": width, "height": height}
        images.append(image | {"source": item.metadata})
        for annotation in list_coco_annotations(boxes, category_ids):
            annotations.append({"id": len(annotations) + 1, "image_id": index + 1, **annotation})
    document = {
        "info": {},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": id, "name": name} for name, id in category_ids.items()],
    }
    return json.dumps(document).encode()


def _encode_yolo_labels(entry: _AnnotatedItem, class_names: Sequence[str]) -> Iterator[bytes]:
    objects = entry.boxes.select_boxes(~entry.boxes.is_crowd)
    corners = (objects.boxes.reshape(-1, 2, 2) / np.array(entry.size)).clip(0, 1)
    for name, (start, end) in zip(objects.class_names, corners, strict=True):
        values = " ".join(f"{value:.7f}" for value in (*(start + end) / 2, *(end - start)))
        yield f"{class_names.index(name)} {values}\n".encode()


def _encode_yolo_config(splits: list[str], class_names: Sequence[str]) -> bytes:
    """The values are JSON, so that a class such as `no` stays text in every version of YAML."""
    config = {TRAIN: None, VAL: None} | {split: f"images/{split}" for split in splits}
    return "".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in (*config.items(), ("names", list(class_names)))
    ).encode()
