"""Writing outside a run directory, without replacing any file but a command's own results."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rainrig_core.digests import checksum_file, compute_checksum
from rainrig_core.errors import InputError, format_truncated_list
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import write_atomically
from rainrig_core.media.files import (
    remove_partial_files,
    reserve_partial_path,
    translate_write_errors,
)
from rainrig_core.storage.manifest import Manifest, OutputRecord

STALE_DIRECTORY_NAME = ".rainrig-stale"
_FRAME_NAME = re.compile(r"\d{6,}\.png")


class Output(NamedTuple):
    """A planned result. It may replace what the same `command` wrote from the same `source`."""

    directory: Path
    """Holds the manifest and the lock."""
    name: Path
    command: str
    source: Path | None = None
    source_root: Path | None = None
    """The input as it was given. Its earlier results that are not written again are stale."""
    is_sequence: bool = False
    """Whether the result is a directory of numbered frames."""

    @classmethod
    def for_file(cls, path: Path, command: str, source: Path | None = None) -> Output:
        return cls(path.parent, Path(path.name), command, source)

    @property
    def path(self) -> Path:
        return self.directory / self.name


class OutputWriter:
    """Checks all of its `outputs` on construction, before anything is written."""

    def __init__(self, outputs: Iterable[Output], *, overwrite: bool = False) -> None:
        self._outputs, self._overwrite = list(outputs), overwrite
        self._written_paths: set[Path] = set()
        self._written_outputs: set[Output] = set()
        self._manifests: dict[Path, Manifest] = {}
        with translate_write_errors():
            # Two spellings of one directory must share a manifest, or its lock would deadlock.
            by_real_path: dict[str, Manifest] = {}
            for directory in {output.directory for output in self._outputs}:
                real_path = os.path.realpath(directory)
                if real_path not in by_real_path:
                    by_real_path[real_path] = Manifest(directory)
                self._manifests[directory] = by_real_path[real_path]
            self._lock_order = [manifest for _, manifest in sorted(by_real_path.items())]
            self._check_outputs()

    @contextmanager
    def acquire_locks(self, progress: Progress, *, wait: bool = True) -> Iterator[None]:
        """Lock the output directories. If the block succeeds, clear them of stale results."""
        with translate_write_errors(), ExitStack() as stack:
            for manifest in self._lock_order:
                stack.enter_context(manifest.acquire_lock(progress, wait=wait))
            self._written_paths.clear()
            self._written_outputs.clear()
            self._check_outputs()
            for directory in {output.path.parent for output in self._outputs}:
                remove_partial_files(directory, recursive=False)
            yield
            for manifest in self._lock_order:
                remove_partial_files(manifest.directory, recursive=False)
                self._clear_stale_results(manifest, progress)
                manifest.compact_records(self._written_paths)

    def write_output(self, output: Output, data: bytes) -> None:
        """Write `output`. Thread-safe."""
        write_atomically(self._prepare_path(output, output.name, compute_checksum(data)), data)

    @contextmanager
    def open_sequence(self, output: Output) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that adds a PNG frame. The frames appear only if the block succeeds."""
        checksums: dict[str, str] = {}
        with reserve_partial_path(output.path) as partial_directory:

            def write_frame(data: bytes) -> None:
                name = f"{len(checksums):06d}.png"
                write_atomically(partial_directory / name, data)
                checksums[name] = compute_checksum(data)

            yield write_frame
            for name, sha256 in checksums.items():
                self._prepare_path(output, output.name / name, sha256)
            if not output.path.exists():
                partial_directory.rename(output.path)
                return
            for name in checksums:  # the directory also holds the user's files
                (partial_directory / name).move(output.path / name)

    def commit_file(self, output: Output, partial_path: Path) -> None:
        """Move a finished temporary file into place as `output`."""
        sha256 = checksum_file(partial_path)
        partial_path.replace(self._prepare_path(output, output.name, sha256))

    def _prepare_path(self, output: Output, name: Path, sha256: str) -> Path:
        manifest = self._manifests[output.directory]
        path = manifest.directory / name
        if output not in self._written_outputs:
            # The user may have saved a file here since the first check.
            self._raise_for_conflicts(self._find_conflicts(output))
            # Earlier frames go first, so that two sequences never mix.
            if output.is_sequence or output.path.is_dir():
                for old_path in self._list_replaced_files(output):
                    old_path.unlink()
                with suppress(OSError):
                    output.path.rmdir()
            self._written_outputs.add(output)
        sources = map(manifest.get_relative_path, (output.source, output.source_root))
        manifest.append_record(OutputRecord(name.as_posix(), sha256, output.command, *sources))
        self._written_paths.add(path)
        return path

    def _check_outputs(self) -> None:
        parents = {output.path.parent for output in self._outputs}
        for directory in parents.union(*(parent.parents for parent in parents)):
            if os.path.lexists(directory) and not directory.is_dir():
                raise InputError(f"{directory} is not a directory. Choose another --out.")
        self._raise_for_conflicts(
            [path for output in self._outputs for path in self._find_conflicts(output)]
        )

    def _list_replaced_files(self, output: Output) -> list[Path]:
        path = self._manifests[output.directory].directory / output.name
        if not path.is_dir():
            return [path] if os.path.lexists(path) else []
        entries = sorted(path.iterdir())
        frames = [entry for entry in entries if _FRAME_NAME.fullmatch(entry.name)]
        if not output.is_sequence and frames != entries:
            raise InputError(f"{path} is a directory. Choose another --out.")
        return frames

    def _find_conflicts(self, output: Output) -> list[Path]:
        manifest, paths = self._manifests[output.directory], self._list_replaced_files(output)
        if self._overwrite or not paths:
            return []
        owner = output.command, manifest.get_relative_path(output.source)
        return [
            path
            for path in paths
            if not (record := manifest.find_record(path))
            or (record.command, record.source) != owner
        ]

    def _raise_for_conflicts(self, paths: list[Path]) -> None:
        if paths:
            raise InputError(
                f"This would replace {format_truncated_list([str(path) for path in paths])}. "
                "Only this command's own unchanged results of the same input are replaced by "
                "default. Choose another path, or pass --overwrite."
            )

    def _clear_stale_results(self, manifest: Manifest, progress: Progress) -> None:
        """Move aside results that this job no longer produces. They may be the only copy."""
        jobs = {
            (command, manifest.get_relative_path(source_root))
            for directory, command, source_root in {
                (output.directory, output.command, output.source_root) for output in self._outputs
            }
            if source_root and self._manifests[directory] is manifest
        }
        stale_records = [
            record
            for path, records in manifest.records.items()
            if path not in self._written_paths
            and any((record.command, record.source_root) in jobs for record in records)
            and (record := manifest.find_record(path))
            and (record.command, record.source_root) in jobs
        ]
        if not stale_records:
            return
        destinations = (manifest.directory / STALE_DIRECTORY_NAME / str(n) for n in count(1))
        destination = next(path for path in destinations if not path.exists())
        for stale_record in stale_records:
            path, new_path = manifest.directory / stale_record.path, destination / stale_record.path
            new_path.parent.mkdir(parents=True, exist_ok=True)
            path.move(new_path)
            with suppress(OSError):
                for parent in Path(stale_record.path).parents[:-1]:
                    (manifest.directory / parent).rmdir()
        names = format_truncated_list([stale_record.path for stale_record in stale_records])
        progress.warn(f"Moved earlier results that were not made again to {destination}: {names}.")


def write_output_file(
    path: Path, data: bytes, *, command: str, source: Path | None = None, overwrite: bool = False
) -> None:
    """Write one file. Unless `overwrite`, replace only what `command` wrote from `source`."""
    output = Output.for_file(path, command, source)
    writer = OutputWriter([output], overwrite=overwrite)
    with writer.acquire_locks(Progress()):
        writer.write_output(output, data)
