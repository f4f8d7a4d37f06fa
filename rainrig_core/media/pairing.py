"""Pairing the files of two directories by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rainrig_core.errors import InputError
from rainrig_core.media.files import IMAGE_SUFFIXES, find_pictures

# The affixes that datasets and tools use to mark a file's role in a pair.
_ROLE = re.compile(
    r"[_-](rain|rainy|derained|clean|clear|gt|norain|leftimg8bit|input|target|pred|prediction"
    r"|(gt(fine|coarse)_)?(label(train)?ids|color)|masks?|labels?|s?seg|segmentation"
    r"|train_(id|color)|l)$|(?<![^/])(no)?rain-(?=[^/]*$)"
)
_INNER_SUFFIX = re.compile(f"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\\.png$")
_CITYSCAPES_ANNOTATION = re.compile(
    r"(.*_gt(?:Fine|Coarse))_(labelIds|labelTrainIds|color|instanceIds|instanceTrainIds)\.png"
)


class Pairing(NamedTuple):
    pairs: list[tuple[Path, Path]]
    strays: list[Path]
    """The unpaired images of both directories."""


def pair_by_name(first: Path, second: Path) -> Pairing:
    """Pair the images below two directories, with the rules of `pair_files`.

    Args:
        first: The directory of the first image of each pair.
        second: The directory of the second image of each pair.

    Returns:
        A named tuple of `pairs`, the sorted pairs of paths, and `strays`, the unpaired paths.

    Raises:
        InputError: Two files match the same file, or a directory is unreadable.
    """
    return pair_files(
        first,
        select_annotations(find_pictures(first)),
        second,
        select_annotations(find_pictures(second)),
    )


def select_annotations(paths: Iterable[Path], *, label_ids: bool = True) -> list[Path]:
    """Keep only one of the annotation types that Cityscapes stores in the same directory.

    Args:
        paths: The files to filter. Files that are not Cityscapes annotations are all kept.
        label_ids: Whether to prefer `labelIds` to `labelTrainIds`. The fallbacks are the other
            type, and then `color`.

    Returns:
        The remaining paths, in their original order.
    """
    types = {path: _CITYSCAPES_ANNOTATION.fullmatch(path.name) for path in paths}
    present = {match[2] for match in types.values() if match}
    id_types = ("labelIds", "labelTrainIds") if label_ids else ("labelTrainIds", "labelIds")
    selected = next((name for name in (*id_types, "color") if name in present), None)
    return [path for path, match in types.items() if not match or match[2] == selected]


def pair_files(
    first: Path, first_paths: Sequence[Path], second: Path, second_paths: Sequence[Path]
) -> Pairing:
    """Pair two lists of files by name.

    Names are compared in stages: the full relative path, then without the suffix, then without an
    ending such as `_rain`, and last, if one side is flat, without directories.

    Args:
        first: The directory that contains `first_paths`.
        first_paths: The candidates for the first file of each pair.
        second: The directory that contains `second_paths`.
        second_paths: The candidates for the second file of each pair.

    Returns:
        A named tuple of `pairs`, the sorted pairs of paths, and `strays`, the unpaired paths.

    Raises:
        InputError: Two files match the same file at the same stage.
    """
    left = {path: _get_match_keys(first, path) for path in first_paths}
    right = {path: _get_match_keys(second, path) for path in second_paths}
    if first in second.parents:  # exclude the nested directory from the outer one
        left = {path: keys for path, keys in left.items() if second not in path.parents}
    elif second in first.parents:
        right = {path: keys for path, keys in right.items() if first not in path.parents}
    has_flat_side = any(all("/" not in keys[0] for keys in side.values()) for side in (left, right))
    pairs = []
    for stage in range(3 + has_flat_side):
        left_groups, right_groups = (_group_by_key(side, stage) for side in (left, right))
        for name in left_groups.keys() & right_groups.keys():
            for candidates in (left_groups[name], right_groups[name]):
                if len(candidates) > 1:
                    raise InputError(
                        f"{candidates[0]} and {candidates[1]} both match the same file by name. "
                        "Rename one."
                    )
            pairs.append((left_groups[name][0], right_groups[name][0]))
            del left[left_groups[name][0]], right[right_groups[name][0]]
    return Pairing(sorted(pairs), [*left, *right])


def _get_match_keys(root: Path, path: Path) -> tuple[str, str, str, str]:
    full_path = unicodedata.normalize("NFC", "/".join(path.parts[len(root.parts) :])).casefold()
    # A result keeps its source's suffix, before `.png`, where two stems would clash.
    full_path = _INNER_SUFFIX.sub(r"\1", full_path)
    stem = full_path.rpartition(".")[0]
    base_name = _ROLE.sub("", stem)
    return full_path, stem, base_name, base_name.rpartition("/")[2]


def _group_by_key(side: dict[Path, tuple[str, str, str, str]], stage: int) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path, keys in side.items():
        groups[keys[stage]].append(path)
    return groups
