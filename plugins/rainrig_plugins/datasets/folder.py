"""Any directory of images, with masks if it has them."""

import fnmatch
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from pydantic import FiniteFloat, PositiveFloat

from rainrig_core import (
    DEFAULT_RANGE_M,
    Dataset,
    InputError,
    Intrinsics,
    Labels,
    MaskEncoding,
    Sample,
    find_label_set,
    find_pictures,
    select_annotations,
)
from rainrig_plugins.datasets.data_maps import MASK_KIND, find_data_maps
from rainrig_plugins.datasets.dataset_tree import Layout
from rainrig_plugins.datasets.depth_directory import (
    DEPTH_SUFFIXES,
    DepthFormat,
    DepthSample,
    list_depth_maps,
    pair_depth_maps,
)
from rainrig_plugins.datasets.directory_layouts import (
    IMAGE_DIRECTORIES,
    DirectoryTree,
    get_parent_id,
    get_relative_id,
    list_ancestor_ids,
    require_directory,
)
from rainrig_plugins.datasets.masks import create_mask_reader, get_files, pair_masks
from rainrig_plugins.datasets.numbered_frames import assign_timestamps

_MASK_DIRECTORIES = (
    "annotations",
    "labels",
    "masks",
    "label",
    "mask",
    "annot",
    "ann_dir",
    "segmentationclass",
)
# The empty role is a directory named only by its split: `train` beside `train_labels`.
_DIRECTORY_PAIRS = list(product([*IMAGE_DIRECTORIES, ""], _MASK_DIRECTORIES))
_VIDEO_HINT = "Footage needs the dataset `video`; in a run, add --set dataset.use=video."

_Files = dict[str, Path]
"""By id."""


