"""The scores of paired files: images, masks or clusters."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rainrig_core import metrics
from rainrig_core.data.error_collection import map_collecting_errors
from rainrig_core.errors import PictureError
from rainrig_core.evaluation.evaluator import (
    ImageComparison,
    compare_clusters,
    compare_images,
    estimate_image_scores,
)
from rainrig_core.evaluation.file_pairs import FilePairs, FileSet
from rainrig_core.evaluation.metric_spec import MetricSpec
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.interfaces.labels import VOID
from rainrig_core.interfaces.mask_detection import summarize_sample
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, read_ids, read_image
from rainrig_core.media.masks import Mask, MaskSummary, load_mask
from rainrig_core.metrics.aggregation import Aggregation
from rainrig_core.metrics.clustering import MEASURE_AGGREGATION, SAMPLE_PIXEL_COUNT
from rainrig_core.metrics.segmentation import JointHistogram, create_iou_aggregation, sum_confusions


def score_image_files(
    pairs: FilePairs, convention: str, metric_specs: Sequence[MetricSpec] = ()
) -> dict[str, Any]:
    compare = partial(compare_with_metrics, convention=convention, metric_specs=metric_specs)
    comparisons = pairs.score_files(read_image, read_image, compare)
    return summarize_comparisons(pairs, comparisons, metric_specs, _get_scenes(comparisons))


def summarize_comparisons(
    pairs: FilePairs,
    comparisons: Mapping[str, ImageComparison],
    metric_specs: Sequence[MetricSpec],
    scenes: Mapping[str, str],
) -> dict[str, Any]:
    pairs.problems += metrics.describe_input_mismatches(
        {name: comparison.inspection for name, comparison in comparisons.items()}
    )
    metric_names = [metric.name for metric in metric_specs]
    column = {name: comparison.scores for name, comparison in comparisons.items()}
    ((estimate, means),) = estimate_image_scores([column], metric_names, scenes)
    image_scores = {
        name: {key: scores[key] for key in ("psnr_db", "ssim")}
        | ({"metrics": {key: scores[key] for key in metric_names}} if metric_names else {})
        for name, scores in column.items()
    }
    return (
        means
        | estimate.compute_intervals()
        | {
            "metric_descriptions": {
                metric.name: metric.get_description() for metric in metric_specs
            },
            "pictures": image_scores,
        }
    )


class _MaskCounts(NamedTuple):
    """The stored values of two masks, before they are decoded to class ids."""

    result: MaskSummary
    reference: MaskSummary
    histogram: JointHistogram


def score_mask_files(pairs: FilePairs) -> dict[str, Any]:
    """Each file is read once: its stored values are counted first, and decoded after the last."""
    results, references = pairs.results, pairs.references
    assert results.label_set is not None and references.label_set is not None  # noqa: PT018
    scored_set, result_table, reference_table = results.label_set.intersect_labels(
        references.label_set
    )
    counts = pairs.score_files(load_mask, load_mask, _count_mask_values)
    reference_decoder = references.select_decoder([pair.reference for pair in counts.values()])
    result_decoder = results.select_decoder([pair.result for pair in counts.values()])

    def decode_histogram(name: str) -> JointHistogram:
        pair = counts[name]
        return pair.histogram.map_ids(
            reference_table[reference_decoder.build_table(pair.reference)],
            result_table[result_decoder.build_table(pair.result)],
        )

    histograms = pairs.require_scores(
        map_collecting_errors(
            decode_histogram, list(counts), pairs.add_error, Progress(), "Decoding", mapper=map
        )
    )
    total = sum_confusions(histograms.values(), len(scored_set.classes))
    if not total.any():
        pairs.problems.append(
            f"Every reference pixel is void, read as {reference_decoder.describe()}."
        )
    elif mismatch := metrics.describe_id_mismatch(total, scored_set):
        pairs.problems.append(mismatch)
    return {
        "labels": scored_set.name,
        "encoding": reference_decoder.describe(),
        "result_encoding": result_decoder.describe(),
        **_summarize_values(create_iou_aggregation(scored_set.classes), histograms),
    }


def score_cluster_files(pairs: FilePairs, images: FileSet) -> dict[str, Any]:
    """`images` are those that the results segment."""
    image_paths = dict(pairs.results.pair_with(images).pairs)
    decoder = pairs.references.select_decoder(
        summarize_sample(reference_path for _, reference_path in pairs.paths.values())
    )

    def read_clustered_image(path: Path) -> Image:
        """Return the image, with its cluster ids as a fourth channel."""
        if path not in image_paths:
            raise PictureError(f"{path} matches no image by name in {images.path}.")
        image, ids = read_image(image_paths[path]), read_ids(path)
        if ids.shape != image.shape[:2] or ids.max() > VOID:
            raise PictureError(
                f"{path} must have the size of {image_paths[path]}, and cluster ids from 0 to 255."
            )
        return np.dstack([image, ids.astype(np.uint8)])

    measures = pairs.score_files(read_clustered_image, decoder.read, _compare_clustered_image)
    return _summarize_values(MEASURE_AGGREGATION, measures) | {
        "encoding": decoder.describe(),
        "sampled_pixels": SAMPLE_PIXEL_COUNT,
    }


def _summarize_values[Value](
    aggregation: Aggregation[Value], values: Mapping[str, Value]
) -> dict[str, Any]:
    estimate = ScoreEstimate(aggregation, values, _get_scenes(values))
    image_scores = {"pictures": estimate.compute_image_scores()}
    return estimate.get_scores() | estimate.compute_intervals() | image_scores


def _get_scenes(names: Iterable[str]) -> dict[str, str]:
    """If the files are in several directories, each directory is a scene."""
    scenes = {name: name.rpartition("/")[0] for name in names}
    return scenes if len(set(scenes.values())) > 1 else {}


def compare_with_metrics(
    result: Image, reference: Image, convention: str, metric_specs: Sequence[MetricSpec]
) -> ImageComparison:
    comparison = compare_images(result, reference, convention)
    for metric in metric_specs:
        comparison.scores[metric.name] = metric.compute_score(result, reference)
    return comparison


def _count_mask_values(result: Mask, reference: Mask) -> _MaskCounts:
    histogram = metrics.count_id_pairs(reference.codes, result.codes)
    return _MaskCounts(
        result.compute_summary(np.bincount(histogram.predicted_ids, histogram.pixel_counts)),
        reference.compute_summary(np.bincount(histogram.true_ids, histogram.pixel_counts)),
        histogram,
    )


def _compare_clustered_image(channels: Image, reference: Image) -> dict[str, float | None]:
    return compare_clusters(np.ascontiguousarray(channels[..., 3]), reference, channels[..., :3])
