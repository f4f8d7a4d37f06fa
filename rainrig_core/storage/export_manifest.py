"""The record, in an export, of its recipe, versions and checksums."""

from pathlib import Path, PurePosixPath
from typing import Any, TypedDict

from rainrig_core.digests import checksum_file
from rainrig_core.errors import InputError
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.run_directory import RunDirectory, read_json

EXPORT_MANIFEST_NAME = "rainrig_export.json"
EXPORT_FORMAT_VERSION = 1


class FrameSummary(TypedDict):
    """The fields of a `Frame` by which a remade one is compared with it."""

    pass_name: str
    dataset: str
    id: str
    split: str
    checksum: str
    source_checksum: str
    renderer_version: int | None


class Provenance(TypedDict):
    """What is needed to remake a run or an export."""

    name: str
    recipe: dict[str, Any]
    versions: dict[str, str]
    frames: list[FrameSummary]


class ExportManifest(Provenance):
    format_version: int
    format: str
    files: dict[str, str]
    """The SHA-256 of every other file, by relative path."""


class _VersionedFile(TypedDict):
    format_version: int


def summarize_frame(frame: Frame) -> FrameSummary:
    return {
        "pass_name": frame.pass_name,
        "dataset": frame.dataset,
        "id": frame.id,
        "split": frame.split,
        "checksum": frame.checksum,
        "source_checksum": frame.source_checksum,
        "renderer_version": frame.renderer_version,
    }


def is_export(directory: Path) -> bool:
    return (directory / EXPORT_MANIFEST_NAME).is_file()


def read_export_manifest(directory: Path) -> ExportManifest:
    path = directory / EXPORT_MANIFEST_NAME
    if (version := read_json(path, _VersionedFile)["format_version"]) > EXPORT_FORMAT_VERSION:
        raise InputError(f"{directory} is from a newer RainRig (format {version}). Upgrade.")
    manifest = read_json(path, ExportManifest)
    for name in map(PurePosixPath, manifest["files"]):
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{path} names a file outside the export: {name}.")
    return manifest


def read_provenance(directory: Path) -> Provenance:
    """Raise `InputError` unless `directory` is an export or a run."""
    if is_export(directory):
        return read_export_manifest(directory)
    run_directory = RunDirectory(directory)
    if not run_directory.exists():
        raise InputError(f"{directory} is a directory, but neither a run nor an export.")
    manifest = run_directory.read_manifest()
    return {
        "name": manifest["name"],
        "recipe": manifest["recipe"],
        "versions": manifest["versions"],
        "frames": [summarize_frame(frame) for frame in run_directory.frames],
    }


def check_exported_file(path: Path, expected_checksum: str) -> str | None:
    """Return a description of the file's problem, or None if it is intact."""
    if not path.is_file():
        return f"{path} is missing."
    try:
        return None if checksum_file(path) == expected_checksum else f"{path} has changed."
    except OSError as error:
        return f"Can't read {path}: {error.strerror}."
