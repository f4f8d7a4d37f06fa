"""Label sets, which define the class ids in a mask."""

from collections.abc import Mapping
from colorsys import hsv_to_rgb
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from rainrig_core.errors import InputError, PictureError
from rainrig_core.interfaces.mask_decoding import MaskDecoder
from rainrig_core.interfaces.mask_inference import infer_decoder
from rainrig_core.media import Array, Image
from rainrig_core.media.masks import VOID as VOID
from rainrig_core.media.masks import Colour, load_mask

_ENCODING_ARGUMENT = "`encoding='{}'` in `detect_mask_encoding`"


@dataclass(frozen=True)
class LabelSet:
    """Segmentation classes and their colours. A class id is its zero-based index in `classes`.

    Args:
        name: The name by which mappings and error messages refer to the label set.
        classes: The RGB colour of each class, by class name.
        mappings: For the name of another label set, a mapping from these class names to its class
            names. Unmapped classes become void.
        stored_ids: A mapping from the ids in mask files to class ids, if they differ.

    Raises:
        ValueError: The class count is not from 1 to 255.
    """

    name: str
    classes: Mapping[str, Colour]
    mappings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    stored_ids: Mapping[int, int] | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.classes) <= VOID:
            raise ValueError(f"A label set has 1 to {VOID} classes, not {len(self.classes)}.")

    @property
    def is_binary(self) -> bool:
        """Whether there are two classes with no declared ids, so that 255 may be the second."""
        return len(self.classes) == 2 and not self.stored_ids

    def get_stored_ids(self) -> Mapping[int, int]:
        """Return the mapping from the ids in mask files to class ids.

        Returns:
            The class id, or `VOID`, for each id that a file may contain.
        """
        return self.stored_ids or {number: number for number in (*range(len(self.classes)), VOID)}

    def get_class_id(self, class_name: str) -> int:
        """Look up a class by name.

        Args:
            class_name: A key of `classes`.

        Returns:
            The class id.

        Raises:
            ValueError: There is no such class.
        """
        return list(self.classes).index(class_name)

    def build_lookup_table(self, other: LabelSet) -> Image:
        """Build the table that converts these class ids to those of another label set.

        Args:
            other: The target label set.

        Returns:
            A `uint8` array of 256 entries, with `VOID` for unmapped classes.

        Raises:
            InputError: The classes differ, and `mappings` has no entry for `other`.
        """
        if list(self.classes) == list(other.classes):
            return np.arange(256, dtype=np.uint8)
        if other.name not in self.mappings:
            raise InputError(
                f"The label sets '{self.name}' and '{other.name}' differ, "
                f"and '{self.name}' declares no mapping to '{other.name}'."
            )
        table = np.full(256, VOID, np.uint8)
        for source_class, target_class in self.mappings[other.name].items():
            table[self.get_class_id(source_class)] = other.get_class_id(target_class)
        return table

    def intersect_labels(self, truth: LabelSet) -> tuple[LabelSet, Image, Image]:
        """Select the label set in which predictions are scored against the ground truth.

        Args:
            truth: The label set of the ground truth.

        Returns:
            The common label set, the lookup table to it from this label set, and that from `truth`.

        Raises:
            InputError: The classes differ, and neither label set declares a mapping to the other.
        """
        common = self if self.name in truth.mappings and truth.name not in self.mappings else truth
        return common, self.build_lookup_table(common), truth.build_lookup_table(common)

    def encode_stored_ids(self, ids: Image) -> Image:
        """Convert class ids to the ids that mask files store.

        Args:
            ids: A `uint8` array of class ids.

        Returns:
            A `uint8` array of stored ids, with the same shape.
        """
        table = np.arange(256, dtype=np.uint8)
        for stored_id, class_id in sorted((self.stored_ids or {}).items(), reverse=True):
            table[class_id] = stored_id if 0 <= stored_id < VOID else VOID
        return np.asarray(cv2.LUT(ids, table), np.uint8)

    def decode_stored_ids(self, ids: Array, source: object) -> Image:
        """Convert the ids that mask files store to class ids.

        Args:
            ids: An integer array of stored ids.
            source: The origin of `ids`, for error messages.

        Returns:
            A `uint8` array of class ids, with the same shape.

        Raises:
            PictureError: `ids` contains an unknown id.
        """
        stored_ids = self.get_stored_ids()
        if ids.dtype == np.uint8:
            table = np.array([stored_ids.get(number, -1) for number in range(256)], np.int16)
            class_ids = cv2.LUT(ids, table).reshape(ids.shape)
        else:
            numbers, indices = np.unique(ids, return_inverse=True)
            class_ids = np.array([stored_ids.get(number, -1) for number in numbers.tolist()])[
                indices
            ]
        if class_ids.min() < 0:
            unknown_id = ids[class_ids < 0].min()
            raise PictureError(f"{source} holds the id {unknown_id}, unknown to '{self.name}'.")
        return class_ids.astype(np.uint8)

    def colourize_ids(self, ids: Image) -> Image:
        """Convert class ids to class colours.

        Args:
            ids: An array of class ids, with shape (height, width).

        Returns:
            A `uint8` RGB image in which void pixels are black.
        """
        palette = np.zeros((256, 3), np.uint8)
        palette[: len(self.classes)] = list(self.classes.values())
        return palette.take(ids, axis=0)

    def read(self, path: Path) -> Image:
        """Read one mask and detect its encoding. For a dataset, use `detect_mask_encoding`.

        Args:
            path: The mask file.

        Returns:
            A `uint8` array of class ids.

        Raises:
            PictureError: The file is unreadable, has an unknown value, or has an ambiguous
                encoding.
        """
        mask = load_mask(path)
        summary = mask.compute_summary()
        decoder = infer_decoder(self, [summary], _ENCODING_ARGUMENT)
        if decoder.encoding == "binary" and any(value.level for value in summary.values.values()):
            raise PictureError(
                f"{path} alone does not show whether 255 is void or the second class of "
                f"'{self.name}'. Pass all the masks to `detect_mask_encoding`."
            )
        return decoder.decode_mask(mask, summary)

    def read_ids(self, path: Path) -> Image:
        """Read a mask of ids. A palette image is read by index, not by colour.

        Args:
            path: The mask file.

        Returns:
            A `uint8` array of class ids.

        Raises:
            PictureError: The file is unreadable or lossy, or contains an unknown id.
        """
        return MaskDecoder(self, "ids", is_explicit=True).read(path)

    def read_colours(self, path: Path) -> Image:
        """Read a mask of class colours, in which black is void.

        Args:
            path: The mask file.

        Returns:
            A `uint8` array of class ids.

        Raises:
            PictureError: The file is unreadable or lossy, or contains an unknown colour.
        """
        return MaskDecoder(self, "colours", is_explicit=True).read(path)


def generate_distinct_colours(count: int) -> list[Colour]:
    """Return `count` colours with hues a golden angle apart, cycling through three brightnesses."""
    colours = (
        hsv_to_rgb(0.618034 * index % 1, 0.8, 0.95 - 0.2 * (index % 3)) for index in range(count)
    )
    return [(round(255 * r), round(255 * g), round(255 * b)) for r, g, b in colours]


def colourize_ids(ids: Image, label_set: LabelSet | None) -> Image:
    """Convert `ids` to the colours of `label_set`, or to generated colours if it is None."""
    return (
        label_set.colourize_ids(ids)
        if label_set
        else np.array(generate_distinct_colours(256), np.uint8).take(ids, axis=0)
    )
