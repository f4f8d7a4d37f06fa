from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import Dataset, InputError, Sample
from rainrig_core.selection import (
    apply_limit,
    create_sample_records,
    list_samples,
    select_holdout_scenes,
)

SEEDS = st.integers(0, 999)


class InMemoryDataset(Dataset):
    def __init__(self, samples):
        self._samples = samples

    def samples(self):
        return self._samples


def get_splits(samples, seed=0, stored_splits=None):
    return {
        record.id: record.split
        for record in create_sample_records(
            "d", list_samples("d", InMemoryDataset(samples)), None, seed, stored_splits or {}
        )
    }


def make_unassigned_samples(count, per_scene=1):
    return [Sample(f"{n}.jpg", scene=str(n // per_scene)) for n in range(count)]


@given(st.integers(2, 30), SEEDS)
def test_seeded_split_is_nonempty_and_never_divides_a_scene(scene_count, seed):
    splits = get_splits(make_unassigned_samples(3 * scene_count, per_scene=3), seed)
    assert set(splits.values()) == {"train", "val"}
    assert all(splits[f"{n}.jpg"] == splits[f"{n - n % 3}.jpg"] for n in range(3 * scene_count))


@given(st.integers(1, 20), st.integers(0, 40), SEEDS)
def test_stored_splits_are_stable_when_samples_are_added(count, added_count, seed):
    initial_splits = get_splits(make_unassigned_samples(count, 2), seed)
    extended_splits = get_splits(
        make_unassigned_samples(count + added_count, 2), seed, stored_splits=initial_splits
    )
    assert initial_splits.items() <= extended_splits.items()
    assert all(
        extended_splits[f"{n}.jpg"] == extended_splits[f"{n - n % 2}.jpg"]
        for n in range(count + added_count)
    )


def test_val_split_is_a_seeded_fifth_of_the_samples():
    assert 350 < Counter(get_splits(make_unassigned_samples(2000)).values())["val"] < 450
    assert get_splits(make_unassigned_samples(50), seed=1) != get_splits(
        make_unassigned_samples(50), seed=2
    )


def test_declared_splits_are_kept_and_val_is_created_only_if_missing():
    samples = [Sample(f"{n}", "train") for n in range(20)] + [Sample("t", "test")]
    assert Counter(get_splits([*samples, Sample("v", "val")]).values()) == {
        "train": 20,
        "val": 1,
        "test": 1,
    }
    assert Counter(get_splits(samples).values()) == {"train": 20, "test": 1}
    assert set(get_splits(samples[:-1]).values()) == {"train", "val"}


@given(st.integers(2, 60), SEEDS)
def test_limit_is_stratified_and_monotonic(limit, seed):
    samples = [Sample(f"{n}", "val" if n < 10 else "train") for n in range(50)]
    records = create_sample_records(
        "d", list_samples("d", InMemoryDataset(samples)), None, seed, {}
    )
    selected = apply_limit(records, limit, seed)
    assert len(selected) == min(limit, 50)
    assert 1 <= Counter(record.split for record in selected)["val"] <= len(selected) / 5 + 1
    assert set(selected) <= set(apply_limit(records, limit + 1, seed))


@pytest.mark.parametrize(
    "ids", [["A.jpg", "a.jpg"], ["a.jpg", "a.jpg.png"], ["a", "a"], ["../a"], ["/a"], [""]]
)
def test_colliding_ids_and_ids_outside_the_root_are_rejected(ids):
    with pytest.raises(InputError, match="clash|not a path below"):
        get_splits([Sample(id) for id in ids])


def test_holdout_is_a_tenth_of_the_scenes_and_never_all():
    assert [len(select_holdout_scenes(map(str, range(count)), 0)) for count in (1, 2, 200)] == [
        0,
        1,
        20,
    ]
