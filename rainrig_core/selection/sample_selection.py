"""Conversion of a dataset's samples to the sample records of a run."""

import unicodedata
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from rainrig_core.digests import hash_to_fraction
from rainrig_core.errors import InputError
from rainrig_core.interfaces.datasets import Dataset, Sample
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.selection.splits import TEST, TRAIN, VAL, assign_splits, get_scene


@dataclass(frozen=True, eq=False, slots=True)
class SampleRecord:
    """A sample with its dataset name, split and scene in a run."""

    dataset: str
    sample: Sample
    split: str
    label_set: LabelSet | None
    scene_name: str

    @property
    def id(self) -> str:
        return self.sample.id

    @property
    def scene(self) -> str:
        return f"{self.dataset}/{self.scene_name}"

    def __str__(self) -> str:
        return f"{self.dataset}/{self.id}"


def list_samples(name: str, dataset: Dataset) -> list[Sample]:
    samples = list(dataset.samples())
    if not samples:
        raise InputError(f"The dataset '{name}' has no images.")
    _check_ids(name, samples)
    return samples


def create_sample_records(
    name: str,
    samples: Sequence[Sample],
    label_set: LabelSet | None,
    seed: int,
    stored_splits: Mapping[str, str],
    scene_overrides: Mapping[str, str] | None = None,
) -> list[SampleRecord]:
    """Return one record per sample, in order. Both mappings are keyed by sample id."""
    scenes = {sample.id: get_scene(sample) for sample in samples} | dict(scene_overrides or {})
    splits = assign_splits(samples, seed, stored_splits, scenes)
    return [
        SampleRecord(name, sample, split, label_set, scenes[sample.id])
        for sample, split in zip(samples, splits, strict=True)
    ]


def apply_limit(
    records: list[SampleRecord], limit: int | None, seed: int, stored_ids: Container[str] = ()
) -> list[SampleRecord]:
    """Select `limit` records from the splits proportionally. A higher limit gives a superset.

    `stored_ids` come first if they all fit, so that a run keeps its images when the dataset or its
    splits change.
    """
    if limit is None:
        return records
    by_split: dict[str, list[SampleRecord]] = defaultdict(list)
    for record in records:
        by_split[record.split].append(record)
    priorities, limit_keys = {}, _get_limit_keys(records)
    for split, split_records in by_split.items():
        split_records.sort(key=lambda record: hash_to_fraction(seed, "limit", limit_keys[record]))
        for rank, record in enumerate(split_records):
            priorities[record] = (
                rank / len(split_records),
                split not in (TRAIN, VAL),
                split != TEST,
                split,
            )
    if sum(record.id in stored_ids for record in records) > limit:
        stored_ids = ()  # an interrupted capture's first images may all be of one split
    ranked = sorted(records, key=lambda record: (record.id not in stored_ids, priorities[record]))
    selected = set(ranked[:limit])
    return [record for record in records if record in selected]


def _get_limit_keys(records: list[SampleRecord]) -> dict[SampleRecord, str]:
    """Return each record's id, or that of its left view, so that stereo pairs rank together."""
    left_ids: dict[tuple[str | None, float | None], str] = {
        (record.sample.sequence, record.sample.timestamp_s): record.id
        for record in records
        if record.sample.view == "left" and record.sample.sequence
    }
    return {
        record: left_ids.get((record.sample.sequence, record.sample.timestamp_s), record.id)
        for record in records
    }


def subsample_scenes(scenes: Sequence[str], max_count: int) -> list[int]:
    """Return the indices of up to `max_count` evenly spaced images of each scene."""
    members = defaultdict(list)
    for index, scene in enumerate(scenes):
        members[scene].append(index)
    return sorted(
        index for indices in members.values() for index in select_evenly_spaced(indices, max_count)
    )


def select_evenly_spaced[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    count = min(len(items), max_count)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _check_ids(name: str, samples: Sequence[Sample]) -> None:
    """Raise `InputError` for ids that escape the root or collide as case-insensitive file names."""
    ids_by_file_name: dict[str, str] = {}
    for sample in samples:
        if {"", ".", ".."} & set(sample.id.replace("\\", "/").split("/")) or sample.id[1:3] == ":/":
            raise InputError(f"{name}: the id '{sample.id}' is not a path below the root.")
        file_name = unicodedata.normalize("NFC", sample.id).casefold().removesuffix(".png")
        if file_name in ids_by_file_name:
            raise InputError(
                f"{name}: '{ids_by_file_name[file_name]}' and '{sample.id}' "
                "clash as file names. Rename one."
            )
        ids_by_file_name[file_name] = sample.id
