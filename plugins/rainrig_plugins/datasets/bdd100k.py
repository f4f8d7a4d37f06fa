"""BDD100K, as its archives unpack today and as they did in 2018 and 2020."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rainrig_core import Dataset, Detections, MaskEncoding, Sample, find_label_set, scan_directory
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split, has_directory
from rainrig_plugins.datasets.masks import LabelledSample, create_mask_reader
from rainrig_plugins.datasets.scalabel import DETECTION_CLASSES, TRACKING_CLASSES, read_boxes

BDD100K = find_label_set("bdd100k")

_IMAGE_TREES = ("10k", "100k", "track", "seg_track_20")
_LAYOUT = Layout(
    "BDD100K",
    (
        "10k/<split>/*.jpg and labels/<split>/*_train_id.png",
        "or 100k/<split>/*.jpg and 100k/<split>/*.json",
        "or images/<10k, 100k, track or seg_track_20>/<split>, and "
        "labels/<sem_seg, det_20 or box_track_20>",
    ),
    (*_IMAGE_TREES, "images/*"),
)
_VIDEO_NAME = r"[0-9a-f]{8}-[0-9a-f]{8}"
_TRACKING_RATE_HZ = 5
_MASK_PATTERNS = {
    "labels": re.compile(r"(?:.*/)?(?:sem_seg/masks/(.+)|(\w+/[^/]+)_train_id)\.png"),
    "colours": re.compile(r"(?:.*/)?(?:sem_seg/colormaps/(.+)|(\w+/[^/]+)_train_color)\.png"),
}
_TASKS_WITHOUT_BOXES = re.compile(r"(?<![a-z])((sem|ins|pan)_seg|drivable|lane|pose|info)(?![a-z])")


@dataclass(frozen=True)
class BddSample(LabelledSample):
    box_roles: tuple[str, ...] = ()
    """The keys of `files` that may have this image's boxes, in order of preference."""

    def load_boxes(self) -> Detections | None:
        results = (read_boxes(self.files[role], self.files["image"]) for role in self.box_roles)
        return next((detections for detections in results if detections is not None), None)


