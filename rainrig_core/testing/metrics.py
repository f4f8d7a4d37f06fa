"""The conformance suite for metrics."""

from typing import Any

import numpy as np
import pytest

from rainrig_core.evaluation.metric_spec import validate_score
from rainrig_core.media import Image
from rainrig_core.simulation.streets import draw_street
from rainrig_core.testing.base import Conformance


class MetricConformance(Conformance):
    """Checks a `Metric`: finite scores, determinism and its direction. Implement `make`."""

    @pytest.fixture
    def metric(self) -> Any:
        metric = self.make()
        assert metric.list_missing_requirements() == []
        return metric

    @pytest.mark.parametrize("size", [(64, 32), (33, 130)])
    def test_score_is_finite_at_any_size(self, metric: Any, size: tuple[int, int]) -> None:
        validate_score(metric.compute_score(*_make_noisy_pair(20, size)))

    def test_score_of_identical_images_is_finite(self, metric: Any) -> None:
        validate_score(metric.compute_score(*_make_noisy_pair(0)))

    def test_score_is_deterministic(self, metric: Any) -> None:
        first, _, repeated = (
            metric.compute_score(*_make_noisy_pair(noise)) for noise in (9, 50, 9)
        )
        assert first == repeated, "scores are cached, so must be deterministic"

    def test_more_noise_scores_worse(self, metric: Any) -> None:
        slight, heavy = (metric.compute_score(*_make_noisy_pair(noise)) for noise in (3, 60))
        is_worse = heavy < slight if metric.higher_is_better else heavy > slight
        assert is_worse, f"`higher_is_better` is wrong: noise changed {slight} to {heavy}"


def _make_noisy_pair(noise_std: float, size: tuple[int, int] = (64, 48)) -> tuple[Image, Image]:
    rng = np.random.default_rng(0)
    reference = draw_street(size, rng)[0]
    return rng.normal(reference, noise_std).clip(0, 255).astype(np.uint8), reference
