"""Samples whose labels are mask files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rainrig_core import (
    Dataset,
    Image,
    LabelSet,
    MaskDecoder,
    MaskEncoding,
    PictureError,
    Sample,
    detect_mask_encoding,
    pair_files,
)


@dataclass(frozen=True)
class MaskReader:
    """A dataset's decoder, or the reason why its masks have none."""

    decoder: MaskDecoder | None = None
    error_message: str | None = None

    def read_mask(self, path: Path) -> Image | None:
        if self.error_message:
            raise PictureError(self.error_message)
        return self.decoder.read(path) if self.decoder else None


@dataclass(frozen=True)
class LabelledSample(Sample):
    mask_reader: MaskReader = MaskReader()

    def labels(self) -> Image | None:
        return self.mask_reader.read_mask(self.files["labels"]) if "labels" in self.files else None


def create_mask_reader(
    dataset: Dataset,
    label_set: LabelSet | None,
    paths: Iterable[Path],
    encoding: MaskEncoding | None,
) -> MaskReader:
    """Detect the encoding of the masks `paths`, and state it in `dataset.notes`."""
    paths = list(paths)
    if label_set is None or not paths:
        return MaskReader()
    try:
        decoder = detect_mask_encoding(label_set, paths, encoding)
    except PictureError as error:
        if not dataset.pinned_ids:
            raise
        return MaskReader(error_message=str(error))  # a stored run must still open
    dataset.notes = [*dataset.notes, f"The masks are read as {decoder.describe()}."]
    return MaskReader(decoder)


def pair_masks(
    image_root: Path, image_paths: list[Path], mask_root: Path, mask_paths: list[Path]
) -> tuple[dict[Path, Path], list[Path]]:
    """Return the mask of each image that has one, and the masks that have no image."""
    masks_by_image = dict(pair_files(image_root, image_paths, mask_root, mask_paths).pairs)
    paired_masks = set(masks_by_image.values())
    return masks_by_image, [path for path in mask_paths if path not in paired_masks]


def get_files(image_path: Path, masks_by_image: dict[Path, Path]) -> dict[str, Path]:
    """Return the `files` of the sample for `image_path`."""
    mask_path = masks_by_image.get(image_path)
    return {"image": image_path} | ({"labels": mask_path} if mask_path else {})
