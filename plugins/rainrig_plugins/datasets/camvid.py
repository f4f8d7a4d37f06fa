"""CamVid: the 11-class version made for SegNet, Kaggle's copy, and the original archives."""

import re
from collections.abc import Iterator
from pathlib import Path

from rainrig_core import Dataset, MaskEncoding, Sample, find_pictures
from rainrig_plugins.datasets.camvid_colours import CAMVID, CamVidColourSample
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split, has_directory
from rainrig_plugins.datasets.masks import LabelledSample, create_mask_reader, get_files, pair_masks

_STILLS = "701_StillsRaw_full"
_LAYOUT = Layout(
    "CamVid",
    (
        "<split>/*.png and <split>annot/*.png",
        "or <split>/*.png and <split>_labels/*_L.png",
        f"or {_STILLS}/*.png and LabeledApproved_full/*_L.png",
    ),
    ("train", "val", "test", _STILLS),
)
_FRAMES_PER_SCENE = 300  # ten seconds of a drive


class CamVid(Dataset):
    """CamVid, with masks of 11 class ids or of its 32 colours, which are grouped into those 11."""

    label_set = CAMVID
    root_variable = "CAMVID_DATASET"
    terms = (
        "CamVid, by Brostow, Fauqueur and Cipolla, in the version by Kendall et al.: "
        "non-commercial use."
    )

    def __init__(
        self,
        *,
        root: Path,
        splits: tuple[Split, ...] = ("train", "val"),
        unlabelled: bool = False,
        mask_encoding: MaskEncoding | None = None,
    ) -> None:
        self._root, self._splits = root, splits
        self._unlabelled, self._mask_encoding = unlabelled, mask_encoding

    def samples(self) -> Iterator[Sample]:
        self.strays, self.notes = [], []
        tree = DatasetTree(self._root, _LAYOUT)
        splits_by_image: dict[Path, str] = {}
        masks_by_image: dict[Path, Path] = {}
        for split, image_root, mask_root in self._list_directories(tree):
            image_paths = tree.find_images(image_root)
            splits_by_image |= {path: split or _get_standard_split(path) for path in image_paths}
            if mask_root and image_paths:
                mask_paths = [
                    path for path in find_pictures(mask_root) if image_root not in path.parents
                ]
                masks, strays = pair_masks(image_root, image_paths, mask_root, mask_paths)
                masks_by_image |= masks
                self.strays += strays
        colour_masks = set(filter(self._has_32_colours, masks_by_image.values()))
        if colour_masks:
            self.notes = ["The masks are read as CamVid's 32 colours, grouped into 11 classes."]
        other_masks = set(masks_by_image.values()) - colour_masks
        reader = create_mask_reader(self, CAMVID, other_masks, self._mask_encoding)
        samples: list[Sample] = []
        for path, split_name in splits_by_image.items():
            drive, number = _parse_name(path)
            scene = drive and f"{drive}_{number // _FRAMES_PER_SCENE}"
            fields = tree.get_id(path), split_name, scene, get_files(path, masks_by_image)
            if split_name in self._splits:
                samples.append(
                    CamVidColourSample(*fields)
                    if masks_by_image.get(path) in colour_masks
                    else LabelledSample(*fields, reader)
                )
        tree.require_labels(self, samples, unlabelled=self._unlabelled)
        yield from samples

    def _list_directories(
        self, tree: DatasetTree
    ) -> Iterator[tuple[str | None, Path, Path | None]]:
        """Yield each split, or None for the original archives, with its images and masks."""
        if not tree.find_directory(*self._splits) and (stills := tree.find_directory(_STILLS)):
            masks = tree.find_paths("*_L.png")
            yield None, stills, masks[0].parent if masks else None
            return
        for split in dict.fromkeys(self._splits):
            image_root = tree.require_directory(split)
            mask_roots = (image_root.with_name(split + suffix) for suffix in ("annot", "_labels"))
            yield split, image_root, next(filter(has_directory, mask_roots), None)

    def _has_32_colours(self, mask_path: Path) -> bool:
        is_original = mask_path.stem.endswith("_L") and not mask_path.parent.name.endswith("annot")
        return is_original and not self._mask_encoding


def _parse_name(path: Path) -> tuple[str | None, int]:
    """Return the drive and the frame number."""
    match = re.fullmatch(r"(.+)_f?(\d+)", path.stem)
    return (match[1], int(match[2])) if match else (None, 0)


def _get_standard_split(path: Path) -> str:
    """Return the image's split in SegNet's version: 367 train, 101 val and 233 test images."""
    drive, number = _parse_name(path)
    if drive == "Seq05VD" or (drive == "0001TP" and number > 8520):
        return "test"
    return "val" if drive == "0016E5" and 7959 <= number <= 8159 else "train"
