"""Finding the derained frames that a run stored, without loading the derainer."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import InputError, suggest_name
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.journal import Journal
from rainrig_core.storage.run_directory import read_verified_bytes
from rainrig_core.tasks import DERAIN

type FrameKey = tuple[str, str, str]
"""The dataset, the sample's id and the pass."""


class DerainedFrames(NamedTuple):
    derainer: str
    files: dict[FrameKey, tuple[Path, str]]
    """The path and checksum of each frame."""
    is_selected: bool = False
    """Whether the caller named the derainer."""

    def read_png(self, key: FrameKey) -> bytes:
        return read_verified_bytes(*self.files[key])


def find_derained_frames(
    reader: RunReader, frames: list[tuple[SampleRecord, str]], derainer: str | None
) -> DerainedFrames | None:
    """Return the derained versions of the wet `frames`, each a sample and a pass.

    A named `derainer` must have every frame of the splits that it was applied to. Without a name,
    the result is None unless the recipe has one derainer, and it has all of `frames`.
    """
    path = reader.run_directory.path
    names = [entry["name"] for entry in reader.run_directory.read_manifest()["recipe"]["derain"]]
    if derainer is None:
        if len(names) != 1 or not frames:
            return None
        derained = _list_current_files(reader, frames, names[0])
        return derained if len(derained.files) == len(frames) else None
    if derainer not in names:
        raise InputError(f"{path} has no derainer '{derainer}'. {suggest_name(derainer, names)}")
    derained = _list_current_files(reader, frames, derainer)
    if not derained.files:
        raise InputError(
            f"'{derainer}' has derained none of the selected frames of {path}. It is applied only "
            "to the wet passes of the split that `evaluate: {split: NAME}` selects."
        )
    is_derained = {frame: _get_key(*frame) in derained.files for frame in frames}
    splits = {
        (record.dataset, record.split) for record, name in frames if is_derained[record, name]
    }
    for record, pass_name in frames:
        if (record.dataset, record.split) in splits and not is_derained[record, pass_name]:
            raise InputError(
                f"'{derainer}' has no current result for {record} in the pass {pass_name}. "
                f"Run the recipe of {path} again."
            )
    return derained._replace(is_selected=True)


def _list_current_files(
    reader: RunReader, frames: Iterable[tuple[SampleRecord, str]], derainer: str
) -> DerainedFrames:
    """Omit the files from an earlier model or input. Earlier releases recorded neither."""
    directory = reader.run_directory.get_output_directory(DERAIN.stage, derainer)
    lines = list(Journal(directory / "index.jsonl", expendable=True))
    current_lines = {line.get("file"): line for line in lines}
    files = {}
    for record, pass_name in frames:
        name = f"{pass_name}/{record.dataset}/{DERAIN.get_file_name(record.id)}"
        line = current_lines.get(name)
        if (
            line
            and line.get("model") == lines[-1].get("model")
            and line.get("input") in (None, reader.get_checksum(record, pass_name))
            and (directory / name).is_file()
        ):
            files[_get_key(record, pass_name)] = (directory / name).resolve(), line["from"][1]
    return DerainedFrames(derainer, files)


def _get_key(record: SampleRecord, pass_name: str) -> FrameKey:
    return record.dataset, record.id, pass_name
