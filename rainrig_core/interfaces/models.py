"""The derainer, segmenter and detector plugin interfaces, and their training job."""

import inspect
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Array, Image, convert_from_rgb, convert_to_rgb

Pair = tuple[Image, Image]
"""An input image and its target, which is a clean image or class ids. A detector's target is
`Detections` instead."""


class RainOnCrop(Protocol):
    """Renders synthetic rain on training crops."""

    def __call__(self, crop: Image, key: object, share: float = 1.0) -> Image:
        """Render rain on a crop.

        Args:
            crop: A `uint8` RGB image.
            key: A JSON-serializable value that seeds the rain.
            share: The longer side of the crop divided by that of its source image, which sets the
                drop scale.

        Returns:
            The rainy crop.
        """

    def render_pair(self, crop: Image, target: Image, key: object, share: float = 1.0) -> Pair:
        """Render rain on a crop, and apply the same scene defocus to its target.

        Args:
            crop: A `uint8` RGB image.
            target: A clean image, or class ids, which are returned unchanged.
            key: A JSON-serializable value that seeds the rain.
            share: The longer side of the crop divided by that of its source image.

        Returns:
            The rainy crop and its target.
        """


def _do_nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class TrainingJob:
    """The data and callbacks for `Model.fit`. It excludes the evaluation images.

    Args:
        name: The name of the model in the recipe.
        train: The training pairs, each an input image and its target.
        seed: The seed for all random choices.
        label_set: The classes of the targets, for a segmenter.
        progress: The receiver of progress messages.
    """

    name: str
    train: Sequence[Pair]
    holdout: Sequence[Pair]
    """A subset of the train split, for checkpoint selection. Empty if there is only one scene."""
    options: Mapping[str, Any]
    """The trainer's options, from the recipe's `train` section."""
    seed: int
    label_set: LabelSet | None
    progress: Progress
    save: Callable[[Mapping[str, Array]], None]
    """Stores the best weights so far. `fit` must call it; each call replaces the previous one."""
    rain: RainOnCrop | None = None
    """Set only if the model `rains_on_crops`. Call it on each input crop, with a new key."""
    checkpoint: Callable[[Mapping[str, Array]], None] = _do_nothing
    """Stores the state that `fit` needs to resume after an interruption."""
    resume: Path | None = None
    """A safetensors file of the last `checkpoint`, if the same training was interrupted."""
    log: Callable[[int, Mapping[str, float], Sequence[Image]], None] = _do_nothing
    """Records an epoch, its scores and, optionally, input, output and target images."""


class Model:
    """The base class of all model plugins. Constructors should defer slow imports."""

    needs_weights: bool = False
    """True if the model requires training or loaded weights. It may depend on the options."""
    shipped_weights: Path | None = None
    """The default model file, used if the recipe omits `weights`."""
    incidental: tuple[str, ...] = ()
    """Options that are unused after training, such as initial weights. A model file omits them."""
    inference_options: tuple[str, ...] = ()
    """Options that affect only inference. Changing one does not retrain, and a model file omits
    them."""
    accepts_state_dicts: bool = False
    """Whether `load` also takes a plain state dict, which is a file with no model card."""
    device: str | None = None
    """The torch device that the user chose, if any. It is set before `fit` and `load`."""
    train_options: type[BaseModel] | None = None
    """Validates `TrainingJob.options` along with the recipe."""
    rains_on_crops: bool = False
    """Whether `fit` applies `job.rain` itself. If not, `job.train` gets rain as it is read."""

    def fit(self, job: TrainingJob) -> None:
        """Train the model, starting from the loaded weights if any, and call `job.save`.

        Args:
            job: The training data, options and callbacks.

        Raises:
            NotImplementedError: The model is not trainable.
        """
        raise NotImplementedError

    def load(self, path: Path) -> None:
        """Load weights.

        Args:
            path: A safetensors file that `job.save` wrote, or a plain state dict if
                `accepts_state_dicts` is set.

        Raises:
            NotImplementedError: The model has no weights.
        """
        raise NotImplementedError

    def lacks(self, options: Mapping[str, Any] | None) -> list[str]:
        """List missing requirements, such as pretrained weights. It is called before any capture.

        Args:
            options: The training options, or None if the model will not be trained.

        Returns:
            One message per missing requirement.
        """
        return []

    def rehearse(self, job: TrainingJob) -> float | None:
        """Estimate the duration of `fit` on this machine, within a few seconds.

        Args:
            job: The job that `fit` would receive.

        Returns:
            The estimate in seconds, or None if there is none.
        """
        return None

    def convene(self, needed: bool) -> bool:
        """Decide whether this process calls `fit`. Under torchrun, every rank calls this method.

        Args:
            needed: On rank 0, whether training is required. False on the other ranks.

        Returns:
            True if this process must call `fit`.
        """
        return needed

    def allow_concurrency(self, max_call_count: int) -> AbstractContextManager[int]:
        """Prepare to predict several images at once, each on a new thread.

        Args:
            max_call_count: The most calls that would be useful: at most one for each core.

        Returns:
            A context manager that yields how many calls may run at once within it. The default, 1,
            suits a model that is not thread-safe.
        """
        return nullcontext(1)

    def to_onnx(self) -> bytes:
        """Export the model as an ONNX graph whose input is NCHW RGB from 0 to 1.

        Returns:
            The serialized graph.

        Raises:
            NotImplementedError: The model does not support export.
        """
        raise NotImplementedError


