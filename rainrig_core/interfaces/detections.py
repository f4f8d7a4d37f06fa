"""Bounding boxes, as annotated or as predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """The objects in one image, as ground truth or as a prediction. `Detections()` has none.

    Args:
        boxes: An array of shape (count, 4), stored as `float32`: left, top, right and bottom, in
            pixels of the upright image as loaded. The whole image is (0, 0, width, height).
        class_names: The class of each box.
        scores: The confidence of each box, or None for ground truth.
        is_crowd: Whether each box is a region of many objects, in which predictions count neither
            as right nor as wrong. None means that no box is.
        areas: The annotation's own area of each object in square pixels, such as COCO's mask
            area, or None to use the area of its box.

    Raises:
        ValueError: The arguments differ in length, or `boxes` has another shape.
    """

    boxes: NDArray[np.float32]
    class_names: tuple[str, ...]
    scores: NDArray[np.float32] | None
    is_crowd: NDArray[np.bool_]
    areas: NDArray[np.float32] | None

    def __init__(
        self,
        boxes: ArrayLike = (),
        class_names: Sequence[str] = (),
        scores: ArrayLike | None = None,
        is_crowd: ArrayLike | None = None,
        areas: ArrayLike | None = None,
    ) -> None:
        count = len(class_names)
        if is_crowd is None:
            is_crowd = np.zeros(count, np.bool_)
        vars(self).update(
            boxes=_convert_array("boxes", boxes, np.float32, (count, 4)),
            class_names=tuple(map(str, class_names)),
            scores=_convert_array("scores", scores, np.float32, (count,)),
            is_crowd=_convert_array("is_crowd", is_crowd, np.bool_, (count,)),
            areas=_convert_array("areas", areas, np.float32, (count,)),
        )

    def __len__(self) -> int:
        return len(self.class_names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def compute_areas(self) -> NDArray[np.float32]:
        """Return `areas`, or the area of each box if the annotation gives none."""
        return _compute_box_areas(self.boxes) if self.areas is None else self.areas

    def select_boxes(self, selection: ArrayLike) -> Self:
        """Return the objects that `selection`, a boolean mask or an array of indices, selects."""
        indices = np.arange(len(self))[np.asarray(selection) if np.size(selection) else []]
        return type(self)(
            self.boxes[indices],
            [self.class_names[index] for index in indices],
            None if self.scores is None else self.scores[indices],
            self.is_crowd[indices],
            None if self.areas is None else self.areas[indices],
        )

    def scale_boxes(self, scale_x: float, scale_y: float) -> Self:
        """Return the objects after the image's width and height are multiplied by these factors."""
        return replace(
            self,
            boxes=self.boxes * np.array([scale_x, scale_y] * 2, np.float32),
            areas=None if self.areas is None else self.areas * np.float32(scale_x * scale_y),
        )

    def crop_boxes(self, left: float, top: float, width: float, height: float) -> Self:
        """Return the objects in a crop of the image, in the crop's coordinates.

        A box that the crop cuts is clipped, and its entry in `areas` shrinks in proportion.
        A box that has no area inside the crop is removed.
        """
        shifted = self.boxes - np.array([left, top] * 2, np.float32)
        clipped = np.clip(shifted, 0, np.array([width, height] * 2, np.float32))
        is_visible = _compute_box_areas(clipped) > 0
        visible = replace(self, boxes=clipped).select_boxes(is_visible)
        if visible.areas is None:
            return visible
        fractions = _compute_box_areas(visible.boxes) / _compute_box_areas(shifted[is_visible])
        return replace(visible, areas=visible.areas * fractions)


def _compute_box_areas(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _convert_array(
    name: str, values: ArrayLike | None, dtype: type[np.generic], shape: tuple[int, ...]
) -> NDArray[Any] | None:
    if values is None:
        return None
    array = np.asarray(values, dtype)
    if array.shape != shape and (array.size or shape[0]):
        raise ValueError(
            f"Detections has {shape[0]} class_names, so {name} must have shape {shape}, "
            f"not {array.shape}."
        )
    return array.reshape(shape)
