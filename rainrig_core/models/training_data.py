"""Building a model's training pairs, from the train split only."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_digest
from rainrig_core.errors import InputError, PictureError, RainRigError, suggest_name
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.interfaces.models import Pair
from rainrig_core.media import Image
from rainrig_core.models.training_pairs import LazyPairs
from rainrig_core.recipe.schema import ORIGINAL, Train
from rainrig_core.recipe.validation_errors import FieldError
from rainrig_core.selection import TRAIN, SampleRecord, select_holdout_scenes
from rainrig_core.storage.frames import match_colour_mode
from rainrig_core.tasks import DERAIN, DETECT, SEGMENT, TaskSpec

Example = tuple[SampleRecord, str]
"""A sample, and the variant of it that is the input."""


@dataclass(frozen=True)
class TrainingData:
    train: Sequence[Pair]
    holdout: Sequence[Pair]
    source_checksums: set[str]
    terms: set[str]
    fingerprint: str


@dataclass(frozen=True)
class PairReader:
    """Reads an example's input and target. It is picklable, for worker processes."""

    reader: RunReader
    target: str | Mapping[str, Image]
    """The variant that is the target or, for labels, each dataset's look-up table of class ids."""

    def __call__(self, example: Example) -> Pair:
        target = self.read_target(example[0])
        if isinstance(target, np.ndarray) and target.ndim == 3:  # an image, not labels or boxes
            target = match_colour_mode(target, self.reader.find_frame(*example))
        return self.reader.read_image(*example), target

    def read_target(self, record: SampleRecord) -> Image:
        if isinstance(self.target, str):
            return self.reader.read_image(record, self.target)
        labels = self.reader.sources.read_labels(record)
        assert labels is not None
        return self.target[record.dataset].take(labels)


class BoxPairReader(PairReader):
    def read_target(self, record: SampleRecord) -> Any:
        return self.reader.sources.read_boxes(record)


class TrainingDataBuilder(ABC):
    """The constructor checks, before any capture, that there will be data to train on."""

    task: TaskSpec[Any]
    required_data: str
    """What the train split must contain, for error messages."""

    def __init__(
        self,
        index: RunIndex,
        reader: RunReader,
        model_name: str,
        train: Train,
        label_set: LabelSet | None,
    ) -> None:
        """`label_set` is the model's, if it already has one."""
        self._index, self._reader, self._model_name, self._train = index, reader, model_name, train
        self.label_set = label_set
        for variant in train.inputs or ():
            _require_known_name("inputs", "pass", variant, [ORIGINAL, *index.passes])
        self._dataset_names = train.datasets or tuple(index.datasets)
        records = [record for name in self._dataset_names for record in index.records[name]]
        self.records = self._filter_usable([record for record in records if record.split == TRAIN])
        """The candidates for training, holdout included."""
        if not self.records:
            raise FieldError(
                ["train"],
                f"the train split of {' and '.join(self._dataset_names)} has no "
                f"{self.required_data}. "
                f"Give more data, or drop the stage with --set {self.task.stage}=null.",
            )
        self._pair_reader = self._create_pair_reader()

    def __str__(self) -> str:
        return " + ".join(self._dataset_names) + (" under fresh rain" if self._train.rain else "")

    def build_training_data(self, seed: int) -> TrainingData:
        reader = self._reader

        def get_checksums(record: SampleRecord) -> tuple[str, str]:
            return reader.get_source_checksum(record), self._get_target_checksum(record)

        checksums = self._index.skipped.map_readable_records(
            get_checksums, self.records, f"Reading for {self._model_name}"
        )
        examples = [
            (record, variant)
            for record, (_, target_checksum) in checksums.items()
            for variant in self._list_inputs()
            if target_checksum and reader.has_variant(record, variant)
        ]
        if not examples:
            raise RainRigError(
                f"There is nothing to train {self._model_name} on: no readable image has both an "
                "input frame and a target. Check `train.inputs`, and finish capturing those passes."
            )
        holdout_scenes = select_holdout_scenes((record.scene for record, _ in examples), seed)
        train_examples = [example for example in examples if example[0].scene not in holdout_scenes]
        holdout_examples = [example for example in examples if example[0].scene in holdout_scenes]
        contents = [
            (
                reader.get_checksum(record, variant),
                checksums[record][1],
                record.scene in holdout_scenes,
            )
            for record, variant in examples
        ]
        return TrainingData(
            train=LazyPairs(train_examples, self._pair_reader),
            holdout=LazyPairs(holdout_examples, self._pair_reader),
            source_checksums={checksums[record][0] for record, _ in examples},
            terms={self._index.datasets[record.dataset].terms for record, _ in examples},
            fingerprint=compute_digest(contents),
        )

    def estimate_training_data(self, seed: int) -> TrainingData:
        """Return data of the final length before any capture, by repeating one original."""
        pair = next(filter(None, map(self._read_placeholder_pair, self.records)), None)
        if pair is None:
            raise InputError(f"No training image of {self._model_name} can be read.")
        holdout_scenes = select_holdout_scenes((record.scene for record in self.records), seed)
        record_count = sum(record.scene not in holdout_scenes for record in self.records)
        return TrainingData([pair] * record_count * len(self._list_inputs()), [], set(), set(), "")

    def _read_placeholder_pair(self, record: SampleRecord) -> Pair | None:
        with suppress(PictureError):
            image = self._reader.sources.read_image(record)[0]
            if self.task.restores_images:
                return image, image
            if self._get_target_checksum(record):
                return image, self._pair_reader.read_target(record)
        return None

    def _list_inputs(self) -> list[str]:
        """Return the input variants, including the repeats of each pass."""
        default_names = [ORIGINAL] if self._train.rain else self._list_default_inputs()
        names = self._train.inputs or default_names
        return [
            variant
            for variant in (ORIGINAL, *self._index.passes)
            if variant in names or variant.partition(".")[0] in names
        ]

    def _filter_usable(self, records: list[SampleRecord]) -> list[SampleRecord]:
        return records

    @abstractmethod
    def _list_default_inputs(self) -> list[str]: ...

    @abstractmethod
    def _create_pair_reader(self) -> PairReader:
        """Validate the target, and return the reader of the pairs."""

    @abstractmethod
    def _get_target_checksum(self, record: SampleRecord) -> str:
        """Return an empty string if `record` has no target."""


