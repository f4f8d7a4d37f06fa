"""The samples that a run uses, with their datasets, splits and passes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from rainrig_core.data.error_collection import SkippedImages
from rainrig_core.interfaces.datasets import Dataset
from rainrig_core.selection import SampleRecord
from rainrig_core.selection.shards import Shard

ALL_SPLITS = "all"
"""As a scored split, it selects every sample."""


def filter_by_split(records: list[SampleRecord], split: str) -> list[SampleRecord]:
    return [record for record in records if split in (record.split, ALL_SPLITS)]


@dataclass(frozen=True)
class RunIndex:
    """Created by `build_run_index`. It reads no file; `RunReader` does."""

    datasets: Mapping[str, Dataset]
    records: Mapping[str, list[SampleRecord]]
    """The selected samples, by dataset."""
    scored_splits: Mapping[str, str]
    """The split that is scored, by dataset."""
    passes: Mapping[str, bool]
    """Whether each pass is wet, for the recipe's passes and the datasets' own."""
    expected_records: Mapping[str, list[SampleRecord]]
    """The samples that need a frame in this shard, for each pass of the recipe."""
    shard: Shard | None
    skipped: SkippedImages
    all_records: list[SampleRecord]
    """The samples of every dataset, selected or not."""

    def __iter__(self) -> Iterator[SampleRecord]:
        return chain.from_iterable(self.records.values())

    def list_scored_records(self) -> list[SampleRecord]:
        """Return the samples of each dataset's scored split."""
        return [
            record
            for name, records in self.records.items()
            for record in filter_by_split(records, self.scored_splits[name])
        ]

    def list_passes(self, *, is_wet: bool) -> list[str]:
        return [name for name in self.passes if self.passes[name] == is_wet]
