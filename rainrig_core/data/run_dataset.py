"""A run's aligned images, as a Python sequence."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from rainrig_core.data.derained_frames import DerainedFrames, find_derained_frames
from rainrig_core.data.indexing import build_run_index
from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import InputError, PictureError, suggest_name
from rainrig_core.interfaces.datasets import Dataset
from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.interfaces.labels import VOID
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Array, Image, get_size
from rainrig_core.media.png import decode_own_png
from rainrig_core.recipe.loading import DatasetRoots, load_stored_recipe
from rainrig_core.registry import Registry
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.statistics import describe_provenance
from rainrig_core.storage.stored_sample import StoredSample
from rainrig_core.workers import parallel_map

_ItemKeys = TypedDict("_ItemKeys", {"dataset": str, "id": str, "split": str, "pass": str})
# The camera fields of `Sample`, and the value for a sample that lacks one that others have.
_CAMERA_FIELDS = {
    "sequence": "",
    "timestamp_s": math.nan,
    "view": "",
    "intrinsics": Intrinsics(*[math.nan] * 4),
}


class RunItem(_ItemKeys):
    """One frame of `open_run`, with its aligned `uint8` arrays. All items have the same keys."""

    original: Image
    clear: NotRequired[Image]
    """The dry frame, if a dry pass has every item."""
    rainy: NotRequired[Image]
    derained: NotRequired[Image]
    mask: NotRequired[Image]
    """255 where `rainy` has water."""
    labels: NotRequired[Image]
    """Class ids, with 255 for void."""
    boxes: NotRequired[Detections | None]
    """The true boxes, or None if the image is not annotated."""
    sequence: NotRequired[str]
    timestamp_s: NotRequired[float]
    view: NotRequired[str]
    intrinsics: NotRequired[Intrinsics]
    depth_m: NotRequired[Array]
    """`float32` metres along the optical axis, with NaN where the depth is unknown."""


def open_run(
    path: Path | str,
    *,
    split: str | None = None,
    dataset: str | None = None,
    passes: Iterable[str] | None = None,
    derainer: str | None = None,
    boxes: bool = False,
    data: DatasetRoots | None = None,
    plugins: Iterable[Path | str] = (),
) -> RunFrameDataset:
    """Open the frames that a run holds so far, aligned with their originals and labels.

    Args:
        path: The run directory.
        split: The only split to include. By default all are included.
        dataset: The only dataset to include. By default all are included.
        passes: The names of the passes to include. By default all are included.
        derainer: The derainer whose results are the `derained` images. It selects the split that
            was derained. By default they are included if the run's only derainer has every item.
        boxes: Whether to include `boxes`, which PyTorch's default collation cannot batch.
        data: The current location of a source dataset that has moved.
        plugins: Python files that register the run's dataset plugins.

    Returns:
        A picklable sequence with one `RunItem` for each frame.

    Raises:
        InputError: `path` is not a run, its source is missing, or a name is unknown.
    """
    run_directory, registry = RunDirectory(path), Registry.get_current(plugins)
    recipe = load_stored_recipe(run_directory, data, registry, dataset)
    if missing_roots := [root for root in recipe.roots if not root.exists()]:
        raise InputError(
            f"The source of {run_directory.path} is no longer at {missing_roots[0]}. "
            "Give its location with --data, or `data=` in Python."
        )
    reader = RunReader(run_directory)
    index = build_run_index(recipe, registry, reader, Progress())
    pass_names = list(
        index.passes if passes is None else [passes] if isinstance(passes, str) else passes
    )
    for noun, name, known_names in [
        *(("pass", pass_name, index.passes) for pass_name in pass_names),
        ("split", split, {record.split for record in index}),
    ]:
        if name is not None and name not in known_names:
            hint = suggest_name(name, known_names)
            raise InputError(f"{run_directory.path} has no {noun} '{name}'. {hint}")
    samples: dict[str, list[StoredSample]] = {name: [] for name in index.datasets}
    run_path = run_directory.path.resolve()
    for record in index:
        frames = {name: frame for name in pass_names if (frame := reader.get_frame(record, name))}
        source = record.sample
        if split in (None, record.split) and (frames or source.passes()):
            samples[record.dataset].append(
                StoredSample(
                    source.id,
                    record.split,
                    record.scene_name,
                    source.files,
                    sequence=source.sequence,
                    timestamp_s=source.timestamp_s,
                    view=source.view,
                    intrinsics=source.intrinsics,
                    source=source,
                    run=run_path,
                    frames=frames,
                )
            )
    wet_frames = [
        (record, name)
        for record in index
        for name in pass_names
        if index.passes[name] and split in (None, record.split) and reader.has_variant(record, name)
    ]
    return RunFrameDataset(
        samples,
        {name: index.passes[name] for name in pass_names},
        dict(index.datasets),
        recipe.roots,
        describe_provenance(run_directory.read_manifest() | {"demo": False}),
        derained=find_derained_frames(reader, wet_frames, derainer),
        with_boxes=boxes,
    )


class RunFrameDataset:
    """One item for each wet frame; or for each dry one, if there are no others.

    It can be indexed and pickled, so it serves as a PyTorch dataset.
    """

    def __init__(
        self,
        samples: dict[str, list[StoredSample]],
        passes: dict[str, bool],
        datasets: dict[str, Dataset],
        roots: list[Path],
        provenance: str,
        *,
        derained: DerainedFrames | None = None,
        with_boxes: bool = False,
    ) -> None:
        self.derained, self._with_boxes = derained, with_boxes
        self._samples, self._passes, self.datasets = samples, passes, datasets
        self.roots, self.provenance = roots, provenance
        if with_boxes and not self.has_boxes:
            raise InputError(f"There are no boxes in {' or '.join(datasets)}.")
        item_passes = [name for name, is_wet in passes.items() if is_wet] or list(passes)
        self.frames = [
            (dataset, sample, name)
            for dataset, dataset_samples in samples.items()
            for sample in dataset_samples
            for name in item_passes
            if name in sample.passes()
            and (derained is None or (dataset, sample.id, name) in derained.files)
        ]
        """The dataset, sample and pass of each item."""

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[RunItem]:
        return parallel_map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> RunItem:
        """Every item of a run has the same keys, so that they can be batched."""
        dataset, sample, name = self.frames[index]
        original = sample.read_original(name)
        item: RunItem = {
            "dataset": dataset,
            "id": sample.id,
            "split": str(sample.split),
            "pass": name,
            "original": original,
        }
        if "clear" in self.roles:
            item["clear"] = read_frame(sample, str(self.find_clear_pass(name)), original)
        if "rainy" in self.roles:
            item["rainy"] = read_frame(sample, name, original)
        if self.derained:
            item["derained"] = decode_own_png(self.derained.read_png((dataset, sample.id, name)))
        if self._with_boxes:
            item["boxes"] = sample.load_boxes()
        if "mask" in self.roles:
            item["mask"] = decode_own_png(sample.read_mask_png(name))
        if "labels" in self.roles:
            item["labels"] = self.read_labels(dataset, sample, original)
        if self._has_depth:
            item["depth_m"] = _read_depth(sample, original)
        return cast(RunItem, item | self.get_camera_fields(sample))

    def get_camera_fields(self, sample: StoredSample) -> dict[str, Any]:
        """Return the sequence, timestamp, view and intrinsics, as far as any item has them."""
        return {
            name: _CAMERA_FIELDS[name] if (value := getattr(sample, name)) is None else value
            for name, count in self._camera_field_counts.items()
            if count
        }

    def is_camera_field_complete(self, name: str) -> bool:
        """Return whether the sample of every item has the camera field `name`."""
        return self._camera_field_counts[name] == len(self)

    @cached_property
    def _camera_field_counts(self) -> dict[str, int]:
        return {
            name: sum(getattr(sample, name) is not None for _, sample, _ in self.frames)
            for name in _CAMERA_FIELDS
        }

    @cached_property
    def _has_depth(self) -> bool:
        try:
            return any(sample.load_depth() is not None for _, sample, _ in self.frames)
        except PictureError:
            return True  # the error is raised when that item is read

    @cached_property
    def roles(self) -> list[str]:
        """The keys of the images that every item has."""
        is_wet = any(self._passes.values())
        is_present = {
            "original": True,
            "clear": not is_wet or self._common_dry_pass,
            "rainy": is_wet,
            "derained": self.derained,
            "mask": is_wet and all(name in sample.frames for _, sample, name in self.frames),
            "labels": any(dataset.label_set for dataset in self.datasets.values()),
        }
        return [role for role in is_present if is_present[role]]

    @property
    def is_derainer_selected(self) -> bool:
        """Whether `open_run` received a `derainer`, so that its frames replace the wet ones."""
        return bool(self.derained and self.derained.is_selected)

    @property
    def has_boxes(self) -> bool:
        return any(dataset.box_classes for dataset in self.datasets.values())

    @property
    def dry_passes(self) -> list[str]:
        return [name for name, is_wet in self._passes.items() if not is_wet]

    def read_labels(self, dataset: str, sample: StoredSample, original: Image) -> Image:
        """Return `uint8` class ids at the size of `original`; all void if there is no mask."""
        label_set = self.datasets[dataset].label_set
        labels = sample.labels() if label_set else None
        if label_set is None or labels is None:
            return np.full(original.shape[:2], VOID, np.uint8)
        _require_same_size(sample, "labels", labels, original)
        is_unknown = (labels != VOID) & ((labels < 0) | (labels >= len(label_set.classes)))
        if is_unknown.any():
            raise PictureError(
                f"{sample.id}: the id {labels[is_unknown][0]} is unknown to '{label_set.name}'."
            )
        return labels.astype(np.uint8, copy=False)

    def find_clear_pass(self, name: str) -> str | None:
        """Return the dry pass that provides `clear` for the items of the pass `name`."""
        return self._common_dry_pass if self._passes[name] else name

    def list_samples(self) -> list[StoredSample]:
        return [sample for samples in self._samples.values() for sample in samples]

    def get_single_dataset(self) -> Dataset:
        if len(self.datasets) > 1:
            raise InputError(f"The run has several datasets. Name one: {', '.join(self.datasets)}.")
        return next(iter(self.datasets.values()))

    @cached_property
    def _common_dry_pass(self) -> str | None:
        complete_passes = (
            name
            for name in self.dry_passes
            if all(name in sample.passes() for _, sample, _ in self.frames)
        )
        return next(complete_passes, None)


def read_frame(sample: StoredSample, pass_name: str, original: Image) -> Image:
    """Return the frame of `sample` in `pass_name`, which must have the size of `original`."""
    frame = sample.frame(pass_name)
    assert frame is not None
    _require_same_size(sample, f"{pass_name} image", frame, original)
    return frame


def _read_depth(sample: StoredSample, original: Image) -> Array:
    if (depth_m := sample.load_depth()) is None:
        return np.full(original.shape[:2], np.nan, np.float32)
    _require_same_size(sample, "depth map", depth_m, original)
    return depth_m


def _require_same_size(sample: StoredSample, role: str, array: Image, original: Image) -> None:
    if array.shape[:2] != original.shape[:2]:
        size, expected_size = ("{}x{}".format(*get_size(image)) for image in (array, original))
        raise PictureError(
            f"{sample.id}: the size of its {role} is {size}, but the image is {expected_size}. "
            "Correct that file."
        )
