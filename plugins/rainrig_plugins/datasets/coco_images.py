"""Finding the directory that a COCO file's `file_name`s start from, which it does not state."""

from collections import Counter, defaultdict
from pathlib import Path
from unicodedata import normalize

from rainrig_core import InputError
from rainrig_plugins.datasets.dataset_tree import DatasetTree
from rainrig_plugins.datasets.directory_layouts import (
    IMAGE_DIRECTORIES,
    find_split,
    get_parent_id,
)


class ImageIndex:
    """The images of a dataset. Its ids start with a slash, and the root's id is empty."""

    def __init__(self, tree: DatasetTree) -> None:
        self._tree = tree
        self._paths = {self._get_id(path): path for path in tree.find_images(tree.root)}
        self._directories = set(map(get_parent_id, self._paths))
        self._ids_by_name = defaultdict(list)
        for file_id in self._paths:
            self._ids_by_name[file_id.rpartition("/")[2]].append(file_id)

    def list_directories(self, annotation_path: Path, split: str | None) -> set[str]:
        """Return the image directories, except those of other splits, whose names may repeat."""
        if split is None:
            return self._directories
        shared_names = set(self._get_id(annotation_path.parent).split("/"))

        def find_own_split(directory: str) -> str | None:
            return find_split("/".join(n for n in directory.split("/") if n not in shared_names))

        return {name for name in self._directories if find_own_split(name) in (split, None)}

    def locate_images(
        self, annotation_path: Path, split: str | None, file_names: dict[str, str]
    ) -> dict[str, Path]:
        """Return those of `file_names` that exist in the directory that has the most of them."""
        directories = self.list_directories(annotation_path, split)
        names = {
            key: normalize("NFC", name).replace("\\", "/").removeprefix("./")
            for key, name in file_names.items()
        }
        if not (counts := self._count_matches(names, directories)):  # paths on another machine
            names = {key: name.rpartition("/")[2] for key, name in names.items()}
            counts = self._count_matches(names, directories)
        ranks = {
            directory: (
                count,
                find_split(directory) == (split or find_split(annotation_path.stem)),
                (self._tree.root / directory[1:]).is_relative_to(annotation_path.parent),
                directory.rpartition("/")[2].lower() in IMAGE_DIRECTORIES,
            )
            for directory, count in counts.items()
        }
        if not ranks:
            return {}
        best, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
        if others and ranks[others[0]] == ranks[best]:
            raise InputError(
                f"The images of {annotation_path} are in both .{best} and .{others[0]}. "
                "Set `root` to one of them, and `annotations` to the file."
            )
        paths = {key: self._paths.get(f"{best}/{name}") for key, name in names.items()}
        return {key: path for key, path in paths.items() if path}

    def _count_matches(self, names: dict[str, str], directories: set[str]) -> Counter[str]:
        return Counter(
            file_id.removesuffix(f"/{name}")
            for name in names.values()
            for file_id in self._ids_by_name.get(name.rpartition("/")[2], ())
            if file_id.endswith(f"/{name}") and get_parent_id(file_id) in directories
        )

    def _get_id(self, path: Path) -> str:
        return normalize("NFC", f"/{self._tree.get_id(path)}")
