"""`EffectChain`, which applies effects to images."""

import math
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rainrig_core.digests import compute_pixel_checksum, create_rng
from rainrig_core.effects.ground_plane import compute_ground_depth
from rainrig_core.effects.hole_filling import fill_holes
from rainrig_core.errors import InputError, RainRigError
from rainrig_core.interfaces.depth_validation import validate_depth
from rainrig_core.interfaces.effects import DepthEstimator, DepthMap, Effect, EffectContext
from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.media import Array, Image, convert_from_rgb, convert_to_rgb, get_size
from rainrig_core.recipe.resolver import Resolver
from rainrig_core.recipe.schema import EffectSettings
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.registry import Registry


class EffectResult(NamedTuple):
    image: Image
    depth_source: str
    """`dataset`, `model` or `ground_plane`."""


def load_effects(
    *effects: str | Mapping[str, Any],
    depth: Mapping[str, Any] | None = None,
    seed: int = 0,
    plugins: Iterable[Path | str] = (),
) -> EffectChain:
    """Create effects, such as fog, for use from Python.

    Args:
        *effects: The entries of a pass's `effects`, in order. A string is a plugin's name.
        depth: The keys of a pass's `depth`, which apply to images with no depth or intrinsics.
        seed: Seeds the effects, together with a call's `key`.
        plugins: Python files that register more plugins.

    Returns:
        A callable that applies the effects to an image.

    Raises:
        InputError: There is no effect, a plugin is unknown, or an option is invalid.
    """
    if not effects:
        raise InputError("load_effects needs at least one effect, such as 'fog'.")
    if not isinstance(seed, int | np.integer):
        raise InputError(f"seed: expected an integer, not {seed!r}.")
    registry = Registry(plugins)
    errors = ValidationErrors.from_values({"effects": list(effects), "depth": dict(depth or {})})
    settings = Resolver(registry, errors).resolve_effects(errors.parse_document(EffectSettings))
    return EffectChain(errors.raise_if_any(settings), registry, int(seed))


class EffectChain:
    """Effects that are applied in order. `load_effects` creates one. It is picklable.

    Args:
        settings: The validated effect entries and depth options.
        registry: The registry that has their plugins.
        seed: Seeds the effects, together with a call's `key`.
    """

    def __init__(self, settings: EffectSettings, registry: Registry, seed: int) -> None:
        self._settings, self._registry, self._seed = settings, registry, seed
        self._effects: list[Effect] = [
            registry.create_plugin("effect", entry.use, entry.options) for entry in settings.effects
        ]
        self._estimator: DepthEstimator | None = None
        if model := settings.depth.model:
            self._estimator = registry.create_plugin("depth_estimator", model.use, model.options)
        self._estimator_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return EffectChain, (self._settings, self._registry, self._seed)

    def __call__(
        self,
        image: Any,
        *,
        depth_m: Array | None = None,
        intrinsics: Intrinsics | None = None,
        timestamp_s: float | None = None,
        key: object = None,
    ) -> Any:
        """Apply the effects to a NumPy array, a PIL image or a torch tensor.

        Args:
            image: The input image, which is not modified.
            depth_m: Its depth in metres. NaN and 0 mark holes, which are filled.
            intrinsics: Its camera's `fx`, `fy`, `cx` and `cy`, in pixels.
            timestamp_s: Its time in a sequence.
            key: Seeds the effects, together with the seed. The default is the image's content.

        Returns:
            The result, in the format of `image`.

        Raises:
            PictureError: `image` is unsupported, or `depth_m` has another shape or unit.
            InputError: `intrinsics` is invalid.
        """
        pixels = convert_to_rgb(image)
        key = compute_pixel_checksum(pixels[::16]) if key is None else key
        result = self.render_image(pixels, depth_m, intrinsics, timestamp_s, str(key))
        return convert_from_rgb(result.image, image)

    def render_image(
        self,
        image: Image,
        depth_m: Array | None,
        intrinsics: Intrinsics | None,
        timestamp_s: float | None,
        key: str,
        depth_name: str = "depth_m",
    ) -> EffectResult:
        """Apply the effects to a `uint8` RGB `image`. Errors call its depth `depth_name`."""
        if depth_m is not None:
            depth_m = validate_depth(depth_m, image, depth_name, self._settings.depth.range_m)
        intrinsics = self._resolve_intrinsics(intrinsics, image)
        depth_m, depth_source = self._resolve_depth(depth_m, _make_read_only(image), intrinsics)
        for index, (entry, effect) in enumerate(
            zip(self._settings.effects, self._effects, strict=True)
        ):
            rng = create_rng(self._seed, "effect", key, index)
            context = EffectContext(_make_read_only(depth_m), intrinsics, timestamp_s, rng)
            output = effect.apply_effect(_make_read_only(image), context)
            image = validate_effect_output(output, image, entry.use)
        return EffectResult(image if image.flags.writeable else image.copy(), depth_source)

    def _resolve_intrinsics(self, intrinsics: Intrinsics | None, image: Image) -> Intrinsics:
        if intrinsics is None:
            width, height = get_size(image)
            half_angle = math.radians(self._settings.depth.field_of_view_deg) / 2
            focal_px = width / 2 / math.tan(half_angle)
            return Intrinsics(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
        values = np.asarray(intrinsics, float)
        if values.shape != (4,) or not np.isfinite(values).all() or values[:2].min() < 4:
            raise InputError(f"intrinsics: expected (fx, fy, cx, cy) in pixels, not {intrinsics}.")
        return Intrinsics(*values.tolist())

    def _resolve_depth(
        self, depth_m: DepthMap | None, image: Image, intrinsics: Intrinsics
    ) -> tuple[DepthMap, str]:
        """Return a depth map with no holes, and the name of its source."""
        options = self._settings.depth
        horizon_px = intrinsics.cy if options.horizon is None else options.horizon * len(image)
        if depth_m is not None and (depth_m > 0).any():
            return fill_holes(depth_m, image, horizon_px), "dataset"
        if self._estimator is None:
            return compute_ground_depth(
                image, intrinsics, horizon_px, options.camera_height_m, options.background_m
            ), "ground_plane"
        with self._estimator_lock:
            estimate = self._estimator.estimate_depth(image)
        depth_m = validate_depth(estimate, image, "The output of depth.model", options.range_m)
        return fill_holes(depth_m, image, horizon_px), "model"


def validate_effect_output(output: object, image: Image, effect_name: str) -> Image:
    array = np.asarray(output)
    if array.shape != image.shape or array.dtype != np.uint8:
        raise RainRigError(
            f"The effect '{effect_name}' must return uint8 {image.shape}, "
            f"but returned {array.dtype} {array.shape}."
        )
    return np.ascontiguousarray(array)


def _make_read_only(array: Array) -> Array:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
