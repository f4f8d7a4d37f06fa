"""`Rain`, which renders rain onto images with no rig."""

import math
import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, count
from random import Random
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rainrig_core.digests import compute_digest
from rainrig_core.errors import InputError
from rainrig_core.interfaces.weather import Weather
from rainrig_core.media import Array, Image, Size, convert_from_rgb, convert_to_rgb, get_size
from rainrig_core.rain.parameters import RANGE_OPTIONS, RainParameters, sample_parameters
from rainrig_core.rain.state import RainState
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.workers import parallel_map

_loader_call_counts: WeakKeyDictionary[object, Counter[int]] = WeakKeyDictionary()


class RainResult(NamedTuple):
    image: Any
    """Of the same type and size as the input."""
    mask: Image
    """255 where there is water or dirt. Only `focus` and `fine_spray` change other pixels."""


class Rain:
    """Renders drops onto images. Each call samples new weather from the ranges in `options`.

    Args:
        seed: Decides the rain, together with a call's `key` or the order of the calls.
        **options: A `severity` from 0 to 5, or else a `preset` and weather options, each a value
            or a (low, high) range.

    Raises:
        InputError: If `seed` is not an integer, or an option is unknown or out of range.
    """

    def __init__(self, seed: int = 0, **options: Any) -> None:
        if not isinstance(seed, int | np.integer):
            raise InputError(f"seed: expected an integer, not {seed!r}.")
        self.seed: int = int(seed)
        self.weather: Weather = ValidationErrors.from_values(options).parse_document(Weather)
        self._call_count: int = 0

    def __call__(
        self, image: Any, *, key: object = None, parameters: RainParameters | None = None
    ) -> RainResult:
        """Add rain to a NumPy array, a PIL image or a torch tensor.

        Args:
            image: The dry image, which is not modified.
            key: If given, the rain depends only on it and the seed. A file name is typical.
            parameters: A result of `sample_parameters`, which then decides the rain alone.

        Returns:
            The rainy image in the format of `image`, and the mask of the water.

        Raises:
            InputError: If `image` has an unsupported dtype, range or shape, or `parameters` is
                invalid, is for another aspect ratio or is given together with `key`.
        """
        pixels = convert_to_rgb(image)
        if parameters is None:
            parameters = self.sample_parameters(get_size(pixels), key=key)
        elif key is not None:
            raise InputError("Pass `key` or `parameters`, not both.")
        else:
            _validate_parameters(parameters, get_size(pixels))
        if parameters.severity == 0:  # a round trip through 8-bit RGB would change other formats
            return RainResult(deepcopy(image), np.zeros(pixels.shape[:2], np.uint8))
        state = RainState(parameters, get_size(pixels))
        rainy, mask = state.render(pixels, state.drops)
        return RainResult(convert_from_rgb(rainy, image), mask)

    def sample_parameters(self, image_size: Size, *, key: object = None) -> RainParameters:
        """Draw the values that a call would use, without rendering.

        Args:
            image_size: The image's (width, height).
            key: If given, the values depend only on it and the seed.

        Returns:
            The values. `rain(image, parameters=...)` renders them.

        Raises:
            InputError: If `image_size` is not two positive numbers.
        """
        if len(image_size) != 2 or min(image_size) < 1:
            raise InputError(f"image_size: expected (width, height), not {image_size!r}.")
        width, height = map(int, image_size)
        return sample_parameters(self.weather, (width, height), self._create_rng(key))

    def transform(self, image: Any, **_: Any) -> Any:
        """Return `image` with rain and no mask, as torchvision and albumentations expect."""
        return self(image).image

    def video(
        self,
        frames: Iterable[Any],
        fps: float | None = None,
        *,
        timestamps_s: Iterable[float] | None = None,
        key: object = None,
    ) -> Iterator[RainResult]:
        """Add rain to a video. The drops persist from each frame to the next.

        Args:
            frames: Images of one size, in any format that a call takes.
            fps: The frame rate, which sets the speed of the drops.
            timestamps_s: The time of each frame, in place of `fps`. It is consumed lazily.
            key: If given, the rain depends only on it and the seed.

        Yields:
            The result for each frame.

        Raises:
            InputError: If `fps` is not positive, `timestamps_s` decreases or ends before `frames`,
                both or neither are given, or the frames differ in size.
        """
        if (fps is None) == (timestamps_s is None):
            raise InputError("Pass either `fps` or `timestamps_s`.")
        if timestamps_s is None:
            if not fps or not fps > 0:
                raise InputError(f"fps must be above 0, not {fps}.")
            timestamps_s = (index / fps for index in count())
        frames = iter(frames)
        if (first := next(frames, None)) is None:
            return
        size = get_size(convert_to_rgb(first))
        state = RainState(self.sample_parameters(size, key=key))
        evolution = state.create_evolution()

        def render_frame(job: tuple[Any, Array, float]) -> RainResult:
            frame, drops, time_s = job
            pixels = convert_to_rgb(frame)
            if get_size(pixels) != size:
                raise InputError(
                    f"A video's frames must be one size: {get_size(pixels)} follows {size}."
                )
            rainy, mask = state.render(pixels, drops, time_s)
            return RainResult(convert_from_rgb(rainy, frame), mask)

        timed_frames = zip(
            chain([first], frames), _iterate_elapsed_times(timestamps_s), strict=False
        )
        jobs = ((frame, evolution.advance_drops(time_s), time_s) for frame, time_s in timed_frames)
        yield from parallel_map(render_frame, jobs)

    def _create_rng(self, key: object) -> Random:
        if key is not None:
            return Random(compute_digest(self.seed, "keyed", str(key)))
        if (loader_iterator := _find_loader_iterator()) is not None:
            call_counts = _loader_call_counts.setdefault(loader_iterator, Counter())
            call_counts[id(self)] += 1
            return Random(
                compute_digest(self.seed, loader_iterator._base_seed, call_counts[id(self)])
            )
        # Each DataLoader worker gets a copy of this object, anew in every epoch, and its own seed.
        data = sys.modules.get("torch.utils.data")
        worker = data and data.get_worker_info()
        self._call_count += 1
        return Random(compute_digest(self.seed, worker and worker.seed, self._call_count))


