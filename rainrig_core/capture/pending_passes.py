"""Lists the frames that a run still has to capture or rectify."""

from dataclasses import dataclass

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.effects.pass_source import PassSource
from rainrig_core.errors import InputError
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.schema import Pass
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.frames import Frame


@dataclass(frozen=True)
class PendingPass:
    """A pass, or one repeat of it."""

    name: str
    settings: Pass
    source: PassSource
    expected_count: int
    records_to_capture: list[SampleRecord]
    records_to_rectify: list[tuple[SampleRecord, Frame]]
    """Frames that can be rectified again from their stored photos."""


def list_pending_passes(
    experiment: Experiment, index: RunIndex, reader: RunReader
) -> list[PendingPass]:
    """Return the dry passes first, because drying the glass is slow."""
    passes = sorted(experiment.recipe.passes_by_name.items(), key=lambda item: bool(item[1].spray))
    return [
        _create_pending_pass(experiment, index, reader, name, settings)
        for name, settings in passes
        if not settings.is_rendered
    ]


def _create_pending_pass(
    experiment: Experiment, index: RunIndex, reader: RunReader, name: str, settings: Pass
) -> PendingPass:
    run_directory, options = reader.run_directory, experiment.recipe.capture.rectify.model_dump()
    expected_records = index.expected_records[name]
    missing = set(reader.list_missing_records(name, expected_records))
    to_capture, to_rectify = [], []
    for record in expected_records:
        frame = reader.get_frame(record, name)
        if frame and record not in missing and frame.view["rectify"] == options:
            continue
        if frame and _can_reprocess_frame(reader, frame):
            to_rectify.append((record, frame))
        elif not frame or record in missing:
            to_capture.append(record)
        else:
            raise InputError(
                f"capture.rectify: was {frame.view['rectify']}, is now {options}, and the camera's "
                f"own files are not in {run_directory.path}. "
                "Put it back, or start a new run with --out."
            )
    source = PassSource(experiment, reader, name)
    return PendingPass(name, settings, source, len(expected_records), to_capture, to_rectify)


def _can_reprocess_frame(reader: RunReader, frame: Frame) -> bool:
    """Return whether the photo exists, and the mask too, which may have come from a probe."""
    run_directory = reader.run_directory
    has_mask = (
        not frame.mask_checksum
        or run_directory.get_mask_path(frame.pass_name, frame.dataset, frame.id).exists()
    )
    return bool(frame.photo and (run_directory.path / frame.photo).exists() and has_mask)
