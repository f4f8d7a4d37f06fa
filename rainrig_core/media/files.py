"""Directory listing and atomic writes."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rainrig_core.errors import InputError, RainRigError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"),
)
PARTIAL_SUFFIX = ".partial"
_PARTIAL_NAME = re.compile(r"\.rainrig-[0-9a-f]{16}\.partial(\.\w+)?")
_FILE_EXTENSION = re.compile(r"\.[a-zA-Z]\w{0,4}")
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "lost+found", "Thumbs.db", "desktop.ini")


class DirectoryListing(NamedTuple):
    files: list[Path]
    """The regular files, sorted."""
    errors: dict[Path, str]
    """A message for each dangling symlink, unreadable directory and special file."""


def scan_directory(directory: Path) -> DirectoryListing:
    """List a directory recursively, following symlinks and omitting hidden and system entries.

    Args:
        directory: The directory to list.

    Returns:
        A named tuple of `files`, the sorted regular files, and `errors`, a message for each
        dangling symlink, unreadable directory and special file.
    """
    listing = DirectoryListing([], {})

    def scan_recursively(path: Path, ancestors: frozenset[str]) -> None:
        if (real_path := os.path.realpath(path)) in ancestors:  # a symlink cycle
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            listing.errors[path] = f"Can't list {path}: {error.strerror}."
            return
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES:
                continue
            child = Path(entry.path)
            try:
                if entry.is_file():
                    listing.files.append(child)
                elif entry.is_dir():
                    scan_recursively(child, ancestors | {real_path})
                elif entry.is_symlink() and not child.exists():
                    listing.errors[child] = f"{child} is a dangling symlink to {child.readlink()}."
                else:
                    listing.errors[child] = f"{child} is not a regular file."
            except OSError as error:
                listing.errors[child] = f"Can't read {child}: {error.strerror}."

    scan_recursively(Path(directory), frozenset())
    return listing


def find_pictures(directory: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """List the image files below a directory, recursively.

    Args:
        directory: The directory to search.
        suffixes: The lowercase suffixes to match. By default, those of all supported formats.

    Returns:
        The sorted paths. An unreadable entry with a matching suffix is included, so that reading it
        reports the cause.

    Raises:
        InputError: An entry that may be a directory of images is unreadable.
    """
    files, errors = scan_directory(directory)
    for path, message in errors.items():
        if path.is_dir() or not _FILE_EXTENSION.fullmatch(path.suffix):
            raise InputError(message)
    paths = sorted([*files, *errors]) if errors else files
    return [path for path in paths if path.name.lower().endswith(suffixes)]


def expand_path(path: Path | str) -> Path:
    """Expand a leading `~`. As in a shell, `~name` stays literal if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def require_outside_datasets(output_path: Path, dataset_roots: Iterable[Path]) -> None:
    """Raise `InputError` if `output_path` is inside one of `dataset_roots`."""
    for root in dataset_roots:
        if root.is_dir() and output_path.resolve().is_relative_to(root.resolve()):
            raise InputError(
                f"{output_path} is inside the dataset at {root}. Choose another with --out."
            )


@contextmanager
def translate_write_errors() -> Iterator[None]:
    """Raise an `OSError`, such as a full disk, as a `RainRigError` that names the file."""
    try:
        yield
    except OSError as error:
        path = error.filename or "the results"
        raise RainRigError(f"Can't write {path}: {error.strerror or error}.") from error


@contextmanager
def reserve_partial_path(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a unique temporary path beside `path`, and delete what is left there on exit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.parent / f".rainrig-{secrets.token_hex(8)}{PARTIAL_SUFFIX}{suffix}"
    try:
        yield partial_path
    except OSError as error:
        if error.errno and str(error.filename or partial_path) == str(partial_path):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            _remove_path(partial_path)


def is_partial_name(name: str) -> bool:
    """Return whether `name` is that of a temporary file from `reserve_partial_path`."""
    return _PARTIAL_NAME.fullmatch(name) is not None


def remove_partial_files(directory: Path, *, recursive: bool = True) -> None:
    """Delete the temporary files of killed writers. The caller must hold the directory's lock."""
    for parent, directory_names, file_names in directory.walk():
        for name in filter(is_partial_name, directory_names + file_names):
            _remove_path(parent / name)
        if not recursive:
            break


def _remove_path(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Write `data` to `path` atomically: a crash leaves either the old file or the new one."""
    with reserve_partial_path(path) as partial_path:
        with partial_path.open("xb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
