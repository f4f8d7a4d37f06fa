"""The keys that all rows of `results.json` share, and the per-image scores behind each row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.evaluation.score_csv import encode_csv
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.evaluation.worst_frames import (
    ScoresByVariant,
    WorstFrame,
    list_worst_ids,
    select_worst_frames,
)
from rainrig_core.interfaces.metrics import LABEL_COLUMNS
from rainrig_core.metrics.aggregation import Aggregation
from rainrig_core.models.prediction_cache import ImageVariant, PredictionCache
from rainrig_core.recipe.schema import ORIGINAL, Recipe
from rainrig_core.selection import SampleRecord

Row = dict[str, Any]
type ImageScores = Mapping[str, Mapping[str, Any]]
"""By sample id and score key."""

_COVERAGE_BIN_COUNT = 10
_LISTED_FRAME_COUNT = 5
_SHOWN_FRAME_COUNT = 3


class RowBuilder:
    """Builds the rows of one dataset."""

    def __init__(
        self, records: Sequence[SampleRecord], recipe: Recipe, index: RunIndex, reader: RunReader
    ) -> None:
        self._scored_splits = index.scored_splits
        self._records, self._reader = {record.id: record for record in records}, reader
        self._severities = {ORIGINAL: 0} | get_pass_severities(recipe)
        self.scenes = {record.id: record.scene_name for record in records}
        self.image_scores: list[tuple[ImageVariant, Row, ImageScores]] = []
        """The variant, the identifying keys and the per-image scores of each row built so far."""
        self.worst_frames: list[WorstFrame] = []

    def create_row[Value](
        self,
        variant: ImageVariant,
        labels: Row,
        estimate: ScoreEstimate[Value],
        baselines: Mapping[str, ScoreEstimate[Value]],
        image_scores: ImageScores,
    ) -> Row:
        """Return all shared keys but the scores. `baselines` have the images of `estimate`."""
        dataset = next(iter(self._records.values())).dataset
        keys: Row = {"dataset": dataset, "split": self._scored_splits[dataset]}
        keys |= {
            **variant.to_result_keys(),
            "severity": self._severities.get(variant.source),
            **labels,
        }
        self.image_scores.append((variant, keys, image_scores))
        differences = {
            name: estimate.compute_differences(baseline) for name, baseline in baselines.items()
        }
        return keys | {
            "frames": len(estimate.values),
            **estimate.compute_intervals(),
            "differences": differences,
        }

    def create_model_rows[Value](
        self,
        model: PredictionCache,
        aggregation: Aggregation[Value],
        values: Mapping[ImageVariant, Mapping[str, Value]],
    ) -> Iterator[Row]:
        """Yield a row for each variant. The original is first, and has every image."""
        estimates = {
            variant: ScoreEstimate(aggregation, by_id, self.scenes)
            for variant, by_id in values.items()
        }
        image_scores = {
            variant: estimate.compute_image_scores() for variant, estimate in estimates.items()
        }
        original, key = ImageVariant(ORIGINAL), aggregation.keys[0]
        main_scores = {
            variant: {
                name: scores[key] for name, scores in by_id.items() if scores[key] is not None
            }
            for variant, by_id in image_scores.items()
        }
        if aggregation.class_key:
            self.worst_frames += select_worst_frames(
                model, main_scores, self._records, _SHOWN_FRAME_COUNT
            )
        for variant, estimate in estimates.items():
            baselines = {}
            if variant != original:
                baselines["original"] = estimates[original].select_images(estimate.values)
            if variant.derainer:
                baselines["rainy"] = estimates[ImageVariant(variant.source, is_wet=True)]
            labels = {model.task.kind: model.name}
            row = self.create_row(variant, labels, estimate, baselines, image_scores[variant])
            row |= estimate.get_scores()
            if len(estimate.values) < len(values[original]):
                row["original"] = baselines["original"].get_scores()
            if aggregation.class_key and variant.is_wet:
                row["class_differences"] = estimate.compute_differences(
                    baselines["original"], by_class=True
                )
                row["by_coverage"] = self._list_coverage_bins(variant, estimate)
                row["worst"] = self._list_worst_frames(variant, key, main_scores)
            yield row

    def list_image_rows(self) -> Iterator[Row]:
        for variant, keys, scores_by_id in self.image_scores:
            row_keys = keys | {"model": keys.get("segmenter") or keys.get("detector")}
            for sample_id, scores in scores_by_id.items():
                yield row_keys | {
                    "id": sample_id,
                    "scene": self.scenes[sample_id],
                    "coverage": self._get_coverage(sample_id, variant),
                    **scores,
                }

    def _get_coverage(self, sample_id: str, variant: ImageVariant) -> float | None:
        return self._reader.get_coverage(self._records[sample_id], variant.source)

    def _list_coverage_bins(self, variant: ImageVariant, estimate: ScoreEstimate[Any]) -> list[Row]:
        bins, key = defaultdict[int, dict[str, float]](dict), estimate.aggregation.keys[0]
        for sample_id in estimate.values:
            if (coverage := self._get_coverage(sample_id, variant)) is not None:
                bin_index = min(int(coverage * _COVERAGE_BIN_COUNT), _COVERAGE_BIN_COUNT - 1)
                bins[bin_index][sample_id] = coverage
        return [
            {
                "coverage": fmean(coverages.values()),
                "frames": len(coverages),
                key: estimate.select_images(coverages).get_scores(with_classes=False)[key],
            }
            for _, coverages in sorted(bins.items())
        ]

    def _list_worst_frames(
        self, variant: ImageVariant, key: str, scores: ScoresByVariant
    ) -> list[Row]:
        return [
            {
                "id": sample_id,
                "coverage": self._get_coverage(sample_id, variant),
                key: scores[variant][sample_id],
                f"original_{key}": scores[ImageVariant(ORIGINAL)][sample_id],
            }
            for sample_id in list_worst_ids(scores, variant, _LISTED_FRAME_COUNT)
        ]


def get_pass_severities(recipe: Recipe) -> dict[str, int | None]:
    """A pass with effects has none, because its scores are not those of the fixed level."""
    return {
        name: settings.rain.severity if settings.rain and not settings.effects else None
        for name, settings in recipe.passes_by_name.items()
    }


def encode_image_scores(builders: Sequence[RowBuilder]) -> bytes:
    """Return CSV with a line for each image of each row of `builders`."""
    score_keys = dict.fromkeys(
        key
        for builder in builders
        for *_, scores_by_id in builder.image_scores
        for scores in scores_by_id.values()
        for key in scores
    )
    rows = (row for builder in builders for row in builder.list_image_rows())
    return encode_csv([*LABEL_COLUMNS, *score_keys], rows)
