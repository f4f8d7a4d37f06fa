"""RaidaR, as it unpacks and as it is commonly repacked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from rainrig_core import Dataset, InputError, MaskEncoding, Sample, find_label_set, find_pictures
from rainrig_plugins.datasets.dataset_tree import Layout
from rainrig_plugins.datasets.directory_layouts import get_relative_id, require_directory
from rainrig_plugins.datasets.masks import LabelledSample, create_mask_reader

RAIDAR = find_label_set("raidar")

_LAYOUT = Layout(
    "RaidaR",
    (
        "<weather>/<8-digit id>.jpg, at any depth",
        "masks where the path says sseg, semantic, mask or label",
    ),
)
_MASK_WORDS = ("sseg", "semantic", "mask", "label")
_OTHER_WORDS = ("iseg", "instance")
_FRAMES_PER_SCENE = 100  # consecutive ids are frames of one drive


class Raidar(Dataset):
    """RaidaR: real rainy or sunny streets, with masks in Cityscapes' colours."""

    label_set = RAIDAR
    root_variable = "RAIDAR_DATASET"
    terms = (
        "RaidaR, by Jin et al., Simon Fraser University: under the terms given with its download."
    )

    def __init__(
        self,
        *,
        root: Path,
        weather: Literal["rainy", "sunny"] = "rainy",
        unlabelled: bool = False,
        mask_encoding: MaskEncoding | None = None,
    ) -> None:
        self._root, self._weather, self._unlabelled = root, weather, unlabelled
        self._mask_encoding = mask_encoding

    def samples(self) -> Iterator[Sample]:
        root = require_directory(self._root, ".", "RaidaR")
        other_weather = "sunny" if self._weather == "rainy" else "rainy"
        files: dict[str, dict[str, Path]] = {"image": {}, "labels": {}}
        unused_files = self.unused_files = {}
        self.notes = []
        for path in find_pictures(root):
            file_id, number = get_relative_id(root, path).lower(), path.stem[:8]
            if any(word in file_id for word in _OTHER_WORDS):
                continue  # instance masks are annotations, which are exported but never read
            if other_weather in file_id or not number.isdecimal():
                reason = (
                    f"{other_weather}; see `weather`"
                    if number.isdecimal()
                    else "not named by an id"
                )
                unused_files[path] = reason
                continue
            role = "labels" if any(word in file_id for word in _MASK_WORDS) else "image"
            if (duplicate := files[role].setdefault(number, path)) != path:
                raise InputError(f"{duplicate} and {path} have the same RaidaR id {number}.")
        images, masks = files.values()
        if not images:
            raise _LAYOUT.create_error(
                root,
                f"{root} is not the root of RaidaR: it has no {self._weather} image with an id.",
            )
        if images.keys().isdisjoint(masks) and not (self._unlabelled or self.pinned_ids):
            raise _LAYOUT.create_unlabelled_error(root, len(images))
        self.strays = [path for number, path in masks.items() if number not in images]
        reader = create_mask_reader(self, RAIDAR, masks.values(), self._mask_encoding)
        for number, path in sorted(images.items()):
            sample_files = {role: paths[number] for role, paths in files.items() if number in paths}
            if "labels" in sample_files or self._unlabelled or not masks:
                scene = str(int(number) // _FRAMES_PER_SCENE)
                yield LabelledSample(get_relative_id(root, path), None, scene, sample_files, reader)
            else:
                unused_files[path] = "without a mask; set `unlabelled: true` to use it"
