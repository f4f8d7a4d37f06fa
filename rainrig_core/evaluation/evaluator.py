"""The evaluator over (prediction, reference) pairs, for runs and loose files alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rainrig_core import metrics
from rainrig_core.data.error_collection import ErrorHandler, map_collecting_errors, raise_error
from rainrig_core.errors import RainRigError
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image
from rainrig_core.metrics.aggregation import create_mean_aggregation
from rainrig_core.metrics.clustering import compute_all_measures
from rainrig_core.metrics.input_checks import Shift
from rainrig_core.metrics.reconstruction import MAX_PSNR_DB, find_identical_pairs
from rainrig_core.metrics.segmentation import JointHistogram
from rainrig_core.workers import call_on_cluster


def score_pairs[Item, Score, *Arguments](
    items: Sequence[Item],
    read_pairs: Callable[[Item], Iterable[tuple[*Arguments]]],
    compare: Callable[[*Arguments], Score],
    progress: Progress,
    label: str,
    on_error: ErrorHandler[Item] = raise_error,
    on_scores: Callable[[Item, list[Score]], None] = lambda item, scores: None,
) -> dict[Item, list[Score]]:
    """Return `compare(prediction, reference, ...)` for each tuple of `read_pairs(item)`.

    An item may have several predictions, so that their reference is read only once. Files are read
    in this process, and `compare` runs on the cluster if there is one. `on_scores` is called on a
    worker thread, as soon as an item is scored.
    """

    def score_item(item: Item) -> list[Score]:
        scores = []
        for arguments in read_pairs(item):
            try:
                scores.append(call_on_cluster(compare, *arguments))
            except RainRigError as error:  # `compare` knows only the pixels
                raise type(error)(f"{item}: {error}") from error
        on_scores(item, scores)
        return scores

    return map_collecting_errors(score_item, items, on_error, progress, label)


class ImageComparison(NamedTuple):
    scores: dict[str, float]
    corrected_scores: dict[str, float]
    """The scores of the prediction's best colour correction. Empty unless requested."""
    inspection: metrics.PairInspection

    @classmethod
    def from_json(cls, value: Any) -> ImageComparison:
        scores, corrected_scores, (shift, are_masks) = value
        inspection = metrics.PairInspection(shift and Shift(*shift), are_masks)
        return cls(scores, corrected_scores, inspection)


def compare_images(
    prediction: Image, reference: Image, convention: str, with_colour_correction: bool = False
) -> ImageComparison:
    def compute_scores(image: Image) -> dict[str, float]:
        return {
            "psnr_db": metrics.psnr(image, reference, convention),
            "ssim": metrics.ssim(image, reference, convention),
        }

    corrected_scores = {}
    if with_colour_correction:
        corrected_scores = compute_scores(metrics.apply_colour_correction(prediction, reference))
    inspection = metrics.inspect_pair(prediction, reference)
    return ImageComparison(compute_scores(prediction), corrected_scores, inspection)


def estimate_image_scores(
    columns: Sequence[Mapping[str, Mapping[str, float]]],
    metric_names: Sequence[str],
    scenes: Mapping[str, str],
) -> list[tuple[ScoreEstimate[Any], dict[str, Any]]]:
    """Return each column's estimate, and its result keys `psnr_db`, `ssim`, `metrics`, `identical`.

    Each of `columns` has the scores of one variant of the same images, by image name.
    """
    aggregation, results = create_mean_aggregation(["psnr_db", "ssim", *metric_names]), []
    for column, identical in zip(columns, find_identical_pairs(columns), strict=True):
        values = {
            name: {**scores, "psnr_db": None} if name in identical else scores
            for name, scores in column.items()
        }
        estimate = ScoreEstimate(aggregation, values, scenes)
        means = estimate.get_scores()
        keys = {
            "psnr_db": MAX_PSNR_DB if means["psnr_db"] is None else means["psnr_db"],
            "ssim": means["ssim"],
            "metrics": {name: means[name] for name in metric_names},
            "identical": sorted(identical),
        }
        results.append((estimate, keys))
    return results


def compare_masks(prediction: Image, reference: Image) -> JointHistogram:
    return metrics.count_id_pairs(reference, prediction)


def compare_clusters(
    cluster_ids: Image, reference: Image | None, image: Image
) -> dict[str, float | None]:
    """Return the clustering measures of `cluster_ids`, which segment `image`."""
    return compute_all_measures(image, cluster_ids, reference)
