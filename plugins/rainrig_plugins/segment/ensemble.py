"""The `ensemble` segmenter."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rainrig_core import VOID, Image, InputError, Segmenter


class Ensemble(Segmenter):
    """A per-pixel majority vote of segmenters with one label set. Ties go to the earlier one."""

    def __init__(
        self,
        *,
        members: Annotated[tuple[str | dict[str, Any], ...], Field(min_length=2, max_length=32)],
    ) -> None:
        self._names = [str(member) for member in members]
        self._members: Sequence[Segmenter] = ()

    def join(self, members: Sequence[Segmenter]) -> None:
        self.label_set = label_set = members[0].label_set
        for name, member in zip(self._names, members, strict=True):
            if label_set is None or member.label_set is None:
                invalid_name = name if label_set else self._names[0]
                raise InputError(
                    f"'{invalid_name}' has no label set, so it can't vote in an ensemble."
                )
            if list(member.label_set.classes) != list(label_set.classes):
                raise InputError(
                    f"An ensemble shares one label set, but '{name}' has "
                    f"'{member.label_set.name}' and '{self._names[0]}' has '{label_set.name}'."
                )
        self._members = members

    def segment(self, image: Image) -> Image:
        predictions = [
            np.asarray(member.segment(image.copy()), np.uint8) for member in self._members
        ]
        ids, max_votes = predictions[0].copy(), np.zeros_like(predictions[0])
        for prediction in predictions:
            votes = np.sum([prediction == other for other in predictions], axis=0, dtype=np.uint8)
            votes *= prediction != VOID
            np.copyto(ids, prediction, where=votes > max_votes)
            np.maximum(max_votes, votes, out=max_votes)
        return ids
