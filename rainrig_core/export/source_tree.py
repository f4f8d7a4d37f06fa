"""The `source` layout: the dataset's own directory tree, with each image replaced by its frame."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import PIL.Image
from PIL.ExifTags import Base as ExifTag

from rainrig_core.data.run_dataset import RunFrameDataset
from rainrig_core.data.source_roots import find_source_root
from rainrig_core.errors import InputError, format_truncated_list
from rainrig_core.export.items import ExportItem, list_items
from rainrig_core.export.plan import ExportPlan, find_unused_name
from rainrig_core.interfaces.datasets import Dataset, Sample
from rainrig_core.media.codecs import open_image
from rainrig_core.media.files import IMAGE_SUFFIXES, scan_directory
from rainrig_core.media.png import decode_own_png
from rainrig_core.storage.frames import get_stored_name
from rainrig_core.storage.stored_sample import StoredSample

_CHUNK_SIZE = 1 << 20
_SPLIT_WORD = re.compile(r"(?<![a-z])(train(ing|_extra)?|val(id(ation)?)?|test(ing)?)(?![a-z])")
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 98},
    "WEBP": {"lossless": True},
    "AVIF": {"quality": 98},
    "HEIF": {"quality": 98},
}
# By EXIF orientation: from the upright image to the pixels as they are stored.
_TRANSPOSITIONS = {
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_90,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_270,
}


def plan_source(run: RunFrameDataset) -> ExportPlan:
    dataset, items_by_pass = run.get_single_dataset(), defaultdict(list)
    for item in list_items(run):
        items_by_pass[item.pass_name].append(item)
    trees = {name: _plan_tree(dataset, items) for name, items in items_by_pass.items()}
    if len(trees) == 1:
        return trees.popitem()[1]
    mask_directory = find_unused_name("drop_masks", {name.casefold() for name in trees})
    first_tree = next(iter(trees.values()))
    plan = ExportPlan(
        f"A directory for each pass. {first_tree.description} "
        f"`{mask_directory}/<pass>` is 255 where there is water on the glass.",
        has_class_ids=first_tree.has_class_ids,
        omissions=[*dict.fromkeys(text for tree in trees.values() for text in tree.omissions)],
    )
    for pass_name, tree in trees.items():
        plan.files |= {f"{pass_name}/{name}": read for name, read in tree.files.items()}
        for item in items_by_pass[pass_name]:
            if (frame := item.sample.frames.get(pass_name)) and frame.mask_checksum:
                name = f"{mask_directory}/{pass_name}/{get_stored_name(item.sample.id)}"
                plan.files[name] = partial(item.encode_role, "mask")
    return plan


def _plan_tree(dataset: Dataset, items: list[ExportItem]) -> ExportPlan:
    """Plan the tree of one pass."""
    if any("image" not in item.sample.files for item in items):
        return _plan_plain_tree(items)
    roots = {find_source_root(item.sample) for item in items}
    if None in roots or len(roots) > 1 or any("rainy" in item.sample.files for item in items):
        raise InputError(
            f"{items[0].dataset} does not have one image file for each sample below one "
            "directory, so its layout can't be copied. "
            "Choose --format pairs, imagefolder or webdataset."
        )
    root = roots.pop()
    assert root is not None
    plan = ExportPlan(
        "The source's own layout, with each image replaced by its frame.", has_class_ids=False
    )
    _add_copies(plan, root, dataset, items)
    plan.files |= {item.sample.id: partial(_encode_like_source, item) for item in items}
    return plan


def _plan_plain_tree(items: list[ExportItem]) -> ExportPlan:
    """Plan the `folder` dataset's layout, for images that are not files, such as video frames."""
    plan = ExportPlan("The frames in `images`, and any labels in `masks`.")
    for item in items:
        name = get_stored_name(item.sample.id)
        plan.files[f"images/{name}"] = item.encode_main_frame
        if "labels" in item.run.roles:
            plan.files[f"masks/{name}"] = partial(item.encode_role, "labels")
    return plan