class FolderDataset(Dataset):
    """The photographs below a directory, in the splits that its subdirectories name."""

    def __init__(
        self,
        *,
        root: Path,
        labels: Labels | None = None,
        masks: Path | None = None,
        mask_encoding: MaskEncoding | None = None,
        include: tuple[str, ...] | str = (),
        exclude: tuple[str, ...] | str = (),
        detect_data_maps: bool = True,
        depth: Path | None = None,
        depth_unit_m: PositiveFloat | None = None,
        depth_range_m: tuple[float, float] = DEFAULT_RANGE_M,
        intrinsics: tuple[PositiveFloat, PositiveFloat, FiniteFloat, FiniteFloat] | None = None,
        fps: PositiveFloat | None = None,
        terms: str = Dataset.terms,
    ) -> None:
        if (masks or mask_encoding) and not labels:
            raise ValueError("`masks` and `mask_encoding` need `labels`, the masks' label set")
        if depth_unit_m and not depth:
            raise ValueError("`depth_unit_m` needs `depth`, the directory of depth maps")
        self._depth_root, self._fps = depth, fps
        self._depth_format = DepthFormat(depth_unit_m, depth_range_m) if depth else None
        self._intrinsics = Intrinsics(*intrinsics) if intrinsics else None
        self._root, self._mask_root, self.terms = root, masks, terms
        self._mask_encoding, self._detect_data_maps = mask_encoding, detect_data_maps
        self._include, self._exclude = (
            [patterns] if isinstance(patterns, str) else patterns for patterns in (include, exclude)
        )
        self.label_set = find_label_set(labels) if labels else None
        self._unused_files: dict[Path, str] = {}

    def samples(self) -> Iterator[Sample]:
        if self._root.is_file():
            raise InputError(f"{self._root} is not a directory. {_VIDEO_HINT}")
        root = require_directory(self._root, ".", "the folder dataset")
        depth_paths = list_depth_maps(root, self._depth_root) if self._depth_root else []
        other_paths = set(depth_paths)
        files = {
            get_relative_id(root, path): path
            for path in find_pictures(root)
            if path not in other_paths
        }
        if not files:
            raise InputError(f"There are no images in {root}. {_VIDEO_HINT}")
        self.unused_files = self._unused_files = {}
        self.strays, self.notes = [], []
        tree = DirectoryTree(files)
        images, masks_by_image = self._pair_with_masks(files, tree)
        if self.label_set and not masks_by_image and not self.pinned_ids:
            raise InputError(
                f"No image in {root} has a mask of the same name, beside it or in a `masks` "
                "directory beside `images`. Give the directory of masks as `masks:`."
            )
        reader = create_mask_reader(
            self, self.label_set, masks_by_image.values(), self._mask_encoding
        )
        depth_maps = self._pair_with_depth([*images.values()], depth_paths)
        timestamps = assign_timestamps(images, self._fps) if self._fps else {}
        for file_id, path in images.items():
            sequence, timestamp_s = timestamps.get(file_id, (None, None))
            yield DepthSample(
                file_id,
                tree.get_split(get_parent_id(file_id)),
                sequence,
                get_files(path, masks_by_image)
                | ({"depth": depth_maps[path]} if path in depth_maps else {}),
                reader,
                self._depth_format,
                sequence=sequence,
                timestamp_s=timestamp_s,
                intrinsics=self._intrinsics,
            )

    def _pair_with_depth(self, image_paths: list[Path], paths: list[Path]) -> dict[Path, Path]:
        if not self._depth_root:
            return {}
        depth_maps = pair_depth_maps(self._root, image_paths, self._depth_root, paths)
        if not depth_maps and not self.pinned_ids:
            raise Layout(
                "`depth`", (f"{image_paths[0].stem} with one of {', '.join(DEPTH_SUFFIXES)}",)
            ).create_error(
                self._depth_root,
                f"No image in {self._root} has a depth map of the same name in {self._depth_root}.",
            )
        self.strays = [*self.strays, *sorted(set(paths) - set(depth_maps.values()))]
        if missing_count := len(image_paths) - len(depth_maps):
            self.notes = [*self.notes, f"{missing_count:,} images have no depth map."]
        return depth_maps

    def _pair_with_masks(
        self, files: _Files, tree: DirectoryTree
    ) -> tuple[_Files, dict[Path, Path]]:
        """Return the photographs, and the mask of each one that has any."""
        root = self._root
        if self._mask_root:
            mask_paths = find_pictures(require_directory(self._mask_root, ".", "the masks"))
            known_masks = set(mask_paths) if self._mask_root != root else set()
            files = {file_id: path for file_id, path in files.items() if path not in known_masks}
        directory_pairs = {} if self._mask_root else dict(tree.find_siblings(_DIRECTORY_PAIRS))
        by_directory = _group_by_directory(files, {*directory_pairs, *directory_pairs.values()})
        for mask_directory in directory_pairs.values():
            for file_id in by_directory[mask_directory]:
                if file_id not in self.pinned_ids:
                    files.pop(file_id, None)
        images, detected_masks = self._select_photographs(files, tree, directory_pairs)
        if self._mask_root and self._mask_root != root:
            sources = [(root, [*images.values()], self._mask_root, mask_paths)]
        elif directory_pairs:
            sources = [
                (
                    root / image_directory,
                    [
                        path
                        for file_id, path in by_directory[image_directory].items()
                        if file_id in images
                    ],
                    root / mask_directory,
                    [*by_directory[mask_directory].values()],
                )
                for image_directory, mask_directory in directory_pairs.items()
            ]
        else:
            sources = [(root, [*images.values()], root, detected_masks)] if self.label_set else []
        masks_by_image: dict[Path, Path] = {}
        for source in sources:
            masks_by_image |= self._pair_directories(*source)
        for path in masks_by_image.values():
            self._unused_files.pop(path, None)
        return images, masks_by_image

    def _pair_directories(
        self, image_root: Path, image_paths: list[Path], mask_root: Path, mask_paths: list[Path]
    ) -> dict[Path, Path]:
        label_ids = not self.label_set or bool(self.label_set.stored_ids)
        mask_paths = select_annotations(mask_paths, label_ids=label_ids)
        is_excluded = _compile_patterns(self._exclude).match
        excluded = {path for path in mask_paths if is_excluded(_normalize_id(self._root, path))}
        self._unused_files |= dict.fromkeys(sorted(excluded), "matched by `exclude`")
        mask_paths = [path for path in mask_paths if path not in excluded]
        masks_by_image, strays = pair_masks(image_root, image_paths, mask_root, mask_paths)
        if self._include or self._exclude:
            self._unused_files |= dict.fromkeys(strays, "a mask whose image is absent or excluded")
        else:
            self.strays = [
                *self.strays,
                *(path for path in strays if path not in self._unused_files),
            ]
        return masks_by_image

    def _select_photographs(
        self, files: _Files, tree: DirectoryTree, directory_pairs: dict[str, str]
    ) -> tuple[_Files, list[Path]]:
        """Return the photographs and the masks among `files`; record the rest in `unused_files`."""
        reasons = self._apply_patterns(files)
        candidates = {file_id: path for file_id, path in files.items() if path not in reasons}
        kinds = find_data_maps(candidates) if self._detect_data_maps else {}
        if not self._include:
            outside_ids = _find_outside_ids(candidates, tree, directory_pairs)
            reason = "beside the `images` directory, not in it; select it with `include`"
            reasons |= {files[file_id]: reason for file_id in outside_ids}
        reasons |= {path: f"{kind}, not a photograph" for path, kind in kinds.items()}
        images = {
            file_id: path
            for file_id, path in files.items()
            if path not in reasons or file_id in self.pinned_ids
        }
        if not images:
            path, reason = next(iter(reasons.items()), (self._root, "a directory of masks"))
            raise InputError(
                f"No image in {self._root} is left: {path} is {reason}. "
                "Check `include` and `exclude`, or set `detect_data_maps: false`."
            )
        used_paths = set(images.values())
        self._unused_files |= {
            path: reason for path, reason in reasons.items() if path not in used_paths
        }
        return images, [
            path for path, kind in kinds.items() if kind == MASK_KIND and path not in used_paths
        ]

    def _apply_patterns(self, files: _Files) -> dict[Path, str]:
        """Return the files that `include` and `exclude` reject, with the reason."""
        if not self._include and not self._exclude:
            return {}
        names = {path: _normalize_id(self._root, path) for path in files.values()}
        for pattern in self._include:
            if not any(map(_compile_patterns([pattern]).match, names.values())):
                raise InputError(
                    f"The `include` pattern '{pattern}' matches no image in {self._root}."
                )
        is_included = _compile_patterns(self._include or ["*"]).match
        is_excluded = _compile_patterns(self._exclude).match
        return {
            path: "matched by `exclude`" if is_excluded(name) else "not matched by `include`"
            for path, name in names.items()
            if is_excluded(name) or not is_included(name)
        }