def _add_image_conversion(model_class: type, method_name: str, *, returns_image: bool) -> None:
    """Wrap a method so that callers may pass any image format, while it receives `uint8` RGB."""
    method = inspect.getattr_static(model_class, method_name)
    if not inspect.isfunction(method) or hasattr(method, "converts_images"):
        return

    @wraps(method)
    def call_with_rgb(self: Model, image: Any, *args: Any, **kwargs: Any) -> Any:
        output = method(self, convert_to_rgb(image), *args, **kwargs)
        return convert_from_rgb(output, image) if returns_image else output

    vars(call_with_rgb)["converts_images"] = True
    setattr(model_class, method_name, call_with_rgb)


def _add_video_conversion(model_class: type[Derainer]) -> None:
    """Like `_add_image_conversion`, for each frame of `derain_video`."""
    method = model_class.derain_video

    @wraps(method)
    def call_with_rgb(self: Derainer, frames: Iterable[Any]) -> Iterator[Any]:
        pending_frames = deque[Any]()

        def convert_frames() -> Iterator[Image]:
            for frame in frames:
                pending_frames.append(frame)
                yield convert_to_rgb(frame)

        for output in method(self, convert_frames()):
            # An output too many is passed on, for the caller to reject.
            yield convert_from_rgb(output, pending_frames.popleft()) if pending_frames else output

    model_class.derain_video = call_with_rgb  # type: ignore[method-assign]


class Derainer(Model, ABC):
    """The base class of plugins that remove rain from an image."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _add_image_conversion(cls, "derain", returns_image=True)
        if "derain_video" in vars(cls):
            _add_video_conversion(cls)

    @abstractmethod
    def derain(self, image: Image) -> Image:
        """Remove the rain from an image.

        Args:
            image: A `uint8` RGB array. Callers may also pass another array format, a PIL image or a
                torch tensor, which is converted before the call.

        Returns:
            The derained image, with the size and format of `image`.

        Raises:
            PictureError: The layout or value range of `image` is ambiguous.
        """

    def derain_video(self, frames: Iterable[Image]) -> Iterator[Image]:
        """Remove the rain from consecutive frames. The default calls `derain` on each.

        Override it to use time. Read only a bounded number of frames ahead, and reset at cuts.

        Args:
            frames: The frames in order, each in any format that `derain` takes.

        Returns:
            An iterator over the derained frames, each with the size and format of its input.

        Raises:
            PictureError: The layout or value range of a frame is ambiguous.
        """
        return map(self.derain, frames)


class Elbow(NamedTuple):
    """The result of selecting a cluster count with the elbow method.

    Args:
        distortions: The mean squared distance of a pixel from its cluster centre, by cluster count.
        chosen: The selected cluster count.
    """

    distortions: dict[int, float]
    chosen: int


class Segmenter(Model, ABC):
    """The base class of plugins that assign a class or a cluster to each pixel."""

    label_set: LabelSet | None = None
    """None for clustering, which gets no mIoU. RainRig sets it before `fit` and `load`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for method_name in ("segment", "elbow"):
            _add_image_conversion(cls, method_name, returns_image=False)

    @abstractmethod
    def segment(self, image: Image) -> Image:
        """Segment an image.

        Args:
            image: A `uint8` RGB array. Callers may also pass another array format, a PIL image or a
                torch tensor, which is converted before the call.

        Returns:
            A `uint8` array of class ids, with shape (height, width).

        Raises:
            PictureError: The layout or value range of `image` is ambiguous.
        """

    def elbow(self, image: Image) -> Elbow | None:
        """Run the elbow method, for a clustering model that selects its own cluster count.

        Args:
            image: The image to cluster, as for `segment`.

        Returns:
            The distortions and the selected count, or None for any other model.
        """
        return None


class Detector(Model, ABC):
    """The base class of plugins that find objects in an image."""

    class_names: Sequence[str] = ()
    """Every class that it can predict. They are matched to a dataset's classes by name."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _add_image_conversion(cls, "detect_objects", returns_image=False)

    @abstractmethod
    def detect_objects(self, image: Image) -> Detections:
        """Find the objects in an image.

        Args:
            image: A `uint8` RGB array. Callers may also pass another array format, a PIL image or a
                torch tensor, which is converted before the call.

        Returns:
            Boxes in pixels of `image`, with scores from 0 to 1. Include those with low scores,
            since omitting them lowers the mAP.

        Raises:
            PictureError: The layout or value range of `image` is ambiguous.
        """
