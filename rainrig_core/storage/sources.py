"""Reading source images and labels, with cached checksums for change detection."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from rainrig_core.digests import (
    compute_checksum,
    compute_digest,
    compute_pixel_checksum,
)
from rainrig_core.errors import InputError, PictureError
from rainrig_core.interfaces.datasets import Sample
from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import Array, Image
from rainrig_core.media.codecs import load_recorded_image, use_legacy_decoding
from rainrig_core.selection import SampleRecord
from rainrig_core.selection.image_features import ImageFeatures
from rainrig_core.storage.journal import Journal
from rainrig_core.storage.run_directory import RunDirectory


class SourceCache:
    """Caches checksums with a stamp of file metadata, and recomputes them when it changes."""

    def __init__(self, run_directory: RunDirectory) -> None:
        self._run_directory, self._journal = (
            run_directory,
            Journal(run_directory.path / "sources.jsonl"),
        )
        self._checksum_records = {
            (line["dataset"], line["id"], line["role"]): line for line in self._journal
        }
        self.dataset_fingerprints: dict[str, str] = {}
        """By dataset: a digest of its plugin's code, options and labels. Part of every stamp."""
        self._legacy_ids: set[tuple[str, str]] = set()
        self._new_feature_records: list[dict[str, object]] = []
        self._feature_journal = Journal(run_directory.path / "looks.jsonl")
        self._feature_records = {
            (line["dataset"], line["id"]): line for line in self._feature_journal
        }

    def get_cached_features(self, dataset: str, sample: Sample) -> ImageFeatures | None:
        """Return the stored features, or None if there are none or the image may have changed."""
        line = self._feature_records.get((dataset, sample.id))
        with suppress(PictureError):  # `compute_features` reports it
            if line and line["stamp"] == self._get_stamp(dataset, sample, "image"):
                return ImageFeatures(*line["look"])
        return None

    def compute_features(self, dataset: str, sample: Sample) -> ImageFeatures:
        stamp = self._get_stamp(dataset, sample, "image")
        features = ImageFeatures.from_sample(sample)
        self._new_feature_records.append(
            {"dataset": dataset, "id": sample.id, "stamp": stamp, "look": features}
        )
        return features

    def save_features(self) -> None:
        """Write the new features. Call it after validation, so a rejected run writes nothing."""
        self._feature_journal.append_records(*self._new_feature_records)
        self._new_feature_records.clear()

    def get_splits(self, dataset: str) -> dict[str, str]:
        """Return the split in which each image was first used, by id."""
        return {
            id: line["split"]
            for (name, id, _), line in self._checksum_records.items()
            if name == dataset
        }

    def read_image(self, record: SampleRecord) -> tuple[Image, str]:
        """Return the source image and its checksum."""

        def load_image() -> Image:
            image = record.sample.image()
            if not _is_array(image, 3) or image.dtype != np.uint8 or image.shape[2] != 3:
                raise InputError(f"{record}: a dataset's images must be uint8 RGB arrays.")
            return image

        return self._load_with_checksum(record, "image", load_image)

    def read_frame(self, record: SampleRecord, name: str) -> tuple[Image, str]:
        """Return the dataset's own frame of the pass `name`, and its checksum."""

        def load_frame() -> Image:
            frame = record.sample.frame(name)
            if frame is None or not _is_array(frame, 3) or frame.dtype != np.uint8:
                raise PictureError(f"{record}: its {name} image is not a uint8 RGB array.")
            return frame

        return self._load_with_checksum(record, f"pass {name}", load_frame)

    def get_frame_checksum(self, record: SampleRecord, name: str) -> str:
        """Return the checksum of the frame `name`, after checking that its size matches."""
        if checksum := self.get_cached_checksum(record, f"pass {name}"):
            return checksum
        image = self.read_image(record)[0]
        with use_legacy_decoding((record.dataset, record.id) in self._legacy_ids):
            frame = record.sample.frame(name)
        if frame is not None:
            _check_size(record, f"{name} image is", frame, image)
        return self.read_frame(record, name)[1]

    def read_labels(self, record: SampleRecord) -> Image | None:
        labels = record.sample.labels()
        if labels is None or record.label_set is None:
            return None
        if not _is_array(labels, 2) or labels.dtype.kind not in "iu":
            raise InputError(f"{record}: labels must be a 2-D array of integers.")
        return labels.astype(np.uint8, copy=False)

    def read_boxes(self, record: SampleRecord) -> Detections | None:
        boxes = record.sample.load_boxes()
        if boxes is not None and not isinstance(boxes, Detections):
            raise InputError(f"{record}: load_boxes must return Detections or None.")
        return boxes

    def get_boxes_checksum(self, record: SampleRecord) -> str:
        """Return the checksum of the true boxes, or an empty string if `record` is unannotated."""
        if (boxes := self.read_boxes(record)) is None:
            return ""
        return compute_digest(boxes.boxes.tolist(), boxes.class_names, boxes.is_crowd.tolist())

    def get_checksum(self, record: SampleRecord) -> str:
        return self.get_cached_checksum(record) or self.read_image(record)[1]

    def get_labels_checksum(self, record: SampleRecord) -> str:
        """Return the checksum of the validated labels, or an empty string if there are none."""
        if checksum := self.get_cached_checksum(record, "labels"):
            return checksum
        stamp = self._get_stamp(record.dataset, record.sample, "labels")
        labels = self.read_labels(record)
        if labels is None:
            return ""
        _check_labels(record, labels, self.read_image(record)[0])
        return self._cache_checksum(record, "labels", stamp, compute_pixel_checksum(labels))

    def read_depth(self, record: SampleRecord) -> tuple[Array | None, str]:
        """Return the depth map, and a checksum of it and the intrinsics. Either may be absent."""
        stamp = self._get_stamp(record.dataset, record.sample, "depth")
        depth_m, intrinsics = record.sample.load_depth(), record.sample.intrinsics
        checksum = compute_digest(
            None if depth_m is None else compute_pixel_checksum(np.asarray(depth_m)),
            intrinsics and [float(value) for value in intrinsics],
        )
        return depth_m, self._cache_checksum(record, "depth", stamp, checksum)

    def get_depth_checksum(self, record: SampleRecord) -> str:
        return self.get_cached_checksum(record, "depth") or self.read_depth(record)[1]

    def get_cached_checksum(self, record: SampleRecord, role: str = "image") -> str | None:
        """Return the cached checksum for `role`, or None if it is missing or stale."""
        line = self._checksum_records.get((record.dataset, record.id, role))
        with suppress(PictureError):
            if line and line["stamp"] == self._get_stamp(record.dataset, record.sample, role):
                return str(line["checksum"])
        return None

    def _load_with_checksum(
        self, record: SampleRecord, role: str, load: Callable[[], Image]
    ) -> tuple[Image, str]:
        """Call `load` with the decoder that the run first used, for every role of the image."""
        key, stamp = (
            (record.dataset, record.id),
            self._get_stamp(record.dataset, record.sample, role),
        )
        recorded_checksums = set()
        if line := self._checksum_records.get((*key, role)):
            recorded_checksums.add(line["checksum"])
        if role == "image" and key in self._captured_checksums:
            recorded_checksums.add(self._captured_checksums[key])
        with use_legacy_decoding(not recorded_checksums and key in self._legacy_ids):
            image, checksum, is_legacy = load_recorded_image(load, recorded_checksums)
        if is_legacy:
            self._legacy_ids.add(key)
        return image, self._cache_checksum(record, role, stamp, checksum)

    def _get_stamp(self, dataset: str, sample: Sample, role: str) -> str:
        parts = [_compute_sample_stamp(sample, role.removeprefix("pass "))]
        if role in ("labels", "depth"):  # the sample holds the encoding and the intrinsics
            parts.append(compute_checksum(pickle.dumps(sample))[:16])
        return " ".join(filter(None, [*parts, self.dataset_fingerprints.get(dataset)]))

    @cached_property
    def _captured_checksums(self) -> dict[tuple[str, str], str]:
        return {
            (frame.dataset, frame.id): frame.source_checksum for frame in self._run_directory.frames
        }

    def _cache_checksum(self, record: SampleRecord, role: str, stamp: str, checksum: str) -> str:
        line = {
            "dataset": record.dataset,
            "id": record.id,
            "split": record.split,
            "role": role,
            "stamp": stamp,
            "checksum": checksum,
        }
        if self._checksum_records.get((record.dataset, record.id, role)) != line:
            if self._run_directory.is_lock_owner:
                self._journal.append_records(line)
            self._checksum_records[record.dataset, record.id, role] = line
        return checksum


