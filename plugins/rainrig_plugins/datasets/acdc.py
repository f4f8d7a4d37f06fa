"""ACDC, the Adverse Conditions Dataset with Correspondences, as its archives unpack."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from rainrig_core import CITYSCAPES, Dataset, MaskEncoding, Sample
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split
from rainrig_plugins.datasets.masks import LabelledSample
from rainrig_plugins.datasets.sibling_trees import (
    get_image_key,
    index_annotations,
    list_masks,
    select_masks,
)

_LAYOUT = Layout(
    "ACDC",
    (
        "rgb_anon/<weather>/<split>/<drive>/*_rgb_anon.png",
        "gt/<weather>/<split>/<drive>/*_gt_labelIds.png",
    ),
    ("rgb_anon",),
)
_ENDINGS = {
    "labels": "labelIds",
    "train_ids": "labelTrainIds",
    "colours": "labelColor",
    "invalid_ids": "invIds",
    "invalid_grey": "invGray",
}


class Acdc(Dataset):
    """ACDC: real rain, fog, snow or night, or the same places in normal weather."""

    label_set = CITYSCAPES
    root_variable = "ACDC_DATASET"
    terms = "ACDC, by Sakaridis, Dai and Van Gool, ETH Zurich: under the terms of its download."

    def __init__(
        self,
        *,
        root: Path,
        weather: Literal["rain", "fog", "snow", "night"] = "rain",
        reference: bool = False,
        splits: tuple[Split, ...] = ("train", "val"),
        unlabelled: bool = False,
        mask_encoding: MaskEncoding | None = None,
    ) -> None:
        self._root, self._weather, self._splits = root, weather, splits
        self._infix = "_ref" if reference else ""
        self._unlabelled, self._mask_encoding = unlabelled, mask_encoding

    def samples(self) -> Iterator[Sample]:
        self.strays, self.notes = [], []
        tree = DatasetTree(self._root, _LAYOUT)
        image_root, mask_root = tree.require_directory("rgb_anon"), tree.find_directory("gt")
        endings = {role: f"_gt{self._infix}_{name}.png" for role, name in _ENDINGS.items()}
        records = []
        for split in dict.fromkeys(self._splits):
            directory_id = f"{self._weather}/{split}{self._infix}"
            annotations = index_annotations(mask_root and mask_root / directory_id, endings)
            for path in tree.find_images(image_root / directory_id):
                key = get_image_key(image_root / directory_id, path, f"_rgb{self._infix}_anon")
                records.append((split, {"image": path} | annotations.pop(key, {})))
            self.strays += list_masks(annotations)
        reader = select_masks(self, [files for _, files in records], self._mask_encoding)
        samples = [
            LabelledSample(
                tree.get_id(files["image"]), split, files["image"].parent.name, files, reader
            )
            for split, files in records
        ]
        tree.require_labels(self, samples, unlabelled=self._unlabelled)
        yield from samples
