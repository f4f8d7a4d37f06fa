"""Detection of inputs that give a plausible but meaningless score."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core.errors import format_truncated_list
from rainrig_core.interfaces.label_sets import CITYSCAPES, CITYSCAPES_LABEL_IDS
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.media import Array, Image
from rainrig_core.media.masks import is_mask

_CROP_SIZE_PX = 256
_MAX_SHIFT_PX = 16
_MIN_CORRELATION_GAIN = 0.05
# Pairs from two adjacent lenses (RobotCar) have local parallax, with correlations of up to 0.74.
_SINGLE_PAIR_CORRELATION = 0.8
_MAJORITY_CORRELATION = 0.4
_MIN_MAJORITY_PAIR_COUNT = 3
_MIN_RENUMBERED_ACCURACY = 0.6


class Shift(NamedTuple):
    """The translation of an image relative to its reference, rightwards and downwards."""

    x_px: int
    y_px: int
    correlation: float


class PairInspection(NamedTuple):
    shift: Shift | None
    are_masks: bool


def inspect_pair(image: Image, reference: Image) -> PairInspection:
    """Collect the input of `describe_input_mismatches` from two RGB images of equal size."""
    return PairInspection(estimate_shift(image, reference), _are_masks(image, reference))


def describe_input_mismatches(inspections: Mapping[str, PairInspection]) -> list[str]:
    """Return one message per mismatch in a set of pairs. `inspections` is keyed by image name."""
    mask_names = [name for name, inspection in inspections.items() if inspection.are_masks]
    if 2 * len(mask_names) > len(inspections):
        return [
            f"{len(mask_names)} of {len(inspections)} pairs are segmentation masks (uniform "
            f"regions in a few colours), for which PSNR and SSIM are meaningless: "
            f"{format_truncated_list(mask_names)}. "
            "To score masks by mIoU, use `evaluate` with --labels."
        ]
    descriptions = [
        f"{name} (x {shift.x_px:+}, y {shift.y_px:+} pixels)"
        for name, shift in _select_reliable_shifts(inspections).items()
    ]
    if not descriptions:
        return []
    return [
        f"{len(descriptions)} of {len(inspections)} images are shifted relative to their "
        "references, so PSNR and SSIM measure the misalignment: "
        f"{format_truncated_list(descriptions)}. "
        "Check the cropping and padding."
    ]


def estimate_shift(image: Image, reference: Image) -> Shift | None:
    """Cross-correlate the high-pass filtered centres. Return None if no shift aligns better."""
    actual, expected = _filter_centre(image), _filter_centre(reference)
    radius = min(_MAX_SHIFT_PX, min(expected.shape) // 4)
    if radius < 4:  # small templates match by chance
        return None
    inner = np.s_[radius:-radius, radius:-radius]
    norms = cv2.norm(actual[inner]) * cv2.norm(expected[inner])
    unshifted = float((actual[inner] * expected[inner]).sum() / norms) if norms else 1
    if unshifted > 1 - _MIN_CORRELATION_GAIN:
        return None
    correlations = cv2.matchTemplate(actual, expected[inner], cv2.TM_CCORR_NORMED)
    _, peak, _, (column, row) = cv2.minMaxLoc(correlations)
    if peak < max(_MAJORITY_CORRELATION, unshifted + _MIN_CORRELATION_GAIN):
        return None
    return Shift(column - radius, row - radius, peak)


def describe_id_mismatch(matrix: Array, label_set: LabelSet) -> str | None:
    """Return a message if the confusion `matrix` shows that one side is numbered differently.

    That is, if a common renumbering gives a high pixel accuracy, at least twice the actual one.
    """
    class_count, pixel_count = len(matrix), matrix.sum()
    for cause, id_pairs in _list_renumberings(label_set):
        cells = [(row, min(column, class_count)) for row, column in id_pairs if row < class_count]
        matched_count = sum(matrix[cell] for cell in cells)
        # A constant prediction matches some renumbering by chance, but in one column only.
        columns = {column for row, column in cells if 2 * matrix[row, column] > matrix[row].sum()}
        threshold = max(_MIN_RENUMBERED_ACCURACY * pixel_count, 2 * matrix.trace())
        if len(columns) > 1 and matched_count > threshold:
            return (
                f"The class ids do not correspond: {cause}. Pixel accuracy is "
                f"{matrix.trace() / pixel_count:.2f}, and {matched_count / pixel_count:.2f} after "
                "renumbering. Give each side the label set in which it is numbered."
            )
    return None


def _are_masks(image: Image, reference: Image) -> bool:
    """A predicted mask may also be empty, or soft and grey. A rainy diagram is neither."""
    if not is_mask(reference):
        return False
    return is_mask(image) or bool((image == image[0, 0]).all() or (image == image[..., :1]).all())


def _list_renumberings(label_set: LabelSet) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Yield each mismatch with the (true id, predicted id) pairs of a correct prediction."""
    ids = np.arange(len(label_set.classes), dtype=np.uint8)
    if list(label_set.classes) == list(CITYSCAPES.classes):
        misread = CITYSCAPES_LABEL_IDS.decode_stored_ids(ids, "train ids")
        pairs = list(zip(ids.tolist(), misread.tolist(), strict=True))
        cause = "the {} are Cityscapes train ids read as label ids, or the {} the reverse"
        yield cause.format("predictions", "references"), pairs
        yield cause.format("references", "predictions"), [(row, column) for column, row in pairs]
    offset_pairs = [(index, index + 1) for index in range(len(ids) - 1)]
    yield "the predicted ids are higher by 1", offset_pairs
    yield "the predicted ids are lower by 1", [(row, column) for column, row in offset_pairs]
    if len(ids) == 2:
        yield "the two classes are swapped", [(0, 1), (1, 0)]


def _filter_centre(image: Image) -> Array:
    top, left = (max(0, (side - _CROP_SIZE_PX) // 2) for side in image.shape[:2])
    crop = image[top : top + _CROP_SIZE_PX, left : left + _CROP_SIZE_PX]
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - cv2.blur(grey, (7, 7))


def _select_reliable_shifts(inspections: Mapping[str, PairInspection]) -> dict[str, Shift]:
    """A weak correlation counts only if most pairs have the same shift, or a large one."""
    shifts = {name: shift for name, (shift, _) in inspections.items() if shift}
    offsets = [(shift.x_px, shift.y_px) for shift in shifts.values()]
    large_count = sum(max(map(abs, offset)) > 1 for offset in offsets)
    agreeing_count = max([large_count, *Counter(offsets).values()])
    if agreeing_count >= max(_MIN_MAJORITY_PAIR_COUNT, len(inspections) / 2):
        return shifts
    return {
        name: shift
        for name, shift in shifts.items()
        if shift.correlation >= _SINGLE_PAIR_CORRELATION
    }