def _iterate_elapsed_times(timestamps_s: Iterable[float]) -> Iterator[float]:
    """Yield the seconds since the first timestamp. Raise `InputError` after the last one."""
    start_s, previous_s = None, -math.inf
    for timestamp_s in map(float, timestamps_s):
        if not math.isfinite(timestamp_s) or timestamp_s < previous_s:
            raise InputError(
                f"timestamps_s must be finite and in order: {timestamp_s} follows {previous_s}."
            )
        start_s, previous_s = timestamp_s if start_s is None else start_s, timestamp_s
        yield timestamp_s - start_s
    raise InputError("timestamps_s has fewer items than frames.")


def _validate_parameters(parameters: RainParameters, size: Size) -> None:
    if not isinstance(parameters, RainParameters):
        raise InputError(f"parameters: expected RainParameters, not {type(parameters).__name__}.")
    options = {
        name: getattr(parameters, name) for name in (*RANGE_OPTIONS, "coverage", "wiper_period_s")
    }
    for values in (options, {"severity": parameters.severity}):
        ValidationErrors.from_values(values).parse_document(Weather)
    scale = max(size) / max(parameters.image_size)
    if not np.allclose(np.multiply(parameters.image_size, scale), size, rtol=0, atol=1 + scale):
        raise InputError(
            f"`parameters` is for the (width, height) {tuple(parameters.image_size)}, and the "
            f"image has another aspect ratio: {size}."
        )


def _find_loader_iterator() -> Any:
    """Return the iterator of the calling DataLoader if it has `num_workers=0`, otherwise None.

    Its `_base_seed` is the per-epoch seed that torch would give to workers. `torch.initial_seed()`
    is no substitute: it would make `Rain(seed=...)` random in any program that imports torch.
    """
    if (dataloader := sys.modules.get("torch.utils.data.dataloader")) is None:
        return None
    fetch_code = dataloader._SingleProcessDataLoaderIter._next_data.__code__
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((frame.f_locals["self"] for frame in frames if frame.f_code is fetch_code), None)
