"""Per-image comparison of each variant of a run's images with its reference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_digest
from rainrig_core.evaluation.evaluator import score_pairs
from rainrig_core.evaluation.score_cache import ScoreCache
from rainrig_core.interfaces.progress import Progress
from rainrig_core.models.input_selection import filter_available_variants
from rainrig_core.models.prediction_cache import ImageVariant
from rainrig_core.selection import SampleRecord
from rainrig_core.source_code import fingerprint_core


@dataclass(frozen=True)
class Comparison[Value]:
    """`compare` receives the first of `read_inputs`, the reference, and then any other inputs."""

    subject: str
    """What is scored, for the progress label."""
    get_fingerprint: Callable[[SampleRecord, ImageVariant], object]
    """Returns everything but the variant's pixels that determines the value, as JSON."""
    read_reference: Callable[[SampleRecord], Any]
    read_inputs: Callable[[SampleRecord, ImageVariant], tuple[Any, ...]]
    compare: Callable[..., Value]
    decode_value: Callable[[Any], Value]
    """Restores a value from JSON."""


@dataclass(frozen=True)
class VariantComparer:
    reader: RunReader
    score_cache: ScoreCache
    progress: Progress

    def compare_variants[Value](
        self,
        comparison: Comparison[Value],
        records: Sequence[SampleRecord],
        variants: Sequence[ImageVariant],
    ) -> dict[ImageVariant, dict[str, Value]]:
        """Return the values by variant and sample id, and compute only those not yet cached."""
        keys = {
            record: {
                variant: compute_digest(
                    fingerprint_core(),
                    comparison.get_fingerprint(record, variant),
                    variant.get_checksum(self.reader, record),
                )
                for variant in filter_available_variants(self.reader, [record], variants)
            }
            for record in records
        }
        self._compute_missing_values(comparison, keys)
        values = {
            variant: {
                record.id: comparison.decode_value(self.score_cache.read_value(key))
                for record in records
                if (key := keys[record].get(variant))
            }
            for variant in variants
        }
        return {variant: by_id for variant, by_id in values.items() if by_id}

    def _compute_missing_values(
        self, comparison: Comparison[Any], keys: dict[SampleRecord, dict[ImageVariant, str]]
    ) -> None:
        missing_variants = {
            record: variants
            for record, by_variant in keys.items()
            if (variants := [v for v, key in by_variant.items() if key not in self.score_cache])
        }

        def read_pairs(record: SampleRecord) -> Iterator[tuple[Any, ...]]:
            reference = comparison.read_reference(record)
            for variant in missing_variants[record]:
                prediction, *others = comparison.read_inputs(record, variant)
                yield prediction, reference, *others

        def store_values(record: SampleRecord, values: list[Any]) -> None:
            for variant, value in zip(missing_variants[record], values, strict=True):
                self.score_cache.write_value(keys[record][variant], value)

        if records := list(missing_variants):
            label = f"Scoring {comparison.subject} on {records[0].dataset}"
            score_pairs(
                records,
                read_pairs,
                comparison.compare,
                self.progress,
                label,
                on_scores=store_values,
            )
