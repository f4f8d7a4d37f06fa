"""Validating the shape, dtype and values of a model's output."""

from collections.abc import Sequence

import numpy as np

from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.labels import VOID, LabelSet
from rainrig_core.media import Array, Image


class ModelOutputError(Exception):
    """Its message completes the phrase "the model must return"."""

    @classmethod
    def from_array(cls, expected: str, output: Array, image: Image) -> ModelOutputError:
        return cls(
            f"{expected} of size {image.shape[:2]}, but returned {output.dtype} {output.shape}."
        )


def validate_output_image(output: object, image: Image) -> Image:
    """Return a copy of `output`, which must have the shape and dtype of the input `image`."""
    output_image = np.array(output)
    if output_image.shape != image.shape or output_image.dtype != np.uint8:
        raise ModelOutputError.from_array("a uint8 image", output_image, image)
    return output_image


def validate_output_ids(output: object, image: Image, label_set: LabelSet | None) -> Image:
    """Return `output` as `uint8`. It must hold a class id or `VOID` for each pixel of `image`."""
    ids, class_count = np.asarray(output), len(label_set.classes) if label_set else VOID
    if ids.shape != image.shape[:2] or ids.dtype.kind not in "iu":
        raise ModelOutputError.from_array("integer ids", ids, image)
    if (unknown_ids := ids[((ids < 0) | (ids >= class_count)) & (ids != VOID)]).size:
        raise ModelOutputError.from_array(
            f"ids below {class_count}, not {unknown_ids[0]},", ids, image
        )
    return ids.astype(np.uint8)


def validate_output_detections(output: object, class_names: Sequence[str]) -> Detections:
    """Return a copy of `output`, which must be scored, well-formed boxes of `class_names`."""
    if not isinstance(output, Detections):
        raise ModelOutputError(f"Detections, but returned {type(output).__name__}.")
    if output.scores is None and len(output):
        raise ModelOutputError("a score for each box, but returned none.")
    boxes, scores = output.boxes.copy(), np.array([] if output.scores is None else output.scores)
    if (invalid_scores := scores[~((scores >= 0) & (scores <= 1))]).size:
        raise ModelOutputError(f"scores from 0 to 1, but returned {invalid_scores[0]:g}.")
    is_valid = np.isfinite(boxes).all(axis=1) & (boxes[:, :2] <= boxes[:, 2:]).all(axis=1)
    if not is_valid.all():
        raise ModelOutputError(
            "finite boxes in the order left, top, right, bottom, "
            f"but returned {boxes[~is_valid][0].tolist()}."
        )
    if unknown_names := sorted(set(output.class_names).difference(class_names)):
        raise ModelOutputError(f"classes in its `class_names`, but returned '{unknown_names[0]}'.")
    return Detections(boxes, output.class_names, scores)
