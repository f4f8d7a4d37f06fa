"""Staged writing of a new or empty directory, whose contents appear only when complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rainrig_core.errors import InputError
from rainrig_core.media.files import translate_write_errors

_LOCK_NAME, _STAGING_NAME = ".rainrig-staging.lock", ".rainrig-staging"
# What a freshly formatted volume, a file manager or git leaves in an otherwise empty directory.
_IGNORED_NAMES = {
    *(_LOCK_NAME, _STAGING_NAME, "lost+found", ".gitkeep", ".DS_Store", ".Trashes", ".fseventsd"),
    *(".Spotlight-V100", "Thumbs.db", "desktop.ini", "System Volume Information", "$RECYCLE.BIN"),
}


@contextmanager
def stage_directory(output_directory: Path, final_name: str) -> Iterator[Path]:
    """Yield a staging directory, whose entries move into `output_directory` on success.

    It lies inside `output_directory`, which may be a mount point or the working directory and so
    cannot be replaced. The entry `final_name` moves last, and marks the result as complete.
    """
    with translate_write_errors(), _lock_directory(output_directory):
        _require_empty(output_directory)
        staging_directory = output_directory / _STAGING_NAME
        shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
        staging_directory.mkdir()
        try:
            yield staging_directory
            _require_empty(output_directory)
            for path in sorted(
                staging_directory.iterdir(), key=lambda path: path.name == final_name
            ):
                path.rename(output_directory / path.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. Afterwards, remove the new directories that stayed empty."""
    new_directories = [
        path for path in (directory, *directory.parents) if not os.path.lexists(path)
    ]
    if not new_directories:
        _require_empty(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another command is writing to {directory}.") from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            (directory / _LOCK_NAME).unlink(missing_ok=True)
            for path in new_directories:
                path.rmdir()


def _require_empty(directory: Path) -> None:
    if not directory.is_dir() or {path.name for path in directory.iterdir()} - _IGNORED_NAMES:
        raise InputError(
            f"{directory} exists and is not an empty directory. Choose another with --out."
        )
