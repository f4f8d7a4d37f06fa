"""The score lists of `results.json`. Each row is computed over all the frames of its pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from rainrig_core import metrics
from rainrig_core.data.run_index import RunIndex
from rainrig_core.digests import compute_digest
from rainrig_core.evaluation.box_matching import create_box_matcher
from rainrig_core.evaluation.evaluator import (
    ImageComparison,
    compare_clusters,
    compare_images,
    compare_masks,
    estimate_image_scores,
)
from rainrig_core.evaluation.metric_spec import MetricSpec
from rainrig_core.evaluation.row_builder import Row, RowBuilder
from rainrig_core.evaluation.variant_comparison import Comparison, VariantComparer
from rainrig_core.media import Image
from rainrig_core.metrics.clustering import MEASURE_AGGREGATION, SAMPLE_PIXEL_COUNT
from rainrig_core.metrics.segmentation import JointHistogram, create_iou_aggregation, sum_confusions
from rainrig_core.models.input_selection import filter_available_variants, filter_complete_records
from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import ORIGINAL, Recipe
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.frames import match_colour_mode


class DatasetScorer:
    """Scores the samples of one dataset."""

    def __init__(
        self,
        label_checksums: Mapping[SampleRecord, str],
        variants: Sequence[ImageVariant],
        metric_specs: Sequence[MetricSpec],
        recipe: Recipe,
        index: RunIndex,
        comparer: VariantComparer,
    ) -> None:
        """`label_checksums` has the samples to score, with an empty value if one is unlabelled."""
        self._label_checksums, self._records = label_checksums, list(label_checksums)
        self._reader, self._comparer, self._index = comparer.reader, comparer, index
        self._variants = filter_available_variants(self._reader, self._records, variants)
        self._options, self._metric_specs = recipe.evaluate, metric_specs
        self.rows = RowBuilder(self._records, recipe, index, self._reader)

    def score_reconstruction(self, derainers: Sequence[PredictionCache]) -> Iterator[Row]:
        """Yield the scores against the originals. The variants already include `derainers`."""
        for _, pass_variants in groupby(self._variants[1:], lambda variant: variant.source):
            yield from self._score_pass(list(pass_variants))

    def score_segmentation(self, segmenters: Sequence[PredictionCache]) -> Iterator[Row]:
        for segmenter in segmenters:
            yield from self._score_masks(segmenter)

    def score_clustering(self, segmenters: Sequence[PredictionCache]) -> Iterator[Row]:
        """By default, yield rows only if some segmenter has no label set."""
        is_enabled = self._options.clustering
        if is_enabled is None:
            is_enabled = any(segmenter.model.label_set is None for segmenter in segmenters)
        for segmenter in segmenters if is_enabled else ():
            yield from self._score_clusters(segmenter)

    def score_detection(self, detectors: Sequence[PredictionCache]) -> Iterator[Row]:
        for detector in detectors if self._records else ():
            yield from self._score_boxes(detector)

    def _score_pass(self, variants: Sequence[ImageVariant]) -> Iterator[Row]:
        """The rainy variant gets a second row, for its best colour correction."""
        convention = self._options.convention
        records = filter_complete_records(self._reader, self._records, variants)
        comparisons = self._compare_with_originals(
            variants[0].role,
            records,
            variants,
            compare_images,
            ImageComparison.from_json,
            lambda variant: (convention, variant.role == "rainy"),
        )
        metric_scores = {
            metric.name: self._compare_with_originals(
                f"{variants[0].role} by {metric.name}",
                records,
                variants,
                metric.compute_score,
                float,
                fingerprint=metric.compute_fingerprint(self._reader.run_directory.path),
            )
            for metric in self._metric_specs
        }
        columns: dict[tuple[ImageVariant, str], dict[str, dict[str, float]]] = {}
        for variant, by_id in comparisons.items():
            columns[variant, variant.role] = {
                name: comparison.scores
                | {metric: scores[variant][name] for metric, scores in metric_scores.items()}
                for name, comparison in by_id.items()
            }
            if variant.role == "rainy":
                columns[variant, "colour_corrected"] = {
                    name: comparison.corrected_scores for name, comparison in by_id.items()
                }
        estimates = estimate_image_scores([*columns.values()], [*metric_scores], self.rows.scenes)
        for (variant, role), (estimate, scores) in zip(columns, estimates, strict=True):
            baselines = {} if role == variants[0].role else {"rainy": estimates[0][0]}
            inspections = {
                name: comparison.inspection
                for name, comparison in sorted(comparisons[variant].items())
                if role == variant.role
            }
            yield (
                self.rows.create_row(
                    variant, {"pictures": role}, estimate, baselines, columns[variant, role]
                )
                | scores
                | {"convention": convention}
                | {"mixups": metrics.describe_input_mismatches(inspections)}
            )

    def _compare_with_originals[Value](
        self,
        subject: str,
        records: Sequence[SampleRecord],
        variants: Sequence[ImageVariant],
        compare: Callable[..., Value],
        decode_value: Callable[[Any], Value],
        get_arguments: Callable[[ImageVariant], tuple[Any, ...]] = lambda variant: (),
        fingerprint: str = "",
    ) -> dict[ImageVariant, dict[str, Value]]:
        """All `variants` are of one pass. A mono camera's frames get a grey reference."""
        reader = self._reader

        def read_reference(record: SampleRecord) -> Image:
            frame = reader.find_frame(record, variants[0].source)
            return match_colour_mode(reader.read_image(record, ORIGINAL), frame)

        comparison = Comparison(
            subject,
            lambda record, variant: (
                fingerprint,
                reader.get_checksum(record, ORIGINAL),
                get_arguments(variant),
            ),
            read_reference,
            lambda record, variant: (variant.read_image(reader, record), *get_arguments(variant)),
            compare,
            decode_value,
        )
        return self._comparer.compare_variants(comparison, records, variants)

    def _score_masks(self, segmenter: PredictionCache) -> Iterator[Row]:
        model = segmenter.model
        records = [record for record in self._records if self._label_checksums[record]]
        if not records or not model.label_set or not records[0].label_set:
            return
        scored_set, predicted_table, true_table = model.label_set.intersect_labels(
            records[0].label_set
        )
        comparison = Comparison(
            segmenter.name,
            lambda record, _: ("masks", model.fingerprint, self._label_checksums[record]),
            self._reader.sources.read_labels,
            lambda record, variant: (segmenter.read_prediction(record, variant),),
            compare_masks,
            lambda lists: JointHistogram(*map(np.array, lists)).map_ids(
                true_table, predicted_table
            ),
        )
        histograms = self._comparer.compare_variants(comparison, records, self._variants)
        rows = self.rows.create_model_rows(
            segmenter, create_iou_aggregation(scored_set.classes), histograms
        )
        for variant, row in zip(histograms, rows, strict=True):
            # A model trained in this run has the dataset's own numbering.
            mismatch = None
            if variant.source == ORIGINAL and not model.file:
                total = sum_confusions(histograms[variant].values(), len(scored_set.classes))
                mismatch = metrics.describe_id_mismatch(total, scored_set)
            yield row | {"labels": scored_set.name, "mixups": [mismatch] if mismatch else []}

    def _score_boxes(self, detector: PredictionCache) -> Iterator[Row]:
        # It imports Numba, which is slow.
        from rainrig_core.metrics.average_precision import create_map_aggregation, decode_matches

        sources, dataset = self._reader.sources, self._index.datasets[self._records[0].dataset]
        matcher = create_box_matcher(detector, dataset, self._options.rename_classes)
        checksums = {record: sources.get_boxes_checksum(record) for record in self._records}
        if not matcher or not (records := [record for record in checksums if checksums[record]]):
            return
        fingerprint = compute_digest(
            detector.model.fingerprint, list(dataset.box_classes), self._options.rename_classes
        )
        comparison = Comparison(
            detector.name,
            lambda record, _: (fingerprint, checksums[record]),
            sources.read_boxes,
            lambda record, variant: (detector.read_prediction(record, variant),),
            matcher.match_boxes,
            decode_matches,
        )
        matches = self._comparer.compare_variants(comparison, records, self._variants)
        aggregation = create_map_aggregation(matcher.classes)
        for row in self.rows.create_model_rows(detector, aggregation, matches):
            yield row | matcher.to_result_keys()

    def _score_clusters(self, segmenter: PredictionCache) -> Iterator[Row]:
        reader, fingerprint = self._reader, segmenter.model.fingerprint
        comparison = Comparison[Mapping[str, Any]](
            f"{segmenter.name}'s clusters",
            lambda record, _: ("clusters", fingerprint, self._label_checksums[record]),
            reader.sources.read_labels,
            lambda record, variant: (
                segmenter.read_prediction(record, variant),
                variant.read_image(reader, record),
            ),
            compare_clusters,
            dict,
        )
        measures = self._comparer.compare_variants(comparison, self._records, self._variants)
        for row in self.rows.create_model_rows(segmenter, MEASURE_AGGREGATION, measures):
            yield row | {"sampled_pixels": SAMPLE_PIXEL_COUNT}


SCORERS: dict[str, Callable[[DatasetScorer, Sequence[PredictionCache]], Iterator[Row]]] = {
    "reconstruction": DatasetScorer.score_reconstruction,
    "segmentation": DatasetScorer.score_segmentation,
    "clustering": DatasetScorer.score_clustering,
    "detection": DatasetScorer.score_detection,
}
"""By `TaskSpec.score_keys`. Each receives the predictions of its task's models."""
