"""Conformance suites for effects and depth estimators."""

import numpy as np
import pytest

from rainrig_core.effects.chain import validate_effect_output
from rainrig_core.effects.ground_plane import compute_ground_depth
from rainrig_core.interfaces.depth_validation import validate_depth
from rainrig_core.interfaces.effects import Effect, EffectContext
from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.media import Image, Size
from rainrig_core.simulation.streets import draw_street
from rainrig_core.testing.base import Conformance
from rainrig_core.workers import parallel_map

_SIZES = [(64, 32), (97, 61), (33, 130)]


class EffectConformance(Conformance):
    """Checks an `Effect`: shape, infinite depth, determinism and threads. Implement `make`."""

    @pytest.mark.parametrize("size", _SIZES)
    def test_any_size_and_read_only_input_are_accepted(self, size: Size) -> None:
        _render_street(self.make(), 0, size)

    def test_infinite_depth_and_missing_timestamp_are_accepted(self) -> None:
        image = _make_street_image(0, _SIZES[0])
        depth_m = np.full(image.shape[:2], np.inf, np.float32)
        context = EffectContext(depth_m, Intrinsics(64, 64, 32, 16), None, np.random.default_rng(0))
        with np.errstate(invalid="raise"):
            _apply_effect(self.make(), image, context)

    def test_output_depends_only_on_image_and_context(self) -> None:
        effect = self.make()
        _render_street(effect, 1)
        assert np.array_equal(_render_street(effect, 0), _render_street(self.make(), 0)), (
            "a resumed run must get the same frames: keep no state, and use only context.rng"
        )

    def test_concurrent_calls_match_sequential_calls(self) -> None:
        effect = self.make()
        expected = [_render_street(effect, seed) for seed in range(8)]
        outputs = list(parallel_map(lambda seed: _render_street(effect, seed), range(8), 4))
        assert np.array_equal(outputs, expected), "apply_effect must be thread-safe"


class DepthEstimatorConformance(Conformance):
    """Checks a `DepthEstimator`: shape, units and determinism. Implement `make`."""

    @pytest.mark.parametrize("size", _SIZES)
    def test_depth_has_the_image_shape_and_is_in_metres(self, size: Size) -> None:
        image = _make_street_image(0, size)
        validate_depth(self.make().estimate_depth(image), image, "The estimate")

    def test_output_is_deterministic(self) -> None:
        image = _make_street_image(0, _SIZES[0])
        first, second = (self.make().estimate_depth(image) for _ in range(2))
        assert np.array_equal(first, second, equal_nan=True), "a resumed run needs the same depth"


def _make_street_image(seed: int, size: Size) -> Image:
    image = draw_street(size, np.random.default_rng(seed))[0]
    image.flags.writeable = False
    return image


def _render_street(effect: Effect, seed: int, size: Size = (192, 96)) -> Image:
    image, intrinsics = _make_street_image(seed, size), Intrinsics(1000, 1000, *np.divide(size, 2))
    depth_m = compute_ground_depth(image, intrinsics, intrinsics.cy, 0.3, 40)
    depth_m.flags.writeable = False
    context = EffectContext(depth_m, intrinsics, seed / 10, np.random.default_rng(seed))
    return _apply_effect(effect, image, context)


def _apply_effect(effect: Effect, image: Image, context: EffectContext) -> Image:
    return validate_effect_output(effect.apply_effect(image, context), image, type(effect).__name__)
