"""`rainrig evaluate`: scores of result files against reference files, paired by name."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Required, cast

from rainrig_core.errors import InputError
from rainrig_core.evaluation.file_pairs import FilePairs, FileSet
from rainrig_core.evaluation.file_scoring import (
    score_cluster_files,
    score_image_files,
    score_mask_files,
)
from rainrig_core.evaluation.metric_spec import find_metrics
from rainrig_core.evaluation.results import MetricDescription, Resampling
from rainrig_core.evaluation.score_csv import encode_pair_scores
from rainrig_core.evaluation.video_scoring import score_video_files
from rainrig_core.interfaces.mask_decoding import MaskEncoding
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media.files import expand_path
from rainrig_core.metrics import ExternalMeasures, InternalMeasures
from rainrig_core.metrics.reconstruction import describe_convention
from rainrig_core.recipe.labels import Labels
from rainrig_core.registry import Registry
from rainrig_core.storage.outputs import Output, OutputWriter


class PairScores(InternalMeasures, ExternalMeasures, total=False):
    """The scores of one pair of files. An undefined score is None."""

    # Images
    psnr_db: float
    ssim: float
    metrics: dict[str, float]
    # Videos, which also have the scores of images. Each pair is one frame.
    flicker: float | None
    # Masks
    miou: float | None
    pixel_accuracy: float | None


class FileScores(PairScores, total=False):
    """The result of `evaluate_files`. The inherited keys hold the scores over all pairs."""

    pictures: Required[dict[str, PairScores]]
    """The scores of each pair, by the result's relative path."""
    problems: Required[list[str]]
    intervals: dict[str, list[float] | None]
    """The 95% bootstrap interval of each overall score, or None if there are too few pairs."""
    resampled: Resampling
    # Images
    convention: str
    method: str
    metric_descriptions: dict[str, MetricDescription]
    identical: list[str]
    """The images that equal their references, and are excluded from the mean PSNR."""
    # Masks
    labels: str
    result_encoding: str
    iou: dict[str, float | None]
    # Masks and clusters
    encoding: str
    # Clusters
    sampled_pixels: int


def evaluate_files(
    results: Path | str,
    references: Path | str,
    *,
    convention: str = "y",
    labels: Labels | str | None = None,
    result_labels: Labels | str | None = None,
    encoding: MaskEncoding | str | None = None,
    result_encoding: MaskEncoding | str | None = None,
    pictures: Path | str | None = None,
    metrics: Iterable[str | Mapping[str, Any]] = (),
    csv: Path | str | None = None,
    device: str | None = None,
    plugins: Iterable[Path | str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FileScores:
    """Score images by PSNR and SSIM, masks by mIoU, or clusters by the clustering measures.

    Videos are scored frame by frame as images, and by their flicker.

    Args:
        results: An image, a video or a mask, or a directory of them.
        references: The ground truth: a file if `results` is one, or else a directory.
        convention: The channels for PSNR and SSIM: "y" (full range), "y16" (16 to 235) or "rgb".
        labels: The references' label set. If it is given, the files are scored as masks.
        result_labels: The results' label set, if it differs from `labels`.
        encoding: The reference masks' encoding. The default is to detect it.
        result_encoding: The result masks' encoding. The default is to detect it.
        pictures: The images that the results segment. If they are given, the results are scored
            as clusters.
        metrics: `Metric` plugins that also score images. Each is a name, or `use` and options.
        csv: A file to which each pair's scores are written.
        device: The torch device for `metrics`.
        plugins: Python files that register more plugins.
        overwrite: Whether `csv` may replace a file that this function did not write from `results`.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The overall scores, each pair's scores in `pictures`, and skipped files in `problems`.

    Raises:
        InputError: An argument is invalid, or no pair can be scored.
    """
    method, progress = describe_convention(convention), progress or Progress()
    if (result_labels or pictures or encoding or result_encoding) and not labels:
        raise InputError("Scoring masks requires the references' label set. Pass --labels.")
    if metrics and labels:
        raise InputError("A metric plugin scores images, not masks. Omit --metric or --labels.")
    pairs = FilePairs(
        FileSet.from_options(results, result_labels or labels, result_encoding, "--result-"),
        FileSet.from_options(references, labels, encoding, "--"),
        progress,
    )
    outputs = [Output.for_file(expand_path(csv), "evaluate", pairs.results.path)] if csv else []
    writer = OutputWriter(outputs, overwrite=overwrite)  # it refuses a conflict before any scoring
    if labels and pictures:
        scores = score_cluster_files(pairs, FileSet(expand_path(pictures)))
    elif labels:
        scores = score_mask_files(pairs)
    else:
        metric_specs = find_metrics(metrics, Registry(plugins), device) if metrics else []
        scores = {"convention": convention, "method": method}
        if pairs.are_videos:
            scores |= score_video_files(pairs, convention, metric_specs, progress)
        else:
            scores |= score_image_files(pairs, convention, metric_specs)
    for output in outputs:
        with writer.acquire_locks(progress):
            writer.write_output(output, encode_pair_scores(scores["pictures"]))
    return cast(FileScores, scores | {"problems": pairs.problems})
