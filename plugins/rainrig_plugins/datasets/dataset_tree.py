"""Locating a dataset's directories below the `root` that the user gave, however it was unpacked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from rainrig_core import Dataset, InputError, Sample, find_pictures
from rainrig_plugins.datasets.directory_layouts import (
    get_relative_id,
    has_directory,
    require_directory,
)

_MAX_WRAPPER_DEPTH = 2
_MAX_ANCESTOR_COUNT = 3
_MAX_EXAMPLE_COUNT = 12
_MAX_EXAMPLE_DEPTH = 8
_SYSTEM_PREFIXES = (".", "__MACOSX", "@eaDir", "lost+found", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Layout:
    """The directory layout of a public dataset or annotation format."""

    name: str
    expected_paths: tuple[str, ...]
    """Path templates for error messages."""
    markers: tuple[str, ...] = ()
    """Glob patterns, one of which matches in the dataset's root."""
    weak_markers: tuple[str, ...] = ()
    """Patterns that are too common to identify a directory above the given root."""

    def create_error(self, root: Path, problem: str) -> InputError:
        """Return an error that states `problem`, and shows what was expected and what was found."""
        found_paths = list(islice(_list_example_paths(root), _MAX_EXAMPLE_COUNT + 1))
        found_paths[_MAX_EXAMPLE_COUNT:] = ["..."] * (len(found_paths) > _MAX_EXAMPLE_COUNT)
        sections = {
            f"Expected for {self.name}:": self.expected_paths,
            "Found:": found_paths or ["nothing"],
        }
        lines = ("\n  ".join([title, *paths]) for title, paths in sections.items())
        return InputError("\n".join([problem, *lines]))

    def create_unlabelled_error(self, root: Path, image_count: int) -> InputError:
        return self.create_error(
            root,
            f"None of the {image_count:,} images in {root} has a label. Unpack the labels there "
            "too, or set `unlabelled: true` to use the images without them.",
        )


class DatasetTree:
    """The files of a dataset.

    Each archive may be in up to two wrapper directories, as graphical tools unpack them. If the
    given root is a subdirectory of the dataset, `root` is the dataset's own, and only the images
    in that subdirectory are listed.
    """

    def __init__(self, root: Path, layout: Layout) -> None:
        self._layout, self._given_root = layout, require_directory(root, ".", layout.name)
        self._set_root(root)
        self._scope: Path | None = None
        self._images: dict[Path, list[Path]] = {}
        if not any(self._match_by_depth([*layout.markers, *layout.weak_markers])):
            for ancestor in root.absolute().parents[:_MAX_ANCESTOR_COUNT]:
                if any(_match_pattern(ancestor, marker) for marker in layout.markers):
                    self._scope = root.absolute()
                    self._set_root(ancestor)
                    break
        # The root may be the first directory of a marker, such as `images` of `images/10k`.
        inner_root = self.root.absolute()
        if not (inner_root / inner_root.name).exists() and any(
            marker.startswith(f"{inner_root.name}/") and _match_pattern(inner_root.parent, marker)
            for marker in layout.markers
        ):
            self._scope = self._scope or (inner_root if self.find_images(inner_root) else None)
            self._set_root(inner_root.parent)

    def find_paths(self, pattern: str) -> list[Path]:
        """Return the matches of the glob `pattern` that are in the fewest wrapper directories."""
        return next(filter(None, self._match_by_depth([pattern])), [])

    def find_all_directories(self, *patterns: str) -> list[Path]:
        """Return the directories that match any of `patterns`, in any wrapper directory."""
        paths = chain.from_iterable(self._match_by_depth(patterns))
        return list(filter(has_directory, dict.fromkeys(paths)))

    def find_directory(
        self, *patterns: str, predicate: Callable[[Path], bool] = has_directory
    ) -> Path | None:
        """Return the outermost match that satisfies `predicate`. Earlier patterns win ties."""
        for paths in self._match_by_depth(patterns):
            match list(filter(predicate, paths)):
                case [directory]:
                    return directory
                case [first, second, *_]:
                    raise InputError(
                        f"Both {first} and {second} may be part of {self._layout.name}. "
                        "Set `root` to a directory that contains only one of them."
                    )
        return None

    def require_directory(self, name: str) -> Path:
        """Return the directory `name`, or raise `InputError` if there is none."""
        if directory := self.find_directory(name):
            return directory
        raise self.create_error(f"it has no directory {name}")

    def find_images(self, directory: Path) -> list[Path]:
        """List the images below `directory`, which may be absent, and below the given root."""
        if self._scope and self._scope.is_relative_to(directory):
            directory = self._scope
        elif self._scope and not directory.is_relative_to(self._scope):
            return []
        if directory not in self._images:
            self._images[directory] = find_pictures(directory) if has_directory(directory) else []
        return self._images[directory]

    def get_id(self, path: Path) -> str:
        return get_relative_id(self.root, path)

    def create_error(self, reason: str) -> InputError:
        """Return the error for a root that does not have the layout, for the given `reason`."""
        root = self._given_root
        return self._layout.create_error(
            root, f"{root} is not the root of {self._layout.name}: {reason}."
        )

    def require_labels(
        self, dataset: Dataset, samples: Sequence[Sample], *, unlabelled: bool
    ) -> None:
        """Raise `InputError` if there are no `samples`, or if none has a mask or boxes.

        Test splits are published without labels, and a stored run must still open.
        """
        if not samples:
            raise self.create_error("it has no image in the selected splits")
        samples = [sample for sample in samples if sample.split != "test"]
        if unlabelled or dataset.pinned_ids or not samples:
            return
        if any("labels" in sample.files for sample in samples):
            return
        # In reverse, because val's annotation file is smaller than train's.
        if all(sample.load_boxes() is None for sample in reversed(samples)):
            raise self._layout.create_unlabelled_error(self.root, len(samples))

    def _match_by_depth(self, patterns: Sequence[str]) -> Iterator[list[Path]]:
        """Yield the matches of each pattern in the root, and then at each wrapper depth."""
        for depth in range(_MAX_WRAPPER_DEPTH + 1):
            if depth == len(self._bases):
                children = (path for base in self._bases[-1] for path in _match_pattern(base, "*/"))
                self._bases.append(list(children))
            for glob in patterns:
                yield [path for base in self._bases[depth] for path in _match_pattern(base, glob)]

    def _set_root(self, root: Path) -> None:
        self.root = root
        self._bases = [[root]]
        """By wrapper depth, the directories in which patterns are matched."""


def _match_pattern(directory: Path, pattern: str) -> list[Path]:
    return sorted(
        path
        for path in directory.glob(pattern)
        if not any(name.startswith(_SYSTEM_PREFIXES) for name in path.parts[len(directory.parts) :])
    )


def _list_example_paths(root: Path) -> Iterator[str]:
    """Yield the first file of `root`, and one file for each of its subdirectories."""

    def find_example(directory: Path) -> str:
        for _ in range(_MAX_EXAMPLE_DEPTH):
            if not (entries := _match_pattern(directory, "*/") or _match_pattern(directory, "*")):
                break
            directory = entries[0]
        return get_relative_id(root, directory) + "/" * directory.is_dir()

    directories = _match_pattern(root, "*/")
    if files := sorted(set(_match_pattern(root, "*")) - set(directories)):
        yield files[0].name + f" ({len(files):,} files)" * (len(files) > 1)
    for directory in directories:
        children = _match_pattern(directory, "*/") if len(directories) <= 4 else []
        yield from map(find_example, children[:3] or [directory])
