"""`rainrig detect`: object detection on image and video files."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rainrig_core.api.file_job import FileJob, FileSummary, validate_output_kind
from rainrig_core.api.video_job import VideoJob, open_video
from rainrig_core.errors import InputError
from rainrig_core.interfaces.box_drawing import draw_boxes
from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, encode_image, get_size
from rainrig_core.models.model_lookup import find_model
from rainrig_core.models.prediction_loop import map_predictions, predict_items
from rainrig_core.registry import Registry
from rainrig_core.storage.detection_files import serialize_detections
from rainrig_core.tasks import DETECT
from rainrig_core.workers import get_worker_count

if TYPE_CHECKING:
    from rainrig_core.media.video.reader import VideoFrame

_OUTPUT_KINDS = ("json", "overlay")


def detect_files(
    source: Path | str,
    out: Path | str,
    model: Path | str,
    *,
    output: str = "json",
    min_score: float = 0.5,
    options: Mapping[str, Any] | None = None,
    plugins: Iterable[Path | str] = (),
    lossless: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FileSummary:
    """Find the objects in images and videos.

    Args:
        source: An image, a video, or a directory of them.
        out: The output directory, or a file name if `source` is a single file.
        model: A plugin name, a Hugging Face repository, a model file, an ONNX file, or a run that
            trained one detector.
        output: What to write: the boxes as "json", or an "overlay" of them on the input.
        min_score: The lowest score of a box that is written. Use 0 if they will be scored.
        options: The model's options, and optionally the torch `device`.
        plugins: Python files that define additional plugins.
        lossless: Whether to encode overlay videos without loss.
        overwrite: Whether to replace files that this function did not write.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The number of inputs written, and the inputs that were skipped or ignored.

    Raises:
        InputError: `source` has no inputs, another argument is invalid, or an existing file needs
            `overwrite`.
        RainRigError: The model fails, or a file cannot be written.
    """
    validate_output_kind(output, _OUTPUT_KINDS)
    if not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score:g}.")
    is_json, progress = output == "json", progress or Progress()
    job = FileJob(source, {"detect": out}, suffix=".json" if is_json else None)
    spec = find_model(DETECT.kind, model, options or {}, Registry(plugins))
    outputs = job.plan_outputs("detect")

    def compute_result(image: Image) -> Any:
        detections: Detections = spec.run_inference(image)
        if not is_json:
            return draw_boxes(image, detections, min_score)
        assert detections.scores is not None
        kept = detections.select_boxes(detections.scores >= min_score)
        width, height = get_size(image)
        return {"width": width, "height": height, **serialize_detections(kept)}

    with (
        job.open_writer([*outputs.values()], progress, overwrite=overwrite) as writer,
        spec.allow_concurrency(get_worker_count() if job.videos else len(job.images)) as call_count,
    ):

        def write_result(path: Path, result: Any) -> None:
            data = json.dumps(result).encode() if is_json else encode_image(result)
            writer.write_output(outputs[path], data)

        def transform_frames(frames: Iterator[VideoFrame]) -> Iterator[Any]:
            return map_predictions(compute_result, (frame.image for frame in frames), call_count)

        def process_video(path: Path) -> None:
            with open_video(job, path, progress) as video:
                if is_json:
                    write_result(path, {"frames": _list_timed_results(video, transform_frames)})
                else:
                    video.write_result(transform_frames, writer, outputs[path], lossless=lossless)

        job.written_count += predict_items(
            job.images,
            job.read_image,
            compute_result,
            write_result,
            progress,
            DETECT.progress_label,
            on_error=job.add_error,
            io_thread_count=1,
            call_count=call_count,
        )
        job.process_videos(process_video)
    return job.build_summary()


def _list_timed_results(
    video: VideoJob, transform: Callable[[Iterator[VideoFrame]], Iterator[dict[str, Any]]]
) -> list[dict[str, Any]]:
    timestamps_s = []

    def record_timestamp(frame: VideoFrame) -> VideoFrame:
        timestamps_s.append(frame.timestamp_s)
        return frame

    return [
        {"timestamp_s": timestamps_s[index], **result}
        for index, result in enumerate(transform(map(record_timestamp, video.frames)))
    ]
