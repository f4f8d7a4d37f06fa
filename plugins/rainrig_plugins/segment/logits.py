"""Converting an external model's logits to class ids."""

from collections.abc import Sequence

import cv2
import numpy as np

from rainrig_core import VOID, Image, InputError, LabelSet


def argmax_logits(
    logits: np.ndarray, size: Sequence[int], labels: LabelSet, source: object
) -> Image:
    """Resize HWC `logits` to `size`, as (width, height), and return each pixel's argmax class."""
    stored_ids = set(labels.stored_ids or range(len(labels.classes))) - {VOID}
    min_channel_count = (
        int(labels.encode_stored_ids(np.arange(len(labels.classes), dtype=np.uint8)).max()) + 1
    )
    if logits.ndim != 3 or not min_channel_count <= logits.shape[2] <= len(stored_ids):
        raise InputError(
            f"{source} gives logits of the shape {logits.shape}, where '{labels.name}' has "
            f"{len(stored_ids)} ids. Check `labels`."
        )
    ids, max_logits = np.zeros(size[::-1], np.uint8), np.full(size[::-1], -np.inf, np.float32)
    # One class at a time, so that memory does not grow with the class count.
    for class_id, plane in enumerate(logits.transpose(2, 0, 1)):
        upsampled = cv2.resize(np.ascontiguousarray(plane, np.float32), size)
        np.maximum(ids, (upsampled > max_logits) * np.uint8(class_id), out=ids)  # ids increase
        np.maximum(max_logits, upsampled, out=max_logits)
    return labels.decode_stored_ids(ids, source)
