"""Fingerprints of plugin options and label sets, for cache keys."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from rainrig_core.digests import checksum_file, compute_digest
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.media.files import scan_directory
from rainrig_core.storage.resume_validation import strip_paths


def fingerprint_options(options: object, run_directory: Path, *, directories: bool = True) -> str:
    """Fingerprint `options`, with the contents of each file or directory named at any depth.

    The location of a `Path` does not count, and neither does a directory that holds the run.
    """
    contents: list[object] = []
    for path in _find_paths(options):
        if not path.is_dir():
            contents.append([checksum_file(file) for file in _list_file_and_sidecars(path)])
        elif directories and not run_directory.resolve().is_relative_to(path.resolve()):
            files = (file for file in scan_directory(path).files if file.suffix != ".pyc")
            contents.append(
                {file.relative_to(path).as_posix(): checksum_file(file) for file in files}
            )
    return compute_digest(strip_paths(options), contents)


def fingerprint_label_set(label_set: LabelSet | None) -> str:
    """Include the order of the classes, which `compute_digest` would lose by sorting keys."""
    return compute_digest(strip_paths(label_set), label_set and list(label_set.classes))


def _find_paths(value: object) -> Iterator[Path]:
    """A string counts if it names a file, as the options of an untyped plugin do."""
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):  # noqa: PTH113
        yield Path(value)
    elif isinstance(value, BaseModel | Mapping):
        for _, child in sorted(dict(value).items(), key=lambda item: str(item[0])):
            yield from _find_paths(child)
    elif isinstance(value, list | tuple | set | frozenset):
        for child in value if isinstance(value, list | tuple) else sorted(value, key=str):
            yield from _find_paths(child)


def _list_file_and_sidecars(path: Path) -> list[Path]:
    """An ONNX file may keep its tensors in a second file."""
    suffixes = ("", ".data", "_data") if path.suffix.lower() == ".onnx" else ("",)
    return [file for suffix in suffixes if (file := Path(f"{path}{suffix}")).is_file()]