class Bdd100k(Dataset):
    """BDD100K: the 10k or 100k images or the tracking frames, with masks and boxes."""

    label_set = BDD100K
    root_variable = "BDD100K_DATASET"
    terms = "BDD100K, by Yu et al., UC Berkeley: educational, research and not-for-profit use."

    def __init__(
        self,
        *,
        root: Path,
        images: Literal["10k", "100k", "track", "seg_track_20"] | None = None,
        splits: tuple[Split, ...] = ("train", "val"),
        unlabelled: bool = False,
        mask_encoding: MaskEncoding | None = None,
    ) -> None:
        self._root, self._images, self._splits = root, images, splits
        self._unlabelled, self._mask_encoding = unlabelled, mask_encoding

    def samples(self) -> Iterator[Sample]:
        self.notes = []
        tree = DatasetTree(self._root, _LAYOUT)
        images = list(self._list_images(tree))
        masks, annotations = self._index_annotations(tree)
        records = [(split, path, masks.pop(f"{split}/{path.stem}", {})) for split, path in images]
        self.strays = [
            path
            for key, files in masks.items()
            if key.partition("/")[0] in self._splits
            for path in files.values()
        ]
        colour_masks = [files["colours"] for *_, files in records if files.keys() == {"colours"}]
        id_masks = [files["labels"] for *_, files in records if "labels" in files]
        id_reader = create_mask_reader(self, BDD100K, id_masks, self._mask_encoding)
        colour_reader = create_mask_reader(self, BDD100K, colour_masks, "colours")
        samples = []
        for split, path, mask_files in records:
            has_only_colours = mask_files.keys() == {"colours"}
            frame = re.fullmatch(rf"{re.escape(path.parent.name)}-(\d+)", path.stem)
            # An annotation file is named for its image, its video or its whole split.
            files = {"image": path}
            for key in (path.stem, path.parent.name, split):
                files |= annotations.get(str(key), {})
            samples.append(
                BddSample(
                    tree.get_id(path),
                    split,
                    path.stem.partition("-")[0],
                    files | ({"labels": mask_files["colours"]} if has_only_colours else mask_files),
                    colour_reader if has_only_colours else id_reader,
                    _list_box_roles(files, is_video_frame=bool(frame)),
                    sequence=path.parent.name if frame else None,
                    timestamp_s=(int(frame[1]) - 1) / _TRACKING_RATE_HZ if frame else None,
                )
            )
        tree.require_labels(self, samples, unlabelled=self._unlabelled)
        classes = TRACKING_CLASSES if samples[0].sequence else DETECTION_CLASSES
        self.box_classes = classes if any(sample.box_roles for sample in samples) else ()
        yield from samples

    def _list_images(self, tree: DatasetTree) -> Iterator[tuple[Split | None, Path]]:
        def has_images(directory: Path) -> bool:  # today's labels have a `100k` directory too
            return has_directory(directory) and any(
                map(tree.find_images, self._list_split_directories(directory))
            )

        names = [self._images] if self._images else _IMAGE_TREES
        patterns = [*(f"images/{name}" for name in names), *["images"] * (not self._images), *names]
        image_root = tree.find_directory(*patterns, predicate=has_images)
        if not image_root:
            raise tree.create_error(
                f"it has no directory {', '.join(dict.fromkeys(patterns[-len(names) - 1 :]))} "
                f"with images in {' or '.join(self._splits)}"
            )
        for directory, split in self._list_split_directories(image_root).items():
            yield from ((split, path) for path in tree.find_images(directory))

    def _list_split_directories(self, image_root: Path) -> dict[Path, Split | None]:
        """Return the directories of the splits, and those of videos that are in no split."""
        videos = [path for path in image_root.iterdir() if re.fullmatch(_VIDEO_NAME, path.name)]
        return {image_root / split: split for split in self._splits} | dict.fromkeys(sorted(videos))

    def _index_annotations(
        self, tree: DatasetTree
    ) -> tuple[dict[str, dict[str, Path]], dict[str, dict[str, Path]]]:
        """Return the masks by `<split>/<name>`, and other files by the name that they annotate."""
        masks: dict[str, dict[str, Path]] = defaultdict(dict)
        annotations: dict[str, dict[str, Path]] = defaultdict(dict)
        for path in self._list_annotation_files(tree):
            file_id = tree.get_id(path)
            for role, pattern in _MASK_PATTERNS.items():
                if match := pattern.fullmatch(file_id):
                    masks[match[1] or match[2]][role] = path
                    break
            else:
                if (
                    path.suffix == ".json"
                    and (split := path.stem.rpartition("_")[2]) in self._splits
                ):
                    annotations[split][file_id] = path
                else:
                    annotations[path.stem][file_id.rpartition("/")[0] + path.suffix] = path
        return masks, annotations

    def _list_annotation_files(self, tree: DatasetTree) -> list[Path]:
        label_directories = tree.find_all_directories("*labels")
        # Today's JSON files unpack into the same directories as the images.
        image_directories = [
            directory
            for directory in tree.find_all_directories("100k", "10k")
            if directory.parent.name != "images"
        ]
        self.unused_files, paths = {}, []
        for directory in (*label_directories, *image_directories):
            files, errors = scan_directory(directory)
            if directory in label_directories:
                self.unused_files |= dict.fromkeys(errors, "a dangling symlink, or unreadable")
            paths += [
                path for path in files if directory in label_directories or path.suffix == ".json"
            ]
        return paths


def _list_box_roles(files: dict[str, Path], *, is_video_frame: bool) -> tuple[str, ...]:
    """Return the roles of the JSON files that may have boxes, with 2020's revision first."""
    roles = [
        role
        for role, path in files.items()
        if path.suffix == ".json"
        and not _TASKS_WITHOUT_BOXES.search("/".join(role.split("/")[-3:]))
        and (path.stem == files["image"].parent.name or not is_video_frame)
    ]
    return tuple(sorted(roles, key=lambda role: not re.search("det_20|box_track_20", role)))
