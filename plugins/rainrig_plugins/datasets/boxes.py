"""Validation and orientation of ground-truth boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rainrig_core import (
    Dataset,
    Detections,
    Image,
    InputError,
    Sample,
    read_image,
    read_image_header,
)

# Tools round coordinates, and count pixels from 0 or 1, so real boxes overshoot the image a little.
MAX_OVERSHOOT_PX = 2.0


class BoxSample(Sample):
    def image(self) -> Image:
        """Ignore any ICC profile, as detection frameworks do, so that mAP equals theirs."""
        return read_image(self.files["image"], apply_profile=False)


def describe_invalid_box(
    box: Sequence[float], size: tuple[float, float], tolerance: float = MAX_OVERSHOOT_PX
) -> str | None:
    """Return why `box` (left, top, right, bottom) is invalid in an image of `size`, or None."""
    left, top, right, bottom = box
    if not (left <= right and top <= bottom):
        problem = "has a negative or undefined width or height"
    elif min(left, top, size[0] - right, size[1] - bottom) < -tolerance:
        problem = f"is outside the image, from (0, 0) to ({size[0]:g}, {size[1]:g})"
    else:
        return None
    return f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) {problem}"


def clip_boxes(detections: Detections, size: tuple[float, float]) -> Detections:
    """Remove the overshoot that validation tolerates. Every box is kept, with its area."""
    return replace(detections, boxes=np.clip(detections.boxes, 0, size * 2))


def rotate_boxes_upright(detections: Detections, image_path: Path) -> Detections:
    """Apply the image's EXIF orientation to boxes that refer to its pixels as stored."""
    (width, height), orientation = read_image_header(image_path)
    boxes = detections.boxes[:, [1, 0, 3, 2] if orientation >= 5 else [0, 1, 2, 3]]
    if orientation in (2, 3, 6, 7):
        boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    if orientation in (3, 4, 7, 8):
        boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
    return replace(detections, boxes=boxes)


def report_invalid_entries(
    dataset: Dataset, problems: Mapping[Path, str], *, skip_invalid: bool
) -> None:
    """Raise the first of `problems`, or with `skip_invalid` list their files as unused."""
    if problems and not skip_invalid:
        others = f" {len(problems) - 1:,} more files have invalid entries." * (len(problems) > 1)
        raise InputError(
            f"{next(iter(problems.values())).rstrip('.')}.{others} Correct the annotations, or set "
            "`skip_invalid: true` to omit the affected images."
        )
    reasons = dict.fromkeys(problems, "with an invalid annotation or a missing image")
    dataset.unused_files = {**dataset.unused_files, **reasons}
