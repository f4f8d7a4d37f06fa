"""Ready-made directories of rainy and clean images."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rainrig_core import Dataset, Image, InputError, Sample, find_pictures, pair_by_name, read_image
from rainrig_plugins.datasets.dataset_tree import Layout
from rainrig_plugins.datasets.directory_layouts import (
    DirectoryTree,
    get_parent_id,
    get_relative_id,
    parse_directory_name,
    require_directory,
)

_DEFAULT_DIRECTORY_PAIRS = (
    ("rainy", "clean"),
    ("data", "gt"),
    ("rain", "norain"),
    ("input", "target"),
    ("input", "gt"),
    ("input", "groundtruth"),
    ("rain", "clean"),
    ("rain", "gt"),
    ("rainy", "gt"),
    ("lq", "gt"),
    ("drop", "clear"),
)
_DEFAULT_VAL = "test_a"
_BLUR = "blur"


@dataclass(frozen=True)
class BlurSample(Sample):
    """Raindrop Clarity's third image: the scene with no drops, at the rainy image's focus."""

    def passes(self) -> Mapping[str, bool]:
        return {**super().passes(), _BLUR: False}

    def frame(self, name: str) -> Image | None:
        return read_image(self.files[_BLUR]) if name == _BLUR else super().frame(name)


class PairsDataset(Dataset):
    """Rainy and clean images in two directories, paired by name. Qian's layout is one such."""

    def __init__(
        self,
        *,
        root: Path,
        folders: tuple[str, str] | None = None,
        val: str = _DEFAULT_VAL,
        terms: str = Dataset.terms,
    ) -> None:
        self._root, self._directory_names, self._val, self.terms = root, folders, val.lower(), terms
        self._roles = tuple(
            part
            for pair in ([folders] if folders else _DEFAULT_DIRECTORY_PAIRS)
            for name in pair
            for part in name.lower().split("/")
        )

    def samples(self) -> Iterator[Sample]:
        root = require_directory(self._root, ".", "the pairs dataset")
        paths = find_pictures(root)
        tree = DirectoryTree(get_relative_id(root, path) for path in paths)
        directory_pairs = self._find_directories(tree)
        pairings = [pair_by_name(*directories) for directories in directory_pairs]
        scenes, blurred_paths = _index_clarity(
            root, [] if self._directory_names else directory_pairs
        )
        pairs = [
            (get_relative_id(root, clean), rainy, clean)
            for pairing in pairings
            for rainy, clean in pairing.pairs
        ]
        splits, unscored = self._assign_splits(tree, {get_parent_id(pair[0]) for pair in pairs})
        self.strays = [path for pairing in pairings for path in pairing.strays]
        reasons = dict.fromkeys(paths, "outside the rainy and clean directories")
        samples = []
        for sample_id, rainy, clean in pairs:
            directory_id = get_parent_id(sample_id)
            if directory_id in unscored and sample_id not in self.pinned_ids:
                reason = f"in an unused set; to score it, set `val: {unscored[directory_id]}`"
                reasons[rainy] = reasons[clean] = reason
            else:
                files = {"image": clean, "rainy": rainy}
                if clean in blurred_paths:
                    files[_BLUR] = blurred_paths[clean]
                sample_type = BlurSample if _BLUR in files else Sample
                samples.append(
                    sample_type(sample_id, splits[directory_id], scenes.get(clean), files)
                )
        listed = {*self.strays, *(path for sample in samples for path in sample.files.values())}
        self.unused_files = {path: reason for path, reason in reasons.items() if path not in listed}
        yield from samples

    def _find_directories(self, tree: DirectoryTree) -> list[tuple[Path, Path]]:
        root, names = self._root, self._directory_names
        if names:
            parents = (root / parent_id for parent_id in sorted({"", *tree.children}))
            candidates = ((parent / names[0], parent / names[1]) for parent in parents)
            directories = [pair for pair in candidates if all(map(Path.is_dir, pair))]
        else:
            siblings = tree.find_siblings(_DEFAULT_DIRECTORY_PAIRS)
            directories = [(root / rainy, root / clean) for rainy, clean in siblings]
        if not directories:
            expected_names = map(" and ".join, [names] if names else _DEFAULT_DIRECTORY_PAIRS)
            raise Layout("pairs", tuple(expected_names)).create_error(
                root,
                f"Neither {root} nor its splits have a rainy and a clean directory. "
                "Name them with `folders: [RAINY, CLEAN]`.",
            )
        return directories

    def _assign_splits(
        self, tree: DirectoryTree, directory_ids: set[str]
    ) -> tuple[dict[str, str | None], dict[str, str]]:
        """Return each directory's split, and for those not used, the `val` that selects them."""
        splits = {id: tree.get_split(id, self._roles) for id in directory_ids}
        val_ids = {id for id in directory_ids if self._val in id.lower().split("/")}
        if not val_ids and self._val != _DEFAULT_VAL:
            raise InputError(
                f"`val` is '{self._val}', but {self._root} has no such directory of pairs."
            )
        # Sets with names of their own, such as test_b and Test100, are never pooled with others.
        held_out, others = {}, {}
        for directory_id in sorted(directory_ids - val_ids):
            split, name = _find_split_prefix(directory_id)
            if splits[directory_id] is None and split == "train":
                splits[directory_id] = split
            elif split and (splits[directory_id] is None or (val_ids and split == "val")):
                held_out[directory_id] = name
            elif splits[directory_id] is None and name.lower() not in self._roles:
                others[directory_id] = name
        splits |= dict.fromkeys(val_ids, "val")
        if held_out and {"val", "test"}.isdisjoint(splits.values()):
            if len(names := sorted(set(held_out.values()))) > 1:
                raise InputError(
                    f"{self._root} has several test sets: {', '.join(names)}. "
                    "Select one with `val`."
                )
            return splits | dict.fromkeys(held_out, parse_directory_name(names[0])[0]), others
        return splits, (held_out | others if any(splits.values()) else {})


def _index_clarity(
    root: Path, directory_pairs: list[tuple[Path, Path]]
) -> tuple[dict[Path, str], dict[Path, Path]]:
    """Return the scene and the `Blur` image of each `Clear` image of Raindrop Clarity.

    Its images of one scene are in one directory, and differ only in drops and focus.
    """
    scenes: dict[Path, str] = {}
    blurred_paths: dict[Path, Path] = {}
    for rainy_root, clean_root in directory_pairs:
        if rainy_root.name.lower() == "drop":
            scenes |= {
                path: get_relative_id(root, path.parent)
                for path in find_pictures(clean_root)
                if path.parent != clean_root
            }
            for blur_root in clean_root.parent.glob(_BLUR, case_sensitive=False):
                blurred_paths |= dict(pair_by_name(clean_root, blur_root).pairs)
    return scenes, blurred_paths


def _find_split_prefix(directory_id: str) -> tuple[str | None, str]:
    """Return the first split that the path mentions, and its directory; else the top one."""
    names = directory_id.split("/")
    named = ((parse_directory_name(name)[0], name) for name in names)
    return next(((split, name) for split, name in named if split), (None, names[0]))