def _add_copies(plan: ExportPlan, root: Path, dataset: Dataset, items: list[ExportItem]) -> None:
    """Copy every file that is not replaced, except dry images that could be mistaken for frames."""
    all_samples, exported_samples = list(dataset.samples()), [item.sample for item in items]
    exported_paths, sample_paths = _collect_paths(exported_samples), _collect_paths(all_samples)
    unread_directories = _find_unread_directories(root, all_samples, items[0].run.roots)
    # A `run` dataset lists only the images that the earlier run holds.
    lists_every_image = not isinstance(exported_samples[0].source, StoredSample)
    paths, errors = scan_directory(root)
    paths_by_name = {}
    paths_by_reason = defaultdict(list, {"Omitted, since they cannot be read": list(errors)})
    for path in paths:
        is_other_image = path not in sample_paths and path.suffix.lower() in IMAGE_SUFFIXES
        if path in sample_paths and path not in exported_paths:
            paths_by_reason["Omitted, since their image has no frame in this pass"].append(path)
        elif (
            is_other_image
            and path not in dataset.unused_files
            and (not lists_every_image or not unread_directories.isdisjoint(path.parents))
        ):
            paths_by_reason["Omitted, since the run did not read these images"].append(path)
        else:
            paths_by_name[path.relative_to(root).as_posix()] = path
            if is_other_image:
                paths_by_reason["Image files copied unchanged, with no rain"].append(path)
    plan.omissions += [
        f"{reason}: {_summarize_paths(root, reason_paths)}."
        for reason, reason_paths in paths_by_reason.items()
        if reason_paths
    ]

    # Annotations from outside the root, as with `masks:`, go to a new directory for each role.
    used_names = {path.name.casefold() for path in root.iterdir()}
    for sample in exported_samples:
        for role, path in sample.files.items():
            name = Path(find_unused_name(role, used_names), sample.id).with_name(path.name)
            name = path.relative_to(root) if path.is_relative_to(root) else name
            paths_by_name[name.as_posix()] = path

    image_lists = dataset.filter_image_lists({sample.id for sample in exported_samples})
    plan.files |= {
        name: partial(bytes, image_lists[path])
        if path in image_lists
        else partial(_read_chunks, path)
        for name, path in paths_by_name.items()
    }


def _collect_paths(samples: Iterable[Sample]) -> set[Path]:
    return {path for sample in samples for path in sample.files.values()}


def _find_unread_directories(
    root: Path, samples: list[Sample], given_roots: list[Path]
) -> set[Path]:
    """Return the directories in which an image that is no sample's is a dry source image.

    They are the other splits, such as `train2017` beside `val2017`, and the top-level directory of
    a recipe's `root` that is inside the dataset.
    """
    parents = {
        root / parent_id for parent_id in {sample.id.rpartition("/")[0] for sample in samples}
    }
    read_directories = {
        path for parent in parents for path in (parent, *parent.parents) if root in path.parents
    }
    other_splits = {
        sibling
        for path in read_directories
        if _SPLIT_WORD.search(path.name)
        for sibling in path.parent.iterdir()
        if _SPLIT_WORD.sub("/", sibling.name) == _SPLIT_WORD.sub("/", path.name)
    }
    inner_roots = (path for path in map(Path.absolute, given_roots) if root in path.parents)
    top_directories = {root / path.relative_to(root).parts[0] for path in inner_roots}
    return (other_splits - read_directories) | top_directories


def _summarize_paths(root: Path, paths: list[Path]) -> str:
    """Name a few files, or else count them by top-level directory."""
    names = [path.relative_to(root).as_posix() for path in paths]
    groups = defaultdict(list)
    for name in names:
        groups[name.partition("/")[0] if "/" in name else "the root"].append(name)
    return "; ".join(
        f"{len(members):,} in {directory} ({format_truncated_list(members)})"
        for directory, members in list(groups.items())[:20]
    ) + f"; {len(names):,} in all" * (len(groups) > 20)


def _read_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_SIZE), b"")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error


def _encode_like_source(item: ExportItem) -> bytes:
    """Keep the source's format and EXIF orientation, so annotations align in every reader."""
    with open_image(item.sample.files["image"]) as (_, header):
        image_format, orientation = header.format, header.getexif().get(ExifTag.Orientation, 1)
    if image_format == "PNG" and orientation not in _TRANSPOSITIONS:
        return item.encode_main_frame()
    image = PIL.Image.fromarray(decode_own_png(item.encode_main_frame()))
    exif, buffer = PIL.Image.Exif(), io.BytesIO()
    if orientation in _TRANSPOSITIONS:
        image, exif[ExifTag.Orientation] = (
            image.transpose(_TRANSPOSITIONS[orientation]),
            orientation,
        )
    image_format = "JPEG" if image_format == "MPO" else str(image_format)
    options = _SAVE_OPTIONS.get(image_format, {}) | ({"exif": exif.tobytes()} if exif else {})
    image.save(buffer, image_format, **options)
    return buffer.getvalue()