def _normalize_id(root: Path, path: Path) -> str:
    is_inside = path.parts[: len(root.parts)] == root.parts
    return unicodedata.normalize(
        "NFC", f"/{get_relative_id(root, path) if is_inside else path.name}"
    )


def _compile_patterns(patterns: Sequence[str]) -> re.Pattern[str]:
    """As in .gitignore, a pattern with no inner slash matches a name at any depth."""
    expressions = []
    for pattern in patterns:
        text = unicodedata.normalize("NFC", pattern).replace("\\", "/").rstrip("/")
        anchored = "/" + text.removeprefix("./").lstrip("/") if "/" in text else f"*/{text}"
        variants = {anchored, anchored.replace("/**/", "/")}
        expressions += [
            fnmatch.translate(variant + tail) for variant in variants for tail in ("", "/*")
        ]
    return re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)


def _group_by_directory(files: _Files, directory_ids: set[str]) -> dict[str, _Files]:
    """Assign each file to the innermost of `directory_ids` that contains it, if any."""
    groups: dict[str, _Files] = defaultdict(dict)
    for file_id, path in files.items() if directory_ids else ():
        if directory_id := next(
            filter(directory_ids.__contains__, list_ancestor_ids(file_id)), None
        ):
            groups[directory_id][file_id] = path
    return groups


def _find_outside_ids(
    files: _Files, tree: DirectoryTree, directory_pairs: dict[str, str]
) -> list[str]:
    """Return the files beside an image directory, such as previews, but not other splits."""
    parent_splits = {
        parent: tree.get_split(parent) for parent in map(get_parent_id, directory_pairs)
    }

    def is_outside(file_id: str) -> bool:
        for directory_id in list_ancestor_ids(file_id):
            if directory_id in directory_pairs:
                return False
            if directory_id in parent_splits:
                return tree.get_split(get_parent_id(file_id)) == parent_splits[directory_id]
        return False

    return [*filter(is_outside, files)] if directory_pairs else []
