"""Directory layouts that datasets share: splits, and sibling directories with paired files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from rainrig_core import InputError

Split = Literal["train", "val", "test"]

_SPLITS_BY_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SPLIT_WORD = f"({'|'.join(sorted(_SPLITS_BY_WORD, key=len, reverse=True))})"
_LEADING_SPLIT = re.compile(
    rf"{_SPLIT_WORD}(?:[\s._-]+|(?=\d|[a-z]?$|(?:data)?set|data|annot|im|label|mask))(.*)"
)
_TRAILING_SPLIT = re.compile(rf"(.+?)[\s._-]+{_SPLIT_WORD}")
_NEUTRAL_WORD = re.compile(r"|\d{4}|set|data|dataset|split")

IMAGE_DIRECTORIES = ("images", "pictures", "img", "image", "imgs", "img_dir", "jpegimages", "rgb")


def require_directory(root: Path, subdirectory: str, dataset: str) -> Path:
    """Return `root / subdirectory`, or raise `InputError` naming `dataset` if it is missing."""
    if not has_directory(root):
        raise InputError(f"The root of {dataset}, {root}, is not a directory.")
    if not has_directory(root / subdirectory):
        raise InputError(
            f"{root} is not the root of {dataset}: it has no directory {subdirectory}."
        )
    return root / subdirectory


def has_directory(path: Path) -> bool:
    """Like `is_dir`, but raise for a dangling symlink, whose files would be missing unnoticed."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a dangling symlink to {path.readlink()}.")
    return path.is_dir()


def get_relative_id(root: Path, path: Path) -> str:
    # `relative_to` takes a second for every 100,000 images.
    return "/".join(path.parts[len(root.parts) :])


def get_parent_id(file_id: str) -> str:
    return file_id.rpartition("/")[0]


def list_ancestor_ids(file_id: str) -> Iterator[str]:
    """Yield the directories that contain the file, from its parent to the root, which is ""."""
    while file_id:
        yield (file_id := get_parent_id(file_id))


def parse_directory_name(name: str) -> tuple[str | None, str]:
    """Return the split that `name` starts or ends with, and the rest: ("val", "masks")."""
    name = name.lower()
    if match := _LEADING_SPLIT.fullmatch(name):
        return _SPLITS_BY_WORD[match[1]], match[2]
    if match := _TRAILING_SPLIT.fullmatch(name):
        return _SPLITS_BY_WORD[match[2]], match[1]
    return None, name


def find_split(file_id: str) -> str | None:
    """Return the last split that a word in the path names, as in `instances_val2017`."""
    words = re.findall(r"[a-z]+", file_id.lower())
    return next(filter(None, map(_SPLITS_BY_WORD.get, reversed(words))), None)


class DirectoryTree:
    """The directories that contain some files. Ids are POSIX paths below the root."""

    def __init__(self, file_ids: Iterable[str]) -> None:
        self.children: dict[str, set[str]] = defaultdict(set)
        for parent_id in set(map(get_parent_id, file_ids)) - {""}:
            parts = parent_id.split("/")
            for depth, name in enumerate(parts):
                self.children["/".join(parts[:depth])].add(name)
        self._splits: dict[tuple[str, Sequence[str]], str | None] = {}
        self._splits_by_child: dict[tuple[str, Sequence[str]], dict[str, str]] = {}

    def get_split(
        self, directory_id: str, roles: tuple[str, ...] = IMAGE_DIRECTORIES
    ) -> str | None:
        """Return the split that the path names. `roles` may be joined to it: `train_images`.

        Below the top level, a split needs another one beside it, since `train` is also a class.
        """
        if (key := (directory_id, roles)) not in self._splits:
            self._splits[key] = self._find_split(directory_id.split("/"), roles)
        return self._splits[key]

    def find_siblings(self, role_pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield the sibling directories named by a pair of roles, each first one only once."""
        roles = {role for pair in role_pairs for role in pair}
        for parent_id, names in sorted(self.children.items()):
            prefix = f"{parent_id}/" * bool(parent_id)
            directories = {
                (None, name.lower()) if name.lower() in roles else parse_directory_name(name): name
                for name in sorted(names)
            }
            for (split, role), name in directories.items():
                partners = (
                    directories.get((split, second))
                    for first, second in role_pairs
                    if first == role
                )
                if partner := next(filter(None, partners), None):
                    yield prefix + name, prefix + partner

    def _find_split(self, parts: list[str], roles: tuple[str, ...]) -> str | None:
        is_top_level = True
        for depth, name in enumerate(parts):
            splits = self._get_child_splits("/".join(parts[:depth]), roles)
            if name in splits and (is_top_level or len(set(splits.values())) > 1):
                return splits[name]
            is_top_level = is_top_level and name.lower() in roles
        return None

    def _get_child_splits(self, parent_id: str, roles: tuple[str, ...]) -> dict[str, str]:
        if (key := (parent_id, roles)) not in self._splits_by_child:
            parsed = {name: parse_directory_name(name) for name in self.children.get(parent_id, ())}
            self._splits_by_child[key] = {
                name: split
                for name, (split, rest) in parsed.items()
                if split and (rest in roles or _NEUTRAL_WORD.fullmatch(rest))
            }
        return self._splits_by_child[key]
