"""The scores of paired videos: each frame as an image, and the flicker between frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rainrig_core.errors import PictureError
from rainrig_core.evaluation.evaluator import ImageComparison
from rainrig_core.evaluation.file_pairs import FilePairs
from rainrig_core.evaluation.file_scoring import compare_with_metrics, summarize_comparisons
from rainrig_core.evaluation.metric_spec import MetricSpec
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Array, Image
from rainrig_core.metrics.aggregation import create_mean_aggregation
from rainrig_core.metrics.flicker import compute_error, compute_flicker
from rainrig_core.workers import call_on_cluster, parallel_map, prefetch_items

if TYPE_CHECKING:
    from rainrig_core.media.video.reader import VideoFrame

_TIME_TOLERANCE_S = 0.0015  # Matroska rounds times to 1 ms


class _FramePair(NamedTuple):
    frame_index: int
    result: Image
    reference: Image


def score_video_files(
    pairs: FilePairs, convention: str, metric_specs: Sequence[MetricSpec], progress: Progress
) -> dict[str, Any]:
    """Each frame is named for its video and index, and has the video as its scene."""
    compare = partial(compare_with_metrics, convention=convention, metric_specs=metric_specs)

    def score_frame(pair: _FramePair) -> tuple[int, ImageComparison, Array]:
        comparison = call_on_cluster(compare, pair.result, pair.reference)
        return pair.frame_index, comparison, compute_error(pair.result, pair.reference, convention)

    comparisons, scenes, flickers = {}, {}, dict[str, dict[str, float | None]]()
    for video_name, paths in pairs.paths.items():
        previous_index, previous_error = -2, None
        try:
            frame_pairs = _pair_frames(*paths, pairs.problems, progress)
            for frame_index, comparison, error in parallel_map(score_frame, frame_pairs):
                name = f"{video_name}/{frame_index:06d}"
                comparisons[name], scenes[name] = comparison, video_name
                flickers[name] = {"flicker": None}
                if previous_error is not None and frame_index == previous_index + 1:
                    flickers[name]["flicker"] = compute_flicker(error, previous_error)
                previous_index, previous_error = frame_index, error
        except PictureError as picture_error:
            pairs.add_error(video_name, picture_error)
    scores = summarize_comparisons(pairs, pairs.require_scores(comparisons), metric_specs, scenes)
    estimate = ScoreEstimate(create_mean_aggregation(["flicker"]), flickers, scenes)
    scores["intervals"] |= estimate.compute_intervals()["intervals"]
    for name, flicker in flickers.items():
        scores["pictures"][name] |= flicker
    return scores | estimate.get_scores()


def _pair_frames(
    result_path: Path, reference_path: Path, problems: list[str], progress: Progress
) -> Iterator[_FramePair]:
    """Pair frames by index if the videos have equally many, and otherwise by time."""
    from rainrig_core.media.video.frame_index import get_frame_index
    from rainrig_core.media.video.reader import VideoReader

    result_index, reference_index = get_frame_index(result_path), get_frame_index(reference_path)
    frame_counts = len(result_index.timestamps), len(reference_index.timestamps)

    def get_reference_time(frame: VideoFrame) -> float:
        if frame_counts[0] != frame_counts[1]:
            return frame.timestamp_s
        return reference_index.timestamps_s[result_index.find_frame(frame.timestamp_s)]

    with (
        VideoReader(result_path) as results,
        VideoReader(reference_path) as references,
        prefetch_items(results) as result_frames,
        prefetch_items(references) as reference_frames,
    ):
        if results.geometry.size != references.geometry.size:
            sizes = ["{}x{}".format(*reader.geometry.size) for reader in (results, references)]
            raise PictureError(f"{result_path} is {sizes[0]}, but {reference_path} is {sizes[1]}.")
        result, pair_count = next(result_frames, None), 0
        for reference in progress.track(reference_frames, result_path.name, frame_counts[1]):
            time_s = reference.timestamp_s
            while result and get_reference_time(result) < time_s - _TIME_TOLERANCE_S:
                result = next(result_frames, None)
            if result and get_reference_time(result) <= time_s + _TIME_TOLERANCE_S:
                yield _FramePair(reference_index.find_frame(time_s), result.image, reference.image)
                result, pair_count = next(result_frames, None), pair_count + 1
    problems += filter(None, (reader.describe_damage() for reader in (results, references)))
    if pair_count < max(frame_counts):
        problems.append(
            f"{result_path} has {frame_counts[0]:,} frames and {reference_path} has "
            f"{frame_counts[1]:,}. Only the {pair_count:,} at equal times are scored."
        )