class DerainDataBuilder(TrainingDataBuilder):
    task, required_data = DERAIN, "images"

    def __str__(self) -> str:
        return f"{super().__str__()}, {self._train.target} targets"

    def _list_default_inputs(self) -> list[str]:
        return self._index.list_passes(is_wet=True)

    def _create_pair_reader(self) -> PairReader:
        dry_variants = [ORIGINAL, *self._index.list_passes(is_wet=False)]
        _require_known_name("target", "dry pass", self._train.target, dry_variants)
        return PairReader(self._reader, self._train.target)

    def _get_target_checksum(self, record: SampleRecord) -> str:
        reader, target = self._reader, self._train.target
        return reader.get_checksum(record, target) if reader.has_variant(record, target) else ""


class SegmentDataBuilder(TrainingDataBuilder):
    task, required_data = SEGMENT, "labels"

    def __str__(self) -> str:
        return f"{super().__str__()}, {' and '.join(self._list_inputs())} pictures"

    def _filter_usable(self, records: list[SampleRecord]) -> list[SampleRecord]:
        records = [record for record in records if record.label_set]
        return records if self._reader.has_labels(records) else []

    def _list_default_inputs(self) -> list[str]:
        return [ORIGINAL]

    def _create_pair_reader(self) -> PairReader:
        """A model with no label set takes that of the first dataset."""
        label_sets = {
            record.dataset: record.label_set for record in self.records if record.label_set
        }
        self.label_set = self.label_set or next(iter(label_sets.values()))
        self._lookup_tables = {
            dataset_name: label_set.build_lookup_table(self.label_set)
            for dataset_name, label_set in label_sets.items()
        }
        return PairReader(self._reader, self._lookup_tables)

    def _get_target_checksum(self, record: SampleRecord) -> str:
        checksum = self._reader.sources.get_labels_checksum(record)
        table = self._lookup_tables[record.dataset]
        return checksum and compute_digest(checksum, table.tobytes().hex())


class DetectDataBuilder(TrainingDataBuilder):
    task, required_data = DETECT, "boxes"

    def _filter_usable(self, records: list[SampleRecord]) -> list[SampleRecord]:
        return records if self._reader.has_boxes(records) else []

    def _list_default_inputs(self) -> list[str]:
        return [ORIGINAL]

    def _create_pair_reader(self) -> PairReader:
        return BoxPairReader(self._reader, ORIGINAL)

    def _get_target_checksum(self, record: SampleRecord) -> str:
        return self._reader.sources.get_boxes_checksum(record)


DATA_BUILDERS: dict[TaskSpec[Any], type[TrainingDataBuilder]] = {
    DERAIN: DerainDataBuilder,
    SEGMENT: SegmentDataBuilder,
    DETECT: DetectDataBuilder,
}


def _require_known_name(key: str, noun: str, name: str, known_names: list[str]) -> None:
    if name not in known_names:
        hint = suggest_name(name, known_names)
        raise FieldError(["train", key], f"there is no {noun} '{name}'. {hint}")