def _is_array(value: object, dimensions: int) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.size > 0


def _check_size(record: SampleRecord, subject: str, other: Image, image: Image) -> None:
    if other.shape[:2] != image.shape[:2]:
        sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (other, image)]
        raise PictureError(f"{record}: its {subject} {sizes[0]}, but the image is {sizes[1]}.")


def _check_labels(record: SampleRecord, labels: Image, image: Image) -> None:
    assert record.label_set is not None
    _check_size(record, "labels are", labels, image)
    # Adding 1 wraps void around to 0.
    if (max_id := int((labels + 1).max()) - 1) >= len(record.label_set.classes):
        raise PictureError(f"{record}: the id {max_id} is unknown to '{record.label_set.name}'.")


def _compute_sample_stamp(sample: Sample, role: str) -> str:
    """Return a value that changes whenever the data of `sample` for `role` may have changed."""
    if role in sample.files and "image" in sample.files:
        return " ".join(
            _compute_file_stamp(sample.files[file_role])
            for file_role in dict.fromkeys([role, "image"])
        )
    return " ".join(
        [
            compute_checksum(pickle.dumps(sample))[:16],
            *map(_compute_file_stamp, sample.files.values()),
        ]
    )


def _compute_file_stamp(path: Path) -> str:
    try:
        status = Path(path).stat()
    except OSError as error:
        raise PictureError(f"Can't read {path}: {error.strerror}.") from error
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
