"""The frames on which a model loses most under rain."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import ORIGINAL
from rainrig_core.selection import SampleRecord

type ScoresByVariant = Mapping[ImageVariant, Mapping[str, float]]
"""A model's main score, by variant and sample id. It lacks the images where that is undefined."""


class WorstFrame(NamedTuple):
    model: PredictionCache
    record: SampleRecord
    scores: dict[ImageVariant, float]
    """Of the original, of the pass with the largest loss, and of its derained variants."""


def list_worst_ids(scores: ScoresByVariant, variant: ImageVariant, count: int) -> list[str]:
    """Return the ids whose score on `variant` is furthest below that on their originals."""
    originals = scores[ImageVariant(ORIGINAL)]
    return heapq.nsmallest(
        count, scores[variant], lambda sample_id: scores[variant][sample_id] - originals[sample_id]
    )


def select_worst_frames(
    model: PredictionCache, scores: ScoresByVariant, records: Mapping[str, SampleRecord], count: int
) -> list[WorstFrame]:
    """Return up to `count` different images, each in the pass where it loses most."""
    originals = scores[ImageVariant(ORIGINAL)]
    candidates = [
        (scores[variant][sample_id] - originals[sample_id], sample_id, variant.source)
        for variant in scores
        if variant.role == "rainy"
        for sample_id in list_worst_ids(scores, variant, count)
    ]
    passes_by_id: dict[str, str] = {}
    for _, sample_id, pass_name in sorted(candidates, key=lambda candidate: candidate[0]):
        passes_by_id.setdefault(sample_id, pass_name)
    return [
        WorstFrame(
            model,
            records[sample_id],
            {
                variant: by_id[sample_id]
                for variant, by_id in scores.items()
                if variant.source in (ORIGINAL, pass_name)
            },
        )
        for sample_id, pass_name in list(passes_by_id.items())[:count]
    ]
