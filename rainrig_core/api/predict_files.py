"""`rainrig derain` and `rainrig segment`: inference on image and video files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from rainrig_core.api.file_job import FileJob, FileSummary, validate_output_kind
from rainrig_core.api.video_job import open_video
from rainrig_core.errors import InputError
from rainrig_core.interfaces.labels import colourize_ids
from rainrig_core.interfaces.models import Derainer
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, encode_image, read_image
from rainrig_core.media.files import expand_path
from rainrig_core.media.video import is_video
from rainrig_core.models.model_lookup import find_model
from rainrig_core.models.model_spec import ModelSpec
from rainrig_core.models.prediction_loop import predict_items
from rainrig_core.registry import Registry
from rainrig_core.report.charts import create_elbow_chart
from rainrig_core.report.templating import write_page
from rainrig_core.storage.outputs import Output, OutputWriter
from rainrig_core.tasks import DERAIN, SEGMENT
from rainrig_core.workers import map_on_cluster

if TYPE_CHECKING:
    from rainrig_core.media.video.reader import VideoFrame

_OUTPUT_KINDS = ("ids", "colours", "overlay")
_IO_THREAD_COUNT = 1  # for reading, and again for writing: each holds two images of any size


def derain_files(
    source: Path | str,
    out: Path | str,
    model: Path | str = "compact",
    *,
    options: Mapping[str, Any] | None = None,
    plugins: Iterable[Path | str] = (),
    per_frame: bool = False,
    lossless: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FileSummary:
    """Remove rain from images and videos.

    Args:
        source: An image, a video, or a directory of them.
        out: The output directory, or a file name if `source` is a single file.
        model: A plugin name, a model file, an ONNX file, or a run that trained one derainer.
        options: The model's options, and optionally the torch `device`.
        plugins: Python files that define additional plugins.
        per_frame: Whether to derain each frame of a video alone, even if the model can use time.
        lossless: Whether to encode videos without loss.
        overwrite: Whether to replace files that this function did not write.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The number of inputs written, and the inputs that were skipped or ignored.

    Raises:
        InputError: `source` has no inputs, `model` or `options` is invalid, or `out` is invalid
            or needs `overwrite`.
        RainRigError: The model fails, or a file cannot be written.
    """
    job, progress = FileJob(source, {"derain": out}), progress or Progress()
    spec = find_model(DERAIN.kind, model, options or {}, Registry(plugins))
    outputs = job.plan_outputs("derain")
    is_temporal = not per_frame and spec.plugin_class.derain_video is not Derainer.derain_video
    with job.open_writer([*outputs.values()], progress, overwrite=overwrite) as writer:
        _apply_model(
            spec.run_inference,
            job,
            outputs,
            writer,
            progress,
            DERAIN.progress_label,
            lossless=lossless,
            transform_video=spec.derain_video if is_temporal else None,
        )
    return job.build_summary()


def segment_files(
    source: Path | str,
    out: Path | str,
    model: Path | str,
    *,
    output: str = "ids",
    plot: Path | str | None = None,
    options: Mapping[str, Any] | None = None,
    plugins: Iterable[Path | str] = (),
    lossless: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FileSummary:
    """Segment images and videos.

    Args:
        source: An image, a video, or a directory of them.
        out: The output directory, or a file name if `source` is a single file.
        model: A plugin name, a model file, an ONNX file, or a run that trained one segmenter.
        output: What to write: class "ids", "colours", or an "overlay" of colours on the input.
        plot: An SVG file for the first input's elbow plot, for a model with `clusters=elbow`.
        options: The model's options, and optionally the torch `device`.
        plugins: Python files that define additional plugins.
        lossless: Whether to encode videos without loss.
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
    job = FileJob(source, {"segment": out})
    spec = find_model(SEGMENT.kind, model, options or {}, Registry(plugins))
    label_set = spec.model.label_set

    def segment_image(image: Image) -> Image:
        ids: Image = spec.run_inference(image)
        if output == "ids":
            return label_set.encode_stored_ids(ids) if label_set else ids
        colours = colourize_ids(ids, label_set)
        return (
            colours
            if output == "colours"
            else np.asarray(cv2.addWeighted(image, 0.5, colours, 0.5, 0))
        )

    outputs = job.plan_outputs("segment", as_frames=output != "overlay")
    extra_files = {}
    if plot:
        first_path = next(iter(job.names))
        plot_output = Output.for_file(expand_path(plot), "segment --plot", first_path)
        extra_files[plot_output] = _render_elbow_plot(spec, first_path, plot_output.path)
    progress = progress or Progress()
    with job.open_writer(
        [*outputs.values(), *extra_files], progress, overwrite=overwrite
    ) as writer:
        for extra_output, data in extra_files.items():
            writer.write_output(extra_output, data)
        _apply_model(
            segment_image, job, outputs, writer, progress, SEGMENT.progress_label, lossless=lossless
        )
    return job.build_summary()


def _render_elbow_plot(spec: ModelSpec, source: Path, plot: Path) -> bytes:
    if plot.suffix != ".svg":
        raise InputError(f"--plot: the file name must end in .svg, and {plot.name} does not.")
    if is_video(source):
        from rainrig_core.media.video.reader import VideoReader

        with VideoReader(source) as reader:
            image = next(iter(reader)).image
    else:
        image = read_image(source)
    if not (elbow := spec.model.elbow(image)):
        raise InputError("--plot: the model must be a clustering with `clusters=elbow`.")
    with TemporaryDirectory() as directory:
        chart = create_elbow_chart(source.name, *elbow)
        return write_page(Path(directory, "plot.svg"), "chart.svg", chart=chart).read_bytes()


def _apply_model(
    transform: Callable[[Image], Image],
    job: FileJob,
    outputs: Mapping[Path, Output],
    writer: OutputWriter,
    progress: Progress,
    label: str,
    *,
    lossless: bool,
    transform_video: Callable[[Iterable[Image]], Iterator[Image]] | None = None,
) -> None:
    """Run `transform` on this thread, while other threads read and write the images."""

    def transform_frames(frames: Iterator[VideoFrame]) -> Iterator[Image]:
        # A model may modify its input, which the writer compares with the result.
        images = (frame.image.copy() for frame in frames)
        if transform_video:
            return transform_video(images)
        return map_on_cluster(transform, images, threadsafe=False)

    def process_video(path: Path) -> None:
        output = outputs[path]
        with open_video(job, path, progress) as video:
            if output.is_sequence:
                with writer.open_sequence(output) as write_frame:
                    for result in transform_frames(video.frames):
                        write_frame(encode_image(result))
            else:
                video.write_result(transform_frames, writer, output, lossless=lossless)

    job.written_count += predict_items(
        job.images,
        job.read_image,
        transform,
        lambda path, result: writer.write_output(outputs[path], encode_image(result)),
        progress,
        label,
        on_error=job.add_error,
        io_thread_count=_IO_THREAD_COUNT,
    )
    job.process_videos(process_video)
