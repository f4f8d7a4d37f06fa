"""Detection of the image files in a dataset that hold measurements or labels, not photographs."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from rainrig_core import PictureError, describe_data_map, is_mask, read_image

MASK_KIND = "a segmentation mask"
_MEASUREMENTS = "a map of depth, disparity, flow or normals"
_HIGH_DEPTH = "a data map of more than 8 bits"

_KINDS_BY_PATTERN = {
    re.compile(
        r"(?<![a-z])(depth(s|maps?)?|disp|disparit(y|ies)|normals|optical.?flow)(?![a-z])"
        r"|(^|/)flow(_(occ|noc))?(/|$)|\d[._-](flow|normal)$"
    ): _MEASUREMENTS,
    re.compile(
        r"(?<![a-z])((bit)?masks?|label(s|ids|trainids)?|ann|[si]?seg|segmentation[a-z]*|semantics?"
        r"|instances?|panoptic|gt|gtfine|gtcoarse|colormaps|trimaps?|mattes?)(?![a-z])|annot"
    ): MASK_KIND,
}
_LOSSLESS_SUFFIXES = (
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".pgm",
    ".pbm",
    ".ppm",
    ".pnm",
    ".webp",
)
_NUMBER = re.compile(r"\d+(?!\d*bit)")
_SEPARATOR = re.compile(r"[\s._-]")
_ENDING = re.compile(r"(?<=[\d\s._-])[a-z]+$")
_SAMPLE_SIZE = 5
_MIN_BINARY_FRACTION = 0.8
_MAX_COUNTERPART_COUNT = 8
_MIN_SIZE_RATIO = 3  # of a photograph's file to its mask's


class _Group(NamedTuple):
    """Files of one directory that are named alike, and so hold the same kind of data."""

    directory_id: str
    suffix: str
    ending: str
    named_kind: str | None
    """The kind of data map that the directory or file name suggests."""


def find_data_maps(paths_by_id: Mapping[str, Path]) -> dict[Path, str]:
    """Return the kind of each data map among the image files of a dataset.

    A name such as `mask` is never enough, since photographs may show masks. Detection also
    requires the pixels of a sample of each group, or a photograph with the same frame number.
    """
    groups: dict[_Group, dict[Path, str]] = defaultdict(dict)
    unnamed_by_frame: dict[str, list[Path]] = defaultdict(list)
    get_directory_kind = cache(_get_named_kind)
    for file_id, path in paths_by_id.items():
        directory_id, _, name = file_id.lower().rpartition("/")
        stem, dot, suffix = name.rpartition(".")
        frame = " ".join(_NUMBER.findall(stem)) or _SEPARATOR.split(stem)[0]
        ending = match[0] if (match := _ENDING.search(stem)) else ""
        kind = _get_named_kind(stem) or get_directory_kind(directory_id)
        groups[_Group(directory_id, dot + suffix, ending, kind)][path] = frame
        if not kind:
            unnamed_by_frame[frame].append(path)
    kinds: dict[Path, str] = {}
    for group, frames in groups.items():
        paths = list(frames)
        sample = paths[:: -(-len(paths) // _SAMPLE_SIZE)]
        counterparts = {path: unnamed_by_frame[frames[path]] for path in sample}
        detected = _select_data_maps(group, counterparts)
        if len(detected) == len(sample):
            detected = paths
        elif detected:  # a mixed group, whose every file must be checked
            counterparts = {path: unnamed_by_frame[frames[path]] for path in paths}
            detected = _select_data_maps(group, counterparts)
        if group.suffix in _LOSSLESS_SUFFIXES and len(detected) < len(paths):
            # Checking a map decodes it, so if the whole sample is maps, assume that all are.
            is_uniform = all(map(describe_data_map, {*paths[:2], *sample}))
            kinds |= {path: _HIGH_DEPTH for path in paths if is_uniform or describe_data_map(path)}
        kinds |= dict.fromkeys(detected, group.named_kind or MASK_KIND)
    return kinds


def _get_named_kind(name: str) -> str | None:
    return next((kind for pattern, kind in _KINDS_BY_PATTERN.items() if pattern.search(name)), None)


def _select_data_maps(group: _Group, counterparts: Mapping[Path, Sequence[Path]]) -> list[Path]:
    """Return the data maps among the keys of `counterparts`, which are files of `group`."""
    has_counterparts = 2 * sum(map(bool, counterparts.values())) > len(counterparts)
    if group.named_kind == _MEASUREMENTS and has_counterparts:
        return list(counterparts)
    if not group.named_kind and not (
        group.suffix in _LOSSLESS_SUFFIXES and any(starmap(_is_much_smaller, counterparts.items()))
    ):
        return []
    contents = {path: _classify_pixels(path) for path in counterparts}
    if not group.named_kind and "mask" not in contents.values():
        return []
    accepted = {"mask", "constant"}
    if group.named_kind:
        accepted |= {"binary", "grey"} if group.named_kind == _MEASUREMENTS else {"binary"}
    return [path for path, content in contents.items() if content in accepted]


def _is_much_smaller(path: Path, counterparts: Sequence[Path]) -> bool:
    try:
        others = [other for other in counterparts[:_MAX_COUNTERPART_COUNT] if other != path]
        return any(other.stat().st_size > _MIN_SIZE_RATIO * path.stat().st_size for other in others)
    except OSError:
        return False


def _classify_pixels(path: Path) -> str:
    try:
        image = read_image(path)
    except PictureError:
        return "unreadable"
    if (image == image[0, 0]).all():
        return "constant"
    if is_mask(image):
        return "mask"
    if (image != image[..., :1]).any():
        return "colour"
    # Antialiasing and JPEG compression add levels only at the borders.
    return "binary" if ((image < 8) | (image > 247)).mean() > _MIN_BINARY_FRACTION else "grey"
