"""A model's stored predictions. One is recomputed only when its model or input changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_checksum, compute_digest
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image
from rainrig_core.models.prediction_loop import predict_items
from rainrig_core.models.preparation import PreparedModel
from rainrig_core.recipe.schema import ORIGINAL
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.journal import Journal


@dataclass(frozen=True)
class ImageVariant:
    """The original, a pass's frame or a derained frame: a row of the paper's Table 3."""

    source: str
    """`ORIGINAL`, or the name of a pass."""
    is_wet: bool = False
    derainer: PredictionCache | None = None

    @property
    def name(self) -> str:
        return f"{self.source}+{self.derainer.name}" if self.derainer else self.source

    @property
    def role(self) -> str:
        if self.is_wet:
            return "derained" if self.derainer else "rainy"
        return ORIGINAL if self.source == ORIGINAL else "photographed"

    def to_result_keys(self) -> dict[str, str | None]:
        """Return the keys that identify the variant in `results.json`."""
        return {
            "pictures": self.role,
            "pass": None if self.source == ORIGINAL else self.source,
            "derainer": self.derainer.name if self.derainer else None,
        }

    def read_image(self, reader: RunReader, record: SampleRecord) -> Image:
        if self.derainer is None:
            return reader.read_image(record, self.source)
        image: Image = self.derainer.read_prediction(record, ImageVariant(self.source))
        return image

    def get_checksum(self, reader: RunReader, record: SampleRecord) -> str:
        checksum = reader.get_checksum(record, self.source)
        if self.derainer is None:
            return checksum
        return compute_digest(self.derainer.model.fingerprint, checksum)


class PredictionCache:
    """A prepared model and the directory of its predictions."""

    def __init__(self, reader: RunReader, model: PreparedModel) -> None:
        self.model, self.task, self.name = model, model.spec.task, model.entry.name
        self._reader = reader
        self._directory = reader.run_directory.get_output_directory(self.task.stage, self.name)
        self._journal = Journal(self._directory / "index.jsonl", expendable=True)

    def read_prediction(self, record: SampleRecord, variant: ImageVariant) -> Any:
        return self.task.read_prediction(self._get_path(record, variant))

    def compute_predictions(
        self, records: Sequence[SampleRecord], variants: Sequence[ImageVariant], progress: Progress
    ) -> None:
        """Compute and store the predictions that are missing or stale."""
        inputs = [
            (record, variant)
            for record in records
            for variant in variants
            if self._reader.has_variant(record, variant.source)
            and not self._is_current(record, variant)
        ]
        if inputs:
            with self.model.spec.allow_concurrency(len(inputs)) as call_count:
                predict_items(
                    inputs,
                    lambda item: item[1].read_image(self._reader, item[0]),
                    self.model.spec.run_inference,
                    lambda item, prediction: self._write_prediction(item[0], item[1], prediction),
                    progress,
                    f"{self.task.progress_label} with {self.name}",
                    call_count=call_count,
                )

    def _write_prediction(self, record: SampleRecord, variant: ImageVariant, output: Any) -> None:
        path = self._get_path(record, variant)
        stamp = self._compute_stamp(record, variant, self.task.write_prediction(path, output))
        # With these, `open_run` can tell a stale file without preparing the model.
        origin = {
            "model": self.model.fingerprint,
            "input": variant.get_checksum(self._reader, record),
        }
        self._journal.append_records({"file": self._get_key(path), "from": stamp, **origin})

    @cached_property
    def _stored_stamps(self) -> dict[str, object]:
        return {str(line.get("file")): line.get("from") for line in self._journal}

    def _is_current(self, record: SampleRecord, variant: ImageVariant) -> bool:
        path = self._get_path(record, variant)
        if not path.exists():
            return False
        stamp = self._compute_stamp(record, variant, compute_checksum(path.read_bytes()))
        return self._stored_stamps.get(self._get_key(path)) == stamp

    def _compute_stamp(
        self, record: SampleRecord, variant: ImageVariant, file_checksum: str
    ) -> list[str]:
        """`file_checksum` detects a file that was replaced just before a crash."""
        input_checksum = variant.get_checksum(self._reader, record)
        return [compute_digest(self.model.fingerprint, input_checksum), file_checksum]

    def _get_path(self, record: SampleRecord, variant: ImageVariant) -> Path:
        return self._directory / variant.name / record.dataset / self.task.get_file_name(record.id)

    def _get_key(self, path: Path) -> str:
        return path.relative_to(self._directory).as_posix()
