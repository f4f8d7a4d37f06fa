"""Conversion of stored mask values to class ids, in one given encoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

import cv2
import numpy as np

from rainrig_core.errors import PictureError
from rainrig_core.media import Image
from rainrig_core.media.masks import BLACK, VOID, Colour, Mask, MaskSummary, MaskValue, load_mask

MaskEncoding = Literal["ids", "colours", "binary", "grey", "alpha"]
"""How the pixel values of a mask file represent classes."""

_STOCK_PALETTE_PREFIX = (BLACK, (128, 0, 0), (0, 128, 0), (128, 128, 0))  # PASCAL VOC, LabelMe
_MIN_UNUSED_COLOUR_COUNT = 4
_MAX_LOSSY_ID_LEVEL = 8


class ClassTable(Protocol):
    """The members of `LabelSet` that decoding needs. `LabelSet` imports this module."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> Mapping[str, Colour]: ...

    @property
    def is_binary(self) -> bool: ...

    def get_stored_ids(self) -> Mapping[int, int]: ...


@dataclass(frozen=True)
class MaskDecoder:
    """Decodes all the masks of one dataset in the same encoding.

    Create one with `detect_mask_encoding`.

    Args:
        label_set: The classes that the masks contain.
        encoding: How the pixel values represent classes.
    """

    label_set: ClassTable
    encoding: MaskEncoding
    is_explicit: bool = False
    """True if the user chose `encoding`. Otherwise a file that contradicts it is an error."""
    foreground_level: float = 255
    """In `binary`, the level of the second class."""
    has_void_evidence: bool = False
    """Whether some mask has both 1 and 255, which shows that 255 is not the second class."""

    def read(self, path: Path) -> Image:
        """Read and decode a mask file.

        Args:
            path: The mask file.

        Returns:
            A `uint8` array of class ids, with shape (height, width).

        Raises:
            PictureError: The file is unreadable, or is not in `encoding`.
        """
        mask = load_mask(path)
        return self.decode_mask(mask, mask.compute_summary())

    def decode_mask(self, mask: Mask, summary: MaskSummary) -> Image:
        """Decode a loaded mask.

        Args:
            mask: The stored values.
            summary: The result of `mask.compute_summary()`.

        Returns:
            A `uint8` array of class ids.

        Raises:
            PictureError: The mask is not in `encoding`.
        """
        table = self.build_table(summary)
        if all(table[code] == code for code in summary.values):
            return mask.codes.copy()
        return np.asarray(cv2.LUT(mask.codes, table), np.uint8)

    def build_table(self, summary: MaskSummary) -> Image:
        """Build the lookup table from the codes of a mask to class ids.

        Args:
            summary: The summary of the mask.

        Returns:
            A `uint8` array of 256 entries.

        Raises:
            PictureError: The mask is not in `encoding`.
        """
        self._validate_summary(summary)
        table = np.full(256, VOID, np.uint8)
        threshold = self._get_threshold(summary)
        for code, value in summary.values.items():
            class_id = self._decode_value(value, threshold)
            if class_id is None:
                raise PictureError(
                    f"{summary.format.path} holds {self._describe_value(value)}, "
                    f"unknown to '{self.label_set.name}'."
                )
            table[code] = class_id
        return table

    def describe(self) -> str:
        """Describe the encoding.

        Returns:
            A phrase that completes the sentence "The masks are read as ...".
        """
        first, last = ([*self.label_set.classes][index] for index in (0, -1))
        name = self.label_set.name
        void_ids = [str(stored) for stored, id in self._ids_by_number.items() if id == VOID]
        void = f"; {' and '.join(void_ids)} as void" if 0 < len(void_ids) < 4 else ""
        black = "" if BLACK in self.label_set.classes.values() else "; black as void"
        meanings = {
            "ids": f"grey levels or palette indices as the ids of '{name}'{void}",
            "grey": f"displayed grey levels as the ids of '{name}'{void}",
            "colours": f"the colours of '{name}'{black}",
            "binary": f"0 as '{first}', {self.foreground_level:g} as '{last}'",
            "alpha": f"transparent as '{first}', opaque as '{last}'",
        }
        return f"{self.encoding} ({meanings[self.encoding]})"

    def has_unrelated_palette(self, summary: MaskSummary) -> bool:
        """Check whether a mask has a stock palette, which contains class colours only by chance.

        Args:
            summary: The summary of the mask.

        Returns:
            True if the palette's colours do not denote classes.
        """
        palette = summary.format.palette
        class_colours = self._ids_by_colour.keys() - {BLACK}
        shared_count = len(class_colours.intersection(palette))
        if palette[:4] == _STOCK_PALETTE_PREFIX:
            return shared_count < len(class_colours)
        used_colours = {value.colour for value in summary.values.values()}
        unused_count = len(set(palette) - used_colours - self._ids_by_colour.keys())
        return unused_count >= _MIN_UNUSED_COLOUR_COUNT and 2 * shared_count < len(class_colours)

    @cached_property
    def _ids_by_number(self) -> Mapping[float, int]:
        return dict[float, int](self.label_set.get_stored_ids().items())

    @cached_property
    def _ids_by_colour(self) -> Mapping[Colour, int]:
        colours = self.label_set.classes.values()
        return {BLACK: VOID} | {colour: class_id for class_id, colour in enumerate(colours)}

    def _decode_value(self, value: MaskValue, threshold: float) -> int | None:
        match self.encoding:
            case "colours":
                colour = value.colour if value.alpha else BLACK
                return self._ids_by_colour.get(colour) if colour else None
            case "binary":
                is_exact = value.brightness in (0, self.foreground_level) and (
                    value.level is not None or not value.alpha
                )
                return int(value.brightness >= threshold) if is_exact or self.is_explicit else None
            case "alpha":
                is_exact = value.alpha in (0, 255)
                return int(value.alpha >= 128) if is_exact or self.is_explicit else None
        number = value.number if self.encoding == "ids" else value.level
        class_id = None if number is None else self._ids_by_number.get(number)
        if value.alpha or value.palette_index is not None:
            return class_id
        # A transparent pixel may mean void or the id under it.
        return VOID if self.is_explicit or class_id == VOID else None

    def _get_threshold(self, summary: MaskSummary) -> float:
        if self.encoding != "binary":
            return 0
        max_level = max(value.brightness for value in summary.values.values())
        if not summary.format.inexact_reason:
            return 0.5 if max_level == 1 else self.foreground_level / 2
        if 1 < max_level <= _MAX_LOSSY_ID_LEVEL and self.foreground_level <= _MAX_LOSSY_ID_LEVEL:
            raise PictureError(
                f"{summary.format.path} {summary.format.inexact_reason}, whose compression has "
                "destroyed the ids 0 and 1. Save the original masks as PNG."
            )
        return 127.5

    def _validate_summary(self, summary: MaskSummary) -> None:
        path, reason = summary.format.path, summary.format.inexact_reason
        if reason and not (self.is_explicit and self.encoding in ("binary", "alpha")):
            raise PictureError(f"{path} {reason}, so it can't hold exact class ids.")
        if self.is_explicit or self.encoding not in ("ids", "grey"):
            return
        values = summary.values.values()
        numbers = {value.number if self.encoding == "ids" else value.level for value in values}
        is_undecided = self.label_set.is_binary and not self.has_void_evidence
        if is_undecided and VOID in numbers and numbers <= {0, VOID}:
            raise PictureError(
                f"{path} holds 255 but not 1, so 255 may be void or the second class of "
                f"'{self.label_set.name}'."
            )
        if self.encoding == "ids" and summary.format.palette:
            self._validate_palette(summary)

    def _validate_palette(self, summary: MaskSummary) -> None:
        """Raise if the indices only enumerate class colours, as in an optimized PNG file."""
        class_ids = {
            (self._ids_by_colour.get(value.colour or BLACK), self._decode_value(value, 0))
            for value in summary.values.values()
            if value.colour != BLACK
        } - {(None, VOID)}
        has_class_colours = any(by_colour is not None for by_colour, _ in class_ids)
        agreement_count = sum(by_colour == by_index for by_colour, by_index in class_ids)
        has_conflict = has_class_colours and 2 * agreement_count <= len(class_ids)
        if has_conflict and not self.has_unrelated_palette(summary):
            raise PictureError(
                f"{summary.format.path} has a palette whose indices and colours denote "
                f"different classes of '{self.label_set.name}'."
            )

    def _describe_value(self, value: MaskValue) -> str:
        number = value.number if self.encoding == "ids" else value.level
        if value.alpha < 255 and value.palette_index is None and self.encoding != "colours":
            return f"pixels with the alpha {value.alpha}"
        if value.colour and (self.encoding == "colours" or number is None):
            return f"the colour {value.colour}"
        return f"the {'id' if self.encoding == 'ids' else 'value'} {number}"
