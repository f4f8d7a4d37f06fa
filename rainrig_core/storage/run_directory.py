"""The layout and locking of a run directory."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter

from rainrig_core.digests import compute_checksum
from rainrig_core.errors import InputError
from rainrig_core.media import Image, encode_image, write_atomically
from rainrig_core.media.files import PARTIAL_SUFFIX, expand_path, is_partial_name
from rainrig_core.storage.frames import Frame, FrameLog, get_stored_name
from rainrig_core.storage.journal import Journal

FORMAT_VERSION = 1
_MIN_RECORDED_DURATION_S = 0.5
_LOCK_NAME = ".lock"
_MANIFEST_NAME = "run.json"
# Entries allowed in an empty directory: those of an interrupted start, and system files.
_IGNORED_NAMES = {
    _LOCK_NAME,
    _MANIFEST_NAME + PARTIAL_SUFFIX,
    ".DS_Store",
    "Thumbs.db",
    "lost+found",
}
_MANAGED_DIRECTORIES = ("calibration", "frames", "masks", "photos", "models", "outputs")


class _StoredRecipe(BaseModel):
    dataset: list[dict[str, Any]]
    passes: list[dict[str, Any]]


class _Manifest(BaseModel):
    """The keys of `run.json` that every reader relies on."""

    name: str
    demo: bool
    recipe: _StoredRecipe
    protocol: dict[str, Any]
    datasets: dict[str, dict[str, Any]]
    wanted: dict[str, int]
    skipped: dict[str, str]
    versions: dict[str, str]


class RunDirectory:
    def __init__(self, path: Path | str) -> None:
        self.path = expand_path(path)
        self.results_path = self.path / "results.json"
        self.report_path = self.path / "report.html"
        self.timings = Journal(self.path / "timings.jsonl", expendable=True)
        self.is_lock_owner = False
        """Whether this process holds the lock, and so may write to the directory."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RunDirectory, (self.path.absolute(),)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory for writing. It must be a run, be empty, or not exist."""
        if self.exists():
            self.read_manifest()
        elif self.path.exists() and (
            not self.path.is_dir()
            or {entry.name for entry in self.path.iterdir() if not is_partial_name(entry.name)}
            - _IGNORED_NAMES
        ):
            raise InputError(f"{self.path} exists and is not a run. Choose another with --out.")
        new_directories = [path for path in (self.path, *self.path.parents) if not path.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK_NAME).acquire(timeout=0.5)
        except Timeout:
            raise InputError(f"Another run is using {self.path}.") from None
        except OSError as error:
            raise InputError(f"Can't write to {self.path}: {error.strerror}.") from error
        try:
            with lock:
                self.is_lock_owner = True
                self._remove_partial_files()
                yield
        finally:
            self.is_lock_owner = False
            if not self.exists():  # the run never started, so remove the directories it created
                with suppress(OSError):
                    (self.path / _LOCK_NAME).unlink(missing_ok=True)
                    for directory in new_directories:
                        directory.rmdir()

    def _remove_partial_files(self) -> None:
        """Delete the temporary files that a killed process left, under either release's names."""
        paths = list(self.path.glob(f"*{PARTIAL_SUFFIX}"))
        for name in _MANAGED_DIRECTORIES:
            for parent, _, file_names in (self.path / name).walk():
                paths += [parent / file for file in file_names if file.endswith(PARTIAL_SUFFIX)]
        for path in paths:
            with suppress(OSError):
                path.unlink()

    def is_locked(self) -> bool:
        try:
            with FileLock(self.path / _LOCK_NAME).acquire(blocking=False):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def exists(self) -> bool:
        return (self.path / _MANIFEST_NAME).is_file()

    def read_manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.path / _MANIFEST_NAME).read_bytes())
            if (version := int(manifest["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} is from a newer RainRig (format {version}). Upgrade."
                )
            _Manifest.model_validate(manifest)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.path} is not a run: it has no valid {_MANIFEST_NAME}."
            ) from error
        return manifest

    def update_manifest(self, **fields: Any) -> None:
        manifest = self.read_manifest() if self.exists() else {"format_version": FORMAT_VERSION}
        if manifest | fields != manifest:
            write_json(self.path / _MANIFEST_NAME, manifest | fields)

    @contextmanager
    def record_timing(self, work: str) -> Iterator[None]:
        """Record the duration of the block under the name `work`, even if it raises."""
        start_s = time.monotonic()
        try:
            yield
        finally:
            if (seconds := round(time.monotonic() - start_s, 1)) >= _MIN_RECORDED_DURATION_S:
                with suppress(OSError):
                    self.timings.append_records({"work": work, "seconds": seconds})

    @cached_property
    def frames(self) -> FrameLog:
        return FrameLog(self.path / "frames.jsonl")

    def get_frame_path(self, pass_name: str, dataset: str, id: str) -> Path:
        return self.path / "frames" / pass_name / dataset / get_stored_name(id)

    def get_mask_path(self, pass_name: str, dataset: str, id: str) -> Path:
        return self.path / "masks" / pass_name / dataset / get_stored_name(id)

    def list_frame_files(self, frame: Frame) -> dict[Path, str]:
        """Return the expected checksum of each of the files of `frame`."""
        key = (frame.pass_name, frame.dataset, frame.id)
        files = {
            self.get_frame_path(*key): frame.checksum,
            self.get_mask_path(*key): frame.mask_checksum,
            self.path / str(frame.photo): frame.photo_checksum,
        }
        return {path: expected for path, expected in files.items() if expected}

    def list_stored_files(self, tree: str, pass_name: str) -> set[str]:
        """Return a pass's files under `tree` (`frames` or `masks`), named like `Frame.file`."""
        root = self.path / tree / pass_name
        file_ids: set[str] = set()
        for directory, _, names in os.walk(root, followlinks=True):
            prefix = Path(directory).relative_to(root).as_posix()
            file_ids.update(f"{prefix}/{name}" for name in names)
        return file_ids

    def get_calibration_directory(self, digest: str) -> Path:
        return self.path / "calibration" / digest

    def get_model_path(self, stage: str, name: str) -> Path:
        return self.path / "models" / stage / name / "model.safetensors"

    def list_trained_models(self) -> list[Path]:
        """Return the model file of each finished training."""
        return sorted(self.path.glob("models/*/*/model.safetensors"))

    def list_model_files(self) -> list[Path]:
        """Return every finished model, the variants of earlier settings included."""
        return self.list_trained_models() + sorted(
            self.path.glob("models/*/*/variants/*/model*.safetensors")
        )

    def get_output_directory(self, stage: str, name: str) -> Path:
        return self.path / "outputs" / stage / name


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Raise `InputError` if the block fails on stored data from `path` that has the wrong shape."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def read_json[Content](path: Path, content_type: type[Content]) -> Content:
    """Raise `InputError` if the file is unreadable, or is not JSON of `content_type`."""
    try:
        return TypeAdapter(content_type).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged.") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def write_png(path: Path, image: Image) -> str:
    """Write a PNG, and return its checksum."""
    data = encode_image(image)
    write_atomically(path, data)
    return compute_checksum(data)


def read_verified_bytes(path: Path, expected: str | None) -> bytes:
    """Return the contents of `path`. Raise `InputError` unless its checksum is `expected`."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Run its recipe to capture it again.")
    if compute_checksum(data := path.read_bytes()) != expected:
        raise InputError(f"{path} is damaged. Delete it, and run its recipe to capture it again.")
    return data


def move_to_unused_name(source: Path, target: Path) -> Path:
    """Rename `source` to `target`, numbered if that exists. Return the new path."""
    target.parent.mkdir(parents=True, exist_ok=True)
    names = (target.with_stem(f"{target.stem}-{n}") if n > 1 else target for n in count(1))
    return source.rename(next(path for path in names if not path.exists()))
