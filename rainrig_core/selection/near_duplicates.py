"""Keep near-duplicate images, such as consecutive video frames, on one side of a seeded split."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rainrig_core.media import Array
from rainrig_core.selection.image_features import (
    ImageFeatures,
    find_neighbours,
    label_components,
    stack_thumbnails,
)
from rainrig_core.selection.splits import GAP, TRAIN, VAL, VAL_FRACTION

# A distance is one minus a correlation. This limit is for consecutive images in name order.
_MAX_DISTANCE_RANGE = (0.05, 0.45)
# The more pairs are compared, the closer a match must be, or false ones chain a dataset together.
_WINDOW_FACTOR, _GLOBAL_FACTOR = 0.6, 0.25
_WINDOW_SIZE = 8  # images in name order, which may interleave several cameras
_MAX_GRADIENT = 8  # grey levels; clipped so that a shared border or overlay does not dominate
_COMPARED_TRAIN_COUNT = 1000


@dataclass(frozen=True)
class Grouping:
    """Both mappings are by sample id."""

    scenes: dict[str, str]
    splits: dict[str, str]
    """Only for the images of a scene that is too large for the seeded split."""


def group_near_duplicates(
    features_by_id: Mapping[str, ImageFeatures], stored_splits: Mapping[str, str]
) -> Grouping:
    """Join near-duplicates into scenes, each named after its first image."""
    ids = sorted(features_by_id, key=_get_natural_sort_key)
    if len(ids) < 2:
        return Grouping({}, {})
    features = _compute_features(stack_thumbnails([features_by_id[id] for id in ids]))
    max_distance = _get_max_distance(features)
    links = _find_links(features, max_distance)
    components = label_components(len(ids), *links)
    first_indices = np.unique(components, return_index=True)[1][components]
    scenes = {id: ids[index] for id, index in zip(ids, first_indices, strict=True)}

    members = np.flatnonzero(components == np.bincount(components).argmax())
    if len(members) <= max(1, (1 - VAL_FRACTION) * len(ids)):
        return Grouping(scenes, {})
    member_ids = [ids[index] for index in members]
    train_count = _get_train_count([stored_splits.get(id) for id in member_ids])
    gap_distance = _WINDOW_FACTOR * max_distance
    is_gap = _find_gap(features, links, gap_distance, *np.split(members, [train_count]))
    # If every remaining frame resembles a train frame, as from a fixed camera, none is scored.
    tail_splits = np.where(is_gap, TRAIN if is_gap.all() else GAP, VAL).tolist()
    splits = dict(zip(member_ids, [TRAIN] * train_count + tail_splits, strict=True))
    scenes |= {id: f"{member_ids[0]} ({split})" for id, split in splits.items() if split != TRAIN}
    return Grouping(scenes, splits)


def _get_natural_sort_key(id: str) -> list[str | int]:
    """Sort `frame9` before `frame10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", id))]


def _compute_features(thumbnails: Array) -> Array:
    """Return vectors whose dot product is the mean correlation of brightness and of its gradient.

    Brightness alone would join most street images, which all have sky above road. A flat image
    gets a short vector, so it matches nothing.
    """
    gradients = np.diff(thumbnails, axis=2).clip(-_MAX_GRADIENT, _MAX_GRADIENT)
    parts = []
    for maps in (thumbnails, gradients):
        vectors = maps.reshape(len(maps), -1)
        vectors = vectors - vectors.mean(axis=1, keepdims=True)
        vectors /= np.maximum(vectors.std(axis=1, keepdims=True), 0.5)
        parts.append(vectors / (2 * vectors.shape[1]) ** 0.5)
    return np.hstack(parts)


def _get_max_distance(features: Array) -> float:
    """Return a limit below the typical distance, which is low where all images share a layout."""
    distances = 1 - np.vecdot(features, np.roll(features, len(features) // 2, axis=0))
    return float(np.clip(0.8 * np.median(distances), *_MAX_DISTANCE_RANGE))


def _find_links(features: Array, max_distance: float) -> Array:
    """Return the index pairs of near-duplicates, with shape (2, link count)."""
    indices = np.arange(len(features))
    strict_distance = _GLOBAL_FACTOR * max_distance
    neighbours = find_neighbours(features, np.sqrt(2 * strict_distance), tolerance=3)
    candidates = [(column, strict_distance) for column in neighbours.T]
    for offset in range(1, _WINDOW_SIZE + 1):
        limit = max_distance if offset == 1 else _WINDOW_FACTOR * max_distance
        candidates.append((np.minimum(indices + offset, indices[-1]), limit))
    links = []
    for other_indices, limit in candidates:
        is_linked = 1 - np.vecdot(features, features[other_indices]) <= limit
        links.append((indices[is_linked], other_indices[is_linked]))
    return np.concatenate(links, axis=1)


def _get_train_count(stored_splits: list[str | None]) -> int:
    """Return where to cut a sequence. A stored run's cut is unchanged if the sequence grows."""
    indices = [index for index, split in enumerate(stored_splits) if split in (GAP, VAL)]
    train_count = min([round((1 - VAL_FRACTION) * len(stored_splits)), *indices])
    train_ends = [index + 1 for index, split in enumerate(stored_splits) if split == TRAIN]
    return max([train_count, *train_ends])


def _find_gap(
    features: Array, links: Array, max_distance: float, train_indices: Array, tail_indices: Array
) -> Array:
    """Return, for each of `tail_indices`, whether it is a near-duplicate of a train image."""
    # Links reach the whole sequence but only the nearest few, so the end is compared in full.
    directed_links = np.hstack([links, links[::-1]])
    linked_indices = directed_links[1, np.isin(directed_links[0], train_indices)]
    correlations = features[tail_indices] @ features[train_indices[-_COMPARED_TRAIN_COUNT:]].T
    is_close = 1 - correlations.max(axis=1, initial=0) <= max_distance
    return np.asarray(is_close | np.isin(tail_indices, linked_indices))
