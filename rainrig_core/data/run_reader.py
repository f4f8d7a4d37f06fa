"""Reading a run's source images and stored frames, verified against their checksums."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rainrig_core.errors import InputError, PictureError
from rainrig_core.media import Image
from rainrig_core.media.png import decode_own_png
from rainrig_core.recipe.schema import ORIGINAL
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.run_directory import RunDirectory, read_verified_bytes, report_damage
from rainrig_core.storage.sources import SourceCache
from rainrig_core.storage.stored_sample import StoredSample


class RunReader:
    """A `variant` is `ORIGINAL` or the name of a pass. A pickled copy is read-only."""

    def __init__(
        self, run_directory: RunDirectory, dataset_fingerprints: dict[str, str] | None = None
    ) -> None:
        self.run_directory = run_directory
        with report_damage(run_directory.path / "sources.jsonl"):
            self.sources = SourceCache(run_directory)
        self.sources.dataset_fingerprints = dict(dataset_fingerprints or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return RunReader, (self.run_directory, self.sources.dataset_fingerprints)

    def open_read_only_copy(self) -> RunReader:
        """Return a reader that writes no checksums, and sees the frames stored up to now."""
        return RunReader(RunDirectory(self.run_directory.path), self.sources.dataset_fingerprints)

    def reload_frames(self) -> None:
        """Read the frames and checksums that another process has stored since construction."""
        copy = self.open_read_only_copy()
        self.run_directory, self.sources = copy.run_directory, copy.sources

    def get_frame(self, record: SampleRecord, pass_name: str) -> Frame | None:
        return self.run_directory.frames.get_frame(pass_name, record.dataset, record.id)

    def find_frame(self, record: SampleRecord, pass_name: str) -> Frame | None:
        """Like `get_frame`, but include the frames of a run that is the record's dataset."""
        sample = record.sample
        inherited = sample.find_frame(pass_name) if isinstance(sample, StoredSample) else None
        return inherited or self.get_frame(record, pass_name)

    def has_variant(self, record: SampleRecord, variant: str) -> bool:
        return _is_in_dataset(record, variant) or self.get_frame(record, variant) is not None

    def get_checksum(self, record: SampleRecord, variant: str) -> str:
        if variant in record.sample.passes():
            return self.sources.get_frame_checksum(record, variant)
        frame = None if variant == ORIGINAL else self.get_frame(record, variant)
        return self.sources.get_checksum(record) if frame is None else frame.checksum

    def get_source_checksum(self, record: SampleRecord) -> str:
        """Return the original's checksum, after checking that the dataset's frames are readable."""
        for pass_name in record.sample.passes():
            self.get_checksum(record, pass_name)
        return self.sources.get_checksum(record)

    def get_coverage(self, record: SampleRecord, variant: str) -> float | None:
        """Return the fraction of the frame that water covers, or None if it is unknown."""
        frame = self.find_frame(record, variant)
        return frame.checks.get("coverage") if frame else None

    def read_image(self, record: SampleRecord, variant: str) -> Image:
        """Return the pixels. Raise `InputError` if they differ from the recorded checksum."""
        expected_checksum = self.get_checksum(record, variant)
        if not _is_in_dataset(record, variant):
            path = self.run_directory.get_frame_path(variant, record.dataset, record.id)
            return decode_own_png(read_verified_bytes(path, expected_checksum))
        image, checksum = (
            self.sources.read_image(record)
            if variant == ORIGINAL
            else self.sources.read_frame(record, variant)
        )
        if checksum != expected_checksum:
            raise InputError(f"The source image {record} has changed during the run.")
        return image

    def has_labels(self, records: Iterable[SampleRecord]) -> bool:
        """Return whether any of `records` has readable labels."""
        return _has_annotation(self.sources.read_labels, records)

    def has_boxes(self, records: Iterable[SampleRecord]) -> bool:
        """Return whether any of `records` has a readable box annotation."""
        return _has_annotation(self.sources.read_boxes, records)

    def list_missing_records(
        self, pass_name: str, records: Iterable[SampleRecord]
    ) -> list[SampleRecord]:
        """Return those of `records` whose frame or mask is not in the journal or not on disk."""
        frame_files, mask_files = (
            self.run_directory.list_stored_files(tree, pass_name) for tree in ("frames", "masks")
        )

        def is_stored(frame: Frame | None) -> bool:
            if frame is None or frame.file not in frame_files:
                return False
            return not frame.mask_checksum or frame.file in mask_files

        return [record for record in records if not is_stored(self.get_frame(record, pass_name))]


def _is_in_dataset(record: SampleRecord, variant: str) -> bool:
    return variant == ORIGINAL or variant in record.sample.passes()


def _has_annotation(
    read_annotation: Callable[[SampleRecord], object], records: Iterable[SampleRecord]
) -> bool:
    for record in records:
        with suppress(PictureError):  # the stage that needs the annotation reports the cause
            if read_annotation(record) is not None:
                return True
    return False
