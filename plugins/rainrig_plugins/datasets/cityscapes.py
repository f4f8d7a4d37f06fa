"""Cityscapes, as its archives unpack."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from rainrig_core import CITYSCAPES, Dataset, Intrinsics, MaskEncoding, PictureError, Sample
from rainrig_plugins.datasets.annotation_files import read_text, translate_read_errors
from rainrig_plugins.datasets.cityscapes_sample import (
    INSTANCE_CLASSES,
    CityscapesSample,
    read_camera,
)
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import has_directory
from rainrig_plugins.datasets.masks import MaskReader
from rainrig_plugins.datasets.sibling_trees import (
    FilesByKey,
    get_image_key,
    index_annotations,
    list_masks,
    select_masks,
)
from rainrig_plugins.datasets.views import Views, describe_missing_view

_LAYOUT = Layout(
    "Cityscapes",
    (
        "leftImg8bit/<split>/<city>/*_leftImg8bit.png",
        "gtFine/<split>/<city>/*_gtFine_labelIds.png, or the same with gtCoarse",
    ),
    ("leftImg8bit", "leftImg8bit_sequence"),
)
_GROUND_TRUTH_ENDINGS = {
    "labels": "_labelIds.png",
    "train_ids": "_labelTrainIds.png",
    "instances": "_instanceIds.png",
    "colours": "_color.png",
    "polygons": "_polygons.json",
}
_ENDINGS_BY_TREE = {
    "gtFine": _GROUND_TRUTH_ENDINGS,
    "gtCoarse": {f"coarse_{role}": ending for role, ending in _GROUND_TRUTH_ENDINGS.items()},
    "disparity": {"disparity": ".png"},
    "camera": {"camera": ".json"},
    "vehicle": {"vehicle": ".json"},
    "timestamp": {"timestamp": ".txt"},
    "gtBbox3d": {"boxes": ".json"},
    "gtBboxCityPersons": {"person_boxes": ".json"},
}
_FRAME_RATE_HZ = 17


@dataclass
class _Frame:
    split: str
    key: str
    files: dict[str, Path]

    @property
    def recording(self) -> str:
        """The start of the name `<city>_<sequence>_<frame>`."""
        name = self.key.rpartition("/")[2]
        return name.rpartition("_")[0] or name

    @property
    def number(self) -> int:
        match = re.search(r"_(\d+)$", self.key)
        return int(match[1]) if match else 0


class Cityscapes(Dataset):
    """Cityscapes: both views, with fine or coarse labels, boxes, depth and sequences."""

    label_set = CITYSCAPES
    root_variable = "CITYSCAPES_DATASET"
    terms = (
        "Cityscapes, by Cordts et al.: non-commercial use. "
        "Neither it nor pictures made from it may be passed on."
    )

    def __init__(
        self,
        *,
        root: Path,
        splits: tuple[Literal["train", "train_extra", "val", "test"], ...] = ("train", "val"),
        views: Views = ("left",),
        sequences: bool = False,
        unlabelled: bool = False,
        mask_encoding: MaskEncoding | None = None,
    ) -> None:
        self._root, self._splits, self._views = root, splits, views
        self._tree_suffix = "_sequence" if sequences else ""
        self._unlabelled, self._mask_encoding = unlabelled, mask_encoding

    def samples(self) -> Iterator[Sample]:
        self.strays, self.notes, self.unused_files = [], [], {}
        tree = DatasetTree(self._root, _LAYOUT)
        if not tree.find_all_directories(name := f"leftImg8bit{self._tree_suffix}"):
            raise tree.create_error(f"it has no directory {name}")
        frames = [
            frame
            for split in dict.fromkeys(self._splits)
            for frame in self._list_frames(tree, split)
        ]
        # The test split's masks are there, but hold nothing that is evaluated.
        labelled_files = [frame.files for frame in frames if frame.split != "test"]
        reader = select_masks(self, labelled_files, self._mask_encoding)
        has_instances = any("instances" in files for files in labelled_files)
        self.box_classes = list(INSTANCE_CLASSES.values()) if has_instances else []
        samples = [
            sample
            for snippet in _group_snippets(frames)
            for sample in self._create_samples(tree, snippet, reader)
        ]
        tree.require_labels(self, samples, unlabelled=self._unlabelled)
        if any("disparity" in frame.files and "camera" not in frame.files for frame in frames):
            self.notes += ["Disparity gives no depth where its camera file is missing."]
        if "left" in self._views:
            yield from samples
        if "right" in self._views:
            yield from self._list_right_views(tree, frames, samples)

    def _list_frames(self, tree: DatasetTree, split: str) -> list[_Frame]:
        image_root = _find_split_directory(tree, f"leftImg8bit{self._tree_suffix}", split)
        if not image_root:
            return []
        annotations = self._index_annotations(tree, split)
        if not list_masks(annotations):
            for files in annotations.values():
                for role in ("labels", "train_ids"):
                    if path := files.pop(f"coarse_{role}", None):
                        files[role] = path
            if list_masks(annotations):
                self.notes = [*self.notes, f"The labels of {split} are gtCoarse's."]
        frames = []
        for path in tree.find_images(image_root):
            key = get_image_key(image_root, path, "_leftImg8bit")
            frames.append(_Frame(split, key, {"image": path} | annotations.pop(key, {})))
        self.strays = [*self.strays, *list_masks(annotations)]
        return frames

    def _index_annotations(self, tree: DatasetTree, split: str) -> FilesByKey:
        annotations: FilesByKey = {}
        for name, endings in _ENDINGS_BY_TREE.items():
            full_endings = {role: f"_{name}{ending}" for role, ending in endings.items()}
            for directory_name in dict.fromkeys([name, name + self._tree_suffix]):
                directory = _find_split_directory(tree, directory_name, split)
                for key, files in index_annotations(directory, full_endings).items():
                    annotations.setdefault(key, {}).update(files)
        return annotations

    def _create_samples(
        self, tree: DatasetTree, snippet: list[_Frame], reader: MaskReader
    ) -> Iterator[Sample]:
        # Only the annotated frame has a camera file.
        camera_files = [frame.files["camera"] for frame in snippet if "camera" in frame.files]
        intrinsics = self._read_intrinsics(camera_files[0]) if camera_files else None
        has_timestamps = len(snippet) > 1 and all("timestamp" in frame.files for frame in snippet)
        for frame in snippet:
            if camera_files:
                frame.files.setdefault("camera", camera_files[0])
            yield CityscapesSample(
                tree.get_id(frame.files["image"]),
                frame.split.removesuffix("_extra"),
                frame.recording,
                frame.files,
                MaskReader() if frame.split == "test" else reader,
                sequence=f"{frame.split}/{snippet[0].key}",
                timestamp_s=_read_timestamp_s(frame.files["timestamp"])
                if has_timestamps
                else (frame.number - snippet[0].number) / _FRAME_RATE_HZ,
                view="left",
                intrinsics=intrinsics,
            )

    def _read_intrinsics(self, path: Path) -> Intrinsics | None:
        try:
            return read_camera(path)[0]
        except PictureError:  # most runs don't need it, and `load_depth` reports the cause
            self.unused_files = {**self.unused_files, path: "not a valid camera file"}
            return None

    def _list_right_views(
        self, tree: DatasetTree, frames: list[_Frame], left_samples: list[Sample]
    ) -> Iterator[Sample]:
        name = f"rightImg8bit{self._tree_suffix}"
        directories: dict[str, Path | None] = {
            split: _find_split_directory(tree, name, split) for split in self._splits
        }
        for split in dict.fromkeys(frame.split for frame in frames if not directories[frame.split]):
            self.notes = [*self.notes, describe_missing_view(f"{name}/{split}")]
        for frame, sample in zip(frames, left_samples, strict=True):
            if directory := directories[frame.split]:
                path = directory / f"{frame.key}_rightImg8bit{frame.files['image'].suffix}"
                files = {"image": path} | {
                    role: frame.files[role]
                    for role in ("disparity", "camera")
                    if role in frame.files
                }
                yield replace(sample, id=tree.get_id(path), files=files, view="right")


def _find_split_directory(tree: DatasetTree, name: str, split: str) -> Path | None:
    """Return `<name>/<split>`. Splits may be in different wrapper directories."""
    parent = tree.find_directory(
        name, predicate=lambda path: has_directory(path) and has_directory(path / split)
    )
    return parent and parent / split


def _group_snippets(frames: list[_Frame]) -> Iterator[list[_Frame]]:
    """Yield the runs of consecutive frames. Most of a long recording is not published."""
    runs = groupby(
        enumerate(frames), lambda item: (item[1].split, item[1].recording, item[1].number - item[0])
    )
    return ([frame for _, frame in items] for _, items in runs)


def _read_timestamp_s(path: Path) -> float:
    with translate_read_errors(path):
        return int(read_text(path)) / 1e9
