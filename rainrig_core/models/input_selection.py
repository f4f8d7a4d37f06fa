"""Selecting the samples and image variants on which models are applied and scored."""

from collections.abc import Sequence

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import ORIGINAL
from rainrig_core.selection import SampleRecord


def list_variants(index: RunIndex, caches: Sequence[PredictionCache] = ()) -> list[ImageVariant]:
    """Return the original, the dry passes, and each wet pass before and after each derainer."""
    derainers = [cache for cache in caches if cache.task.restores_images]
    dry_variants = [ImageVariant(name) for name in index.list_passes(is_wet=False)]
    wet_variants = [
        ImageVariant(name, True, derainer)
        for name in index.list_passes(is_wet=True)
        for derainer in (None, *derainers)
    ]
    return [ImageVariant(ORIGINAL), *dry_variants, *wet_variants]


def filter_available_variants(
    reader: RunReader, records: Sequence[SampleRecord], variants: Sequence[ImageVariant]
) -> list[ImageVariant]:
    """Return the `variants` that exist for at least one of `records`."""
    return [
        variant
        for variant in variants
        if any(reader.has_variant(record, variant.source) for record in records)
    ]


def filter_complete_records(
    reader: RunReader, records: Sequence[SampleRecord], variants: Sequence[ImageVariant]
) -> list[SampleRecord]:
    """Return the `records` for which all `variants` exist."""
    return [
        record
        for record in records
        if all(reader.has_variant(record, variant.source) for variant in variants)
    ]


def list_readable_scored_records(index: RunIndex, reader: RunReader) -> list[SampleRecord]:
    """Return the readable samples of each dataset's scored split, and skip the others."""
    checksums = index.skipped.map_readable_records(
        reader.get_source_checksum, index.list_scored_records(), "Reading images to score"
    )
    return list(checksums)
