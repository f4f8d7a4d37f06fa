"""Seeded splits. A scene's split depends only on its name, so it is stable as a dataset grows."""

from collections.abc import Iterable, Mapping, Sequence

from rainrig_core.digests import hash_to_fraction
from rainrig_core.interfaces.datasets import Sample

TRAIN, VAL, TEST = "train", "val", "test"
GAP = "gap"
"""The split of the frames between a sequence's train and val parts: neither trained nor scored."""

VAL_FRACTION = 0.2
_HOLDOUT_FRACTION = 0.1


def get_scene(sample: Sample) -> str:
    return (sample.sequence or sample.id) if sample.scene is None else sample.scene


def _join_sequence_scenes(samples: Sequence[Sample], scenes: Mapping[str, str]) -> dict[str, str]:
    """Return `scenes`, with one name for all the scenes that share a sequence.

    A dataset that is a single sequence keeps its scenes, since nothing else could be held out.
    """
    if len({sample.sequence for sample in samples}) == 1:
        return dict(scenes)
    parents: dict[str, str] = {}

    def find_root(scene: str) -> str:
        while (parent := parents.get(scene, scene)) != scene:
            parents[scene] = scene = parents.get(parent, parent)
        return scene

    first_scenes: dict[str, str] = {}
    for sample in samples:
        if sample.sequence is not None:
            first_scene = first_scenes.setdefault(sample.sequence, scenes[sample.id])
            root, child = sorted([find_root(first_scene), find_root(scenes[sample.id])])
            parents[child] = root
    return {sample_id: find_root(scene) for sample_id, scene in scenes.items()}


def get_undecided_splits(samples: Sequence[Sample]) -> tuple[str | None, ...]:
    """Return the values of `Sample.split` that the seeded split replaces."""
    # A val split is drawn from train only if the dataset has no other split to score on.
    has_held_out_split = any(sample.split in (VAL, TEST) for sample in samples)
    return (None,) if has_held_out_split else (None, TRAIN)


def assign_splits(
    samples: Sequence[Sample],
    seed: int,
    stored_splits: Mapping[str, str],
    scenes: Mapping[str, str],
) -> list[str]:
    """Return the split of each sample. `stored_splits` take precedence. Both mappings are by id."""
    scenes = _join_sequence_scenes(samples, scenes)

    def get_scene_name(sample: Sample) -> str:
        return scenes[sample.id]

    undecided = get_undecided_splits(samples)
    unassigned = [sample for sample in samples if sample.split in undecided]
    pinned = {
        get_scene_name(sample): stored_splits[sample.id]
        for sample in unassigned
        if sample.id in stored_splits
    }
    # An unassigned image takes the split that the dataset declares for the rest of its scene.
    declared_splits = {
        get_scene_name(sample): str(sample.split)
        for sample in samples
        if sample.split not in undecided
    }
    draws = {
        scene: hash_to_fraction(seed, "split", scene)
        for scene in dict.fromkeys(map(get_scene_name, unassigned))
    }
    pinned = {
        scene: declared_splits[scene]
        for scene in draws
        if declared_splits.get(scene) in (TRAIN, VAL)
    } | pinned
    splits_by_scene = {
        scene: VAL if draw < VAL_FRACTION else TRAIN for scene, draw in draws.items()
    } | pinned

    # If a split is empty, move the unpinned scene that is closest to the threshold into it.
    existing_splits = {sample.split for sample in samples if sample.split not in undecided}
    for split, select_closest in ((VAL, min), (TRAIN, max)):
        unpinned = [scene for scene in draws if scene not in pinned]
        if unpinned and split not in {*existing_splits, *splits_by_scene.values()}:
            splits_by_scene[select_closest(unpinned, key=draws.__getitem__)] = split
    return [
        stored_splits.get(sample.id)
        or (
            splits_by_scene[get_scene_name(sample)]
            if sample.split in undecided
            else str(sample.split)
        )
        for sample in samples
    ]


def select_holdout_scenes(scenes: Iterable[str], seed: int) -> set[str]:
    """Return a tenth of `scenes` for checkpoint selection, or none if there is only one."""
    ranked = sorted(set(scenes), key=lambda scene: hash_to_fraction(seed, "holdout", scene))
    return set(ranked[: max(1, round(len(ranked) * _HOLDOUT_FRACTION))] if len(ranked) > 1 else ())
