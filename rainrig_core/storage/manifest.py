"""The hidden record, in an output directory, of the files that commands have written there."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rainrig_core.digests import checksum_file
from rainrig_core.errors import InputError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import write_atomically
from rainrig_core.storage.journal import Journal

MANIFEST_NAME = ".rainrig-outputs.jsonl"
_LOCK_NAME = ".rainrig-outputs.lock"


class OutputRecord(NamedTuple):
    """Paths are relative to the output directory, so that a project can be moved."""

    path: str
    sha256: str
    command: str
    source: str | None
    source_root: str | None


class Manifest:
    """A record is appended before its file is put in place, so a kill never orphans a file."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._resolved_directory = directory, Path(os.path.realpath(directory))
        self._journal = Journal(directory / MANIFEST_NAME)
        self._checksums: dict[tuple[Path, int, int, int], str] = {}
        self.records: dict[Path, list[OutputRecord]] = defaultdict(list)
        self._load_records()

    def get_relative_path(self, source: Path | None) -> str | None:
        if source is None:
            return None
        absolute_path = (
            source.resolve() if source.is_dir() else source.parent.resolve() / source.name
        )
        if absolute_path.drive != self._resolved_directory.drive:
            return absolute_path.as_posix()
        return absolute_path.relative_to(self._resolved_directory, walk_up=True).as_posix()

    def find_record(self, path: Path) -> OutputRecord | None:
        """Return the record that matches the current content of `path`, if there is one."""
        if path not in self.records or path.is_symlink() or not path.is_file():
            return None
        status = path.stat()
        key = path, status.st_ino, status.st_size, status.st_ctime_ns
        if key not in self._checksums:
            self._checksums[key] = checksum_file(path)
        records = reversed(self.records[path])
        return next((record for record in records if record.sha256 == self._checksums[key]), None)

    def append_record(self, record: OutputRecord) -> None:
        self._journal.append_records(record._asdict())
        self.records[self.directory / record.path].append(record)

    def compact_records(self, written_paths: set[Path]) -> None:
        """Drop the records of deleted files, and the superseded ones of `written_paths`."""
        lines = [
            json.dumps(record._asdict()).encode() + b"\n"
            for path, records in self.records.items()
            if path.exists()
            for record in (records[-1:] if path in written_paths else records)
        ]
        if lines:
            write_atomically(self.directory / MANIFEST_NAME, lines)
        else:
            (self.directory / MANIFEST_NAME).unlink(missing_ok=True)

    @contextmanager
    def acquire_lock(self, progress: Progress, *, wait: bool) -> Iterator[None]:
        """Lock the directory. If it is already locked, block if `wait`, or raise `InputError`."""
        self.directory.mkdir(parents=True, exist_ok=True)
        lock_path = self.directory / _LOCK_NAME
        message = f"Another command is writing to {self.directory}."
        file_lock = FileLock(lock_path)
        try:
            file_lock.acquire(timeout=0.5)
        except Timeout:
            if not wait:
                raise InputError(f"{message} Wait for it, or choose another --out.") from None
            progress.note(f"{message} Waiting for it to finish.")
            file_lock.acquire()
        try:
            self._load_records()
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()  # filelock's waiters retry when their inode has been unlinked
            file_lock.release()

    def _load_records(self) -> None:
        self.records.clear()
        for line in self._journal:
            record = OutputRecord(*map(line.__getitem__, OutputRecord._fields))
            path = Path(record.path)
            if not path.is_absolute() and ".." not in path.parts:
                self.records[self.directory / path].append(record)
