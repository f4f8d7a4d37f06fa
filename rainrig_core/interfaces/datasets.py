"""The dataset plugin interface."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rainrig_core.errors import PictureError
from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.media import Image, read_image

RAINY = "rainy"


@dataclass(frozen=True)
class Sample:
    """One image of a dataset. It is picklable, and its pixels are loaded on demand.

    Subclass it to read labels, boxes or depth, or to load the image from a source other than
    `files["image"]`.

    Args:
        id: The source path relative to the dataset root, with forward slashes and its suffix.
        split: `train`, `val` or another name. None selects a seeded `train` or `val`.
        scene: A key shared by similar images, which a seeded split keeps together.
        files: The source files by role: `image`, `labels`, `rainy` and any others.
        sequence: A key shared by all frames and views of one recording, unique in the dataset.
        timestamp_s: The time of the frame in its sequence. Only differences are meaningful.
        view: Which camera of a stereo pair took the image.
        intrinsics: The intrinsics of that camera.
    """

    id: str
    split: str | None = None
    scene: str | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    _: KW_ONLY  # so that a subclass's positional fields follow `files`
    sequence: str | None = None
    timestamp_s: float | None = None
    view: Literal["left", "right"] | None = None
    intrinsics: Intrinsics | None = None

    def image(self) -> Image:
        """Load the image.

        Returns:
            A `uint8` RGB array of shape (height, width, 3).

        Raises:
            PictureError: The file is unreadable.
        """
        return read_image(self.files["image"])

    def labels(self) -> Image | None:
        """Load the segmentation mask.

        Returns:
            The class ids in the dataset's label set, with shape (height, width), or None if the
            sample has no labels.

        Raises:
            PictureError: The mask is unreadable or contains an unknown value.
        """
        return None

    def load_boxes(self) -> Detections | None:
        """Load the ground-truth boxes.

        Returns:
            The objects, whose classes are among the dataset's `box_classes`. The result is empty
            if the image is annotated and has no object, and None if it is not annotated.

        Raises:
            PictureError: The annotation is unreadable or invalid.
        """
        return None

    def load_depth(self) -> NDArray[np.float32] | None:
        """Load the depth map.

        Returns:
            The distance along the optical axis in metres, with the image's height and width and
            NaN where it is unknown, or None if the sample has no depth.

        Raises:
            PictureError: The file is unreadable, or has another shape or implausible units.
        """
        return None

    def rainy(self) -> Image | None:
        """Load the rainy version of the image.

        Returns:
            A `uint8` RGB array, or None if the dataset has no rainy version.

        Raises:
            PictureError: The file is unreadable.
        """
        return read_image(self.files[RAINY]) if RAINY in self.files else None

    def passes(self) -> Mapping[str, bool]:
        """List the other versions of the image that the dataset provides.

        Returns:
            A mapping from each pass name to whether that pass is wet.
        """
        overrides_rainy = type(self).rainy is not Sample.rainy
        return (
            {RAINY: True}
            if RAINY in self.files or (overrides_rainy and self._has_rainy_image)
            else {}
        )

    def frame(self, name: str) -> Image | None:
        """Load another version of the image.

        Args:
            name: A key of `passes()`.

        Returns:
            A `uint8` RGB array, or None if the sample has no such pass.

        Raises:
            PictureError: The file is unreadable.
        """
        return self.rainy() if name == RAINY else None

    @cached_property
    def _has_rainy_image(self) -> bool:
        try:
            return self.rainy() is not None
        except PictureError:
            return True  # the error is reported when the sample is processed


class Dataset(ABC):
    """The base class of dataset plugins. The constructor's keyword parameters are its options."""

    label_set: LabelSet | None = None
    box_classes: Sequence[str] = ()
    """The class names of `Sample.load_boxes`, or empty if it has no boxes. `samples` may set it."""
    terms: str = "unstated"
    """The authors and license terms. They are recorded in models trained on the dataset."""
    root_variable: str | None = None
    """An environment variable that supplies the option `root`."""
    simulated: bool = False
    provenance: str = ""
    """A description of any other synthetic content."""
    strays: Sequence[Path] = ()
    """The unpaired files that `samples` excluded. A run reports them."""
    unused_files: Mapping[Path, str] = MappingProxyType({})
    """Other files that `samples` excluded, each with the reason. A run reports them."""
    notes: Sequence[str] = ()
    """What `samples` inferred from the files, such as the mask encoding. A run reports it."""
    pinned_ids: Collection[str] = ()
    """Set by a run before `samples`: the ids that it already uses, which must not be excluded."""

    @abstractmethod
    def samples(self) -> Iterable[Sample]:
        """List the samples, and set `strays`, `unused_files` and `notes`.

        Returns:
            The samples, with unique ids, in a deterministic order.

        Raises:
            InputError: The dataset is missing or has an invalid layout.
        """

    def filter_image_lists(self, sample_ids: Collection[str]) -> Mapping[Path, bytes]:
        """Rewrite the files that list many images, for an export that has only some of them.

        Override it if `samples` refuses a listed image that is missing. `samples` is called first.

        Args:
            sample_ids: The ids of the exported samples.

        Returns:
            The new content of each such file, by its path. The default is to change no file.
        """
        return {}
