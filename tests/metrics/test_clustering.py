from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from rainrig_core import VOID, external_measures, internal_measures
from tests.support import make_street_image

SEEDS, COUNTS = st.integers(0, 999), st.integers(1, 6)


@given(SEEDS, COUNTS, COUNTS)
def test_external_measures_match_reference_implementations(seed, class_count, cluster_count):
    rng = np.random.default_rng(seed)
    truth, ids = (
        rng.choice([*range(count), VOID][: count + (seed & 1)], (6, 7)).astype(np.uint8)
        for count in (class_count, cluster_count)
    )
    true_ids, cluster_ids = truth[truth != VOID], ids[truth != VOID]
    pairs = [
        (true_ids[i] == true_ids[j], cluster_ids[i] == cluster_ids[j])
        for i, j in combinations(range(len(true_ids)), 2)
    ]
    assert external_measures(truth, ids) == pytest.approx(
        {
            "jaccard": sum(map(all, pairs)) / sum(map(any, pairs)),
            "rand": metrics.rand_score(true_ids, cluster_ids),
            "fowlkes_mallows": metrics.fowlkes_mallows_score(true_ids, cluster_ids),
            "homogeneity": metrics.homogeneity_score(true_ids, cluster_ids),
            "nmi": metrics.normalized_mutual_info_score(true_ids, cluster_ids),
        },
        abs=1e-9,
    )


@given(SEEDS, st.integers(2, 6))
def test_internal_measures_match_reference_implementations(seed, cluster_count):
    rng = np.random.default_rng(seed)
    image, ids = (
        rng.integers(0, 256, (5, 8, 3), np.uint8),
        3 * rng.integers(0, cluster_count, (5, 8), np.uint8),
    )
    points, labels, distances = (
        image.reshape(-1, 3).astype(float),
        ids.ravel(),
        {True: [], False: []},
    )
    for i, j in combinations(range(40), 2):
        distances[labels[i] == labels[j]].append(np.linalg.norm(points[i] - points[j]))
    assert internal_measures(image, ids) == pytest.approx(
        {
            "davies_bouldin": metrics.davies_bouldin_score(points, labels),
            "silhouette": metrics.silhouette_score(points, labels),
            "beta_cv": np.mean(distances[True]) / np.mean(distances[False]),
        },
        rel=1e-5,
    )


def test_sampled_silhouette_approximates_the_exact_value():
    image = make_street_image(0, (100, 80))
    ids = image[..., 2] // 64
    expected = metrics.silhouette_score(image.reshape(-1, 3).astype(float), ids.ravel())
    assert internal_measures(image, ids)["silhouette"] == pytest.approx(expected, abs=0.03)


def test_pair_counts_do_not_overflow():
    halves = np.repeat(np.uint8([0, 1]), 12_000_000).reshape(4000, -1)
    assert external_measures(halves, halves * 0) == pytest.approx(
        {"jaccard": 0.5, "rand": 0.5, "fowlkes_mallows": 0.5**0.5, "homogeneity": 0, "nmi": 0},
        abs=1e-6,
    )


def test_undefined_measures_are_none():
    zero_ids = np.zeros((96, 192), np.uint8)
    assert set(internal_measures(make_street_image(0), zero_ids).values()) == {None}
    assert set(external_measures(zero_ids + VOID, zero_ids).values()) == {None}
