"""The conformance suite for datasets."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from rainrig_core.media import Image
from rainrig_core.selection import SampleRecord, create_sample_records, list_samples
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.sources import SourceCache
from rainrig_core.testing.base import Conformance, skip_missing_probe

_MAX_READ_COUNT = 8


class DatasetConformance(Conformance):
    """Checks a `Dataset`: ids, order, labels, pickling and RGB order. Implement `make`."""

    def known_picture(self) -> tuple[str, Image]:
        """Probe: return the id of one sample, and its RGB pixels."""
        skip_missing_probe("known_picture")

    @pytest.fixture
    def records(self) -> list[SampleRecord]:
        """The sample records. Creating them checks that ids exist, and are valid and unique."""
        dataset = self.make()
        return create_sample_records(
            "dataset", list_samples("dataset", dataset), dataset.label_set, 0, {}
        )

    def test_sample_order_is_deterministic(self, records: list[SampleRecord]) -> None:
        dataset = self.make()
        for _ in range(2):
            assert [sample.id for sample in dataset.samples()] == [record.id for record in records]

    def test_images_and_labels_are_valid(self, records: list[SampleRecord], tmp_path: Path) -> None:
        sources = SourceCache(RunDirectory(tmp_path))
        for record in records[:_MAX_READ_COUNT]:
            assert sources.read_image(record)[1] == sources.read_image(record)[1], (
                f"{record} differs between two reads"
            )
            has_labels = record.sample.labels() is not None
            assert bool(sources.get_labels_checksum(record)) == has_labels, (
                "labels need a label_set"
            )

    def test_samples_are_picklable(self, records: list[SampleRecord]) -> None:
        sample = records[0].sample
        assert np.array_equal(pickle.loads(pickle.dumps(sample)).image(), sample.image())

    def test_colours_are_in_rgb_order(self, records: list[SampleRecord]) -> None:
        sample_id, expected = self.known_picture()
        image = next(record for record in records if record.id == sample_id).sample.image()
        assert np.abs(image.astype(int) - expected).mean() < 3, "pixels differ; expected RGB"
