"""Applying a dataset's `select:` to its samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rainrig_core.data.error_collection import map_collecting_errors
from rainrig_core.errors import InputError, PictureError
from rainrig_core.interfaces.datasets import Dataset, Sample
from rainrig_core.interfaces.progress import Progress
from rainrig_core.recipe.schema import Select
from rainrig_core.selection import (
    TRAIN,
    VAL,
    SampleRecord,
    apply_limit,
    create_sample_records,
    list_samples,
    subsample_scenes,
)
from rainrig_core.selection.image_features import ImageFeatures, classify_daytime, group_scenes
from rainrig_core.selection.near_duplicates import Grouping, group_near_duplicates
from rainrig_core.selection.splits import get_scene, get_undecided_splits
from rainrig_core.storage.sources import SourceCache
from rainrig_core.workers import parallel_map


@dataclass
class SubsetSelection:
    all_records: list[SampleRecord]
    selected_records: list[SampleRecord]
    is_daytime: Mapping[str, bool] = field(default_factory=dict)
    """By sample id, if features were computed."""
    threshold: float | None = None
    unreadable: Mapping[str, PictureError] = field(default_factory=dict)


def select_subset(
    name: str,
    dataset: Dataset,
    rules: Select,
    seed: int,
    sources: SourceCache,
    progress: Progress,
    *,
    force_features: bool = False,
) -> SubsetSelection:
    """Scenes are grouped before splits are drawn, so that none ends up on both sides.

    With `force_features`, the images are classified as day or dusk even if no rule needs it.
    """
    stored_splits = sources.get_splits(name)
    dataset.pinned_ids = frozenset(stored_splits)
    samples, subset = list_samples(name, dataset), SubsetSelection([], [])
    groups_by_distance = rules.per_scene or rules.group_scenes
    features: dict[str, ImageFeatures] = {}
    if groups_by_distance or rules.light or force_features:
        features, subset.unreadable = _compute_features(name, samples, sources, progress)
        if not features:
            raise InputError(f"No image of {name} can be read. {subset.unreadable[samples[0].id]}")
        is_daytime, subset.threshold = classify_daytime(
            [*features.values()], rules.light_by, rules.light_threshold
        )
        subset.is_daytime = dict(zip(features, is_daytime, strict=True))

    grouping, fixed_splits = Grouping({}, {}), {}
    if groups_by_distance:
        known_scenes = [get_scene(sample) for sample in samples if sample.id in features]
        groups = group_scenes([*features.values()], known_scenes, rules.scene_distance)
        grouping = Grouping(dict(zip(features, groups, strict=True)), {})
    elif rules.group_scenes is None and (ungrouped := _find_ungrouped(samples)):
        features = features or _compute_features(name, ungrouped, sources, progress)[0]
        ungrouped_features = {
            sample.id: features[sample.id] for sample in ungrouped if sample.id in features
        }
        grouping = group_near_duplicates(ungrouped_features, stored_splits)
        # An unreadable image is reported later if it is selected, and must not be all of val.
        fixed_splits = {sample.id: TRAIN for sample in ungrouped if sample.id not in features}
    fixed_splits |= grouping.splits | stored_splits
    subset.all_records = create_sample_records(
        name, samples, dataset.label_set, seed, fixed_splits, grouping.scenes
    )
    if grouping.splits:
        progress.note(
            _describe_sequence(name, [fixed_splits[sample_id] for sample_id in grouping.splits])
        )

    records = [record for record in subset.all_records if record.id not in subset.unreadable]
    if rules.light:
        records = [
            record for record in records if subset.is_daytime[record.id] == (rules.light == "day")
        ]
        if not records:
            raise InputError(
                f"{name}: no image was taken by {rules.light}. Set `light_threshold` to another "
                "brightness, or to `dataset_mean` to divide the dataset at its mean."
            )
    if rules.per_scene:
        indices = subsample_scenes(
            [f"{record.split} {record.scene}" for record in records], rules.per_scene
        )
        records = [records[index] for index in indices]
    train_records = [record for record in records if record.split == TRAIN]
    limited_train = set(apply_limit(train_records, rules.train, seed, stored_splits))
    records = [record for record in records if record.split != TRAIN or record in limited_train]
    subset.selected_records = apply_limit(records, rules.limit, seed, stored_splits)
    return subset


def _find_ungrouped(samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples for which the dataset gives no final split, scene or longer sequence."""
    undecided = get_undecided_splits(samples)
    sequence_lengths = Counter(sample.sequence for sample in samples if sample.sequence)
    return [
        sample
        for sample in samples
        if sample.split in undecided
        and sample.scene is None
        and sequence_lengths[sample.sequence or ""] < 2
    ]


def _describe_sequence(name: str, splits: Sequence[str]) -> str:
    if VAL not in splits:
        return (
            f"{name}: {len(splits):,} images are near-duplicates of each other, so all are in "
            "train. To split them regardless, set `select: {group_scenes: false}`."
        )
    counts = ", ".join(f"{count:,} {split}" for split, count in Counter(splits).items())
    return f"{name}: {len(splits):,} images form one sequence, split in name order: {counts}."


def _compute_features(
    name: str, samples: Sequence[Sample], sources: SourceCache, progress: Progress
) -> tuple[dict[str, ImageFeatures], dict[str, PictureError]]:
    """Return the features of the readable samples and the errors of the others, by id."""
    samples_by_id, errors = {sample.id: sample for sample in samples}, dict[str, PictureError]()
    # A cache hit costs less than handing it to a thread.
    features = {sample.id: sources.get_cached_features(name, sample) for sample in samples}
    if uncached_ids := [sample_id for sample_id, value in features.items() if value is None]:
        features |= map_collecting_errors(
            lambda sample_id: sources.compute_features(name, samples_by_id[sample_id]),
            uncached_ids,
            errors.__setitem__,
            progress,
            f"Computing features of {name}",
            mapper=parallel_map,
        )
    return {sample_id: value for sample_id, value in features.items() if value is not None}, errors
