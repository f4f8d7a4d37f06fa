"""Bootstrap intervals, and the weighted statistics that they resample."""

import numpy as np
import pytest
import scipy.stats

from rainrig_core import metrics
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.metrics import bootstrap
from rainrig_core.metrics.aggregation import create_mean_aggregation
from rainrig_core.metrics.average_precision import create_map_aggregation
from rainrig_core.metrics.detection import ImageMatches
from rainrig_core.metrics.segmentation import create_iou_aggregation


def estimate_mean(values, scenes=()):
    return ScoreEstimate(
        create_mean_aggregation(["score"]),
        {str(index): {"score": value} for index, value in enumerate(values)},
        {str(index): str(scene) for index, scene in enumerate(scenes)},
    )


def compute_interval(values, scenes=()):
    return estimate_mean(values, scenes).compute_intervals()["intervals"]["score"]


def create_random_matches(rng):
    count = rng.integers(6)
    class_ids, is_matched = np.sort(rng.integers(3, size=count)), rng.random((10, count)) < 0.5
    true_counts = np.bincount(class_ids, minlength=3) + rng.integers(2, size=3)
    is_ignored = is_matched & (rng.random(count) < 0.2)
    return ImageMatches(class_ids, rng.random(count), is_matched, is_ignored, true_counts)


def create_random_histogram(rng):
    return metrics.count_id_pairs(*rng.integers(4, size=(2, 3, 3), dtype=np.uint8))


def test_interval_of_a_mean_agrees_with_scipy():
    values = np.random.default_rng(1).gamma(2, size=300)
    expected = scipy.stats.bootstrap((values,), np.mean, method="percentile", rng=0)
    low, high = expected.confidence_interval
    assert compute_interval(values) == pytest.approx([low, high], abs=0.07 * (high - low))


@pytest.mark.parametrize(("scene_count", "frame_count"), [(6, 1), (30, 1), (8, 10)])
def test_intervals_cover_the_true_mean_95_percent_of_the_time(scene_count, frame_count):
    rng, scenes = np.random.default_rng(2), np.arange(scene_count).repeat(frame_count)
    intervals = [
        compute_interval(
            rng.normal(size=scene_count)[scenes] + rng.normal(0, 0.1, len(scenes)), scenes
        )
        for _ in range(400)
    ]
    assert np.mean([low < 0 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.03)


def test_a_difference_is_paired():
    rng = np.random.default_rng(3)
    rainy = rng.normal(20, 5, 40)
    derained = rainy + rng.normal(1, 0.1, 40)
    difference = estimate_mean(derained).compute_differences(estimate_mean(rainy))["score"]
    assert difference["value"] == pytest.approx(np.mean(derained - rainy))
    assert difference["interval"] == pytest.approx(compute_interval(derained - rainy))
    assert 0.9 < difference["interval"][0] < difference["interval"][1] < 1.1


@pytest.mark.parametrize(
    ("scenes", "expected"),
    [(range(20), ("images", 20)), ([*range(5)] * 4, ("scenes", 5)), ([0] * 20, ("blocks", 10))],
)
def test_the_resampled_unit_depends_on_the_scenes(scenes, expected):
    resampled = estimate_mean(range(20), scenes).compute_intervals()["resampled"]
    assert (resampled["unit"], resampled["count"]) == expected


def test_a_score_of_too_few_images_has_no_interval():
    assert compute_interval([1, 2, 3, 4]) is None
    assert compute_interval([1, 2, *[None] * 30]) is None
    assert compute_interval([*range(8), *[None] * 30]) is not None


def test_intervals_are_seeded_and_independent_of_the_batch_size(monkeypatch):
    expected = compute_interval(np.arange(11))
    monkeypatch.setattr(bootstrap, "_MAX_BATCH_WEIGHT_COUNT", 80)
    assert compute_interval(np.arange(11)) == expected


@pytest.mark.parametrize(
    ("create_aggregation", "create_value"),
    [
        (create_map_aggregation, create_random_matches),
        (create_iou_aggregation, create_random_histogram),
    ],
)
def test_a_weight_equals_repeating_the_image(create_aggregation, create_value):
    create_statistic, rng = create_aggregation("abc").create_statistic, np.random.default_rng(4)
    for _ in range(30):
        values, weights = [create_value(rng) for _ in range(8)], rng.multinomial(8, [1 / 8] * 8)
        repeated = [values[index] for index in np.arange(8).repeat(weights)]
        np.testing.assert_allclose(
            create_statistic(values)(weights[None].astype(float)),
            create_statistic(repeated)(np.ones((1, 8))),
        )
