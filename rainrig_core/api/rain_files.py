"""`rainrig rain`: rendering rain on images and videos."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from rainrig_core.api.file_job import FileJob, FileSummary
from rainrig_core.api.video_job import open_video
from rainrig_core.digests import checksum_file, compute_pixel_checksum
from rainrig_core.effects.chain import EffectChain
from rainrig_core.errors import InputError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, encode_image
from rainrig_core.rain.augmenter import Rain
from rainrig_core.workers import call_on_cluster, parallel_map

if TYPE_CHECKING:
    from rainrig_core.media.video.reader import VideoFrame


def rain_files(
    source: Path | str,
    out: Path | str,
    rain: Rain | None = None,
    *,
    effects: EffectChain | None = None,
    masks: Path | str | None = None,
    lossless: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FileSummary:
    """Render rain on images and videos.

    Each file's rain depends on its relative path and its content, and on no other file.

    Args:
        source: An image, a video, or a directory of them.
        out: The output directory, or a file name if `source` is a single file.
        rain: The drops on the glass. The default is `Rain()`, or no drops if `effects` is given.
        effects: The weather in the air, from `load_effects`. It is applied before the drops.
        masks: The output path for the drop masks. The default is not to write them.
        lossless: Whether to encode videos without loss.
        overwrite: Whether to replace files that this function did not write.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The number of inputs written, and the inputs that were skipped or ignored.

    Raises:
        InputError: `source` has no inputs, or an output path is invalid or needs `overwrite`.
        RainRigError: A file cannot be written.
    """
    rain, progress = rain or (None if effects else Rain()), progress or Progress()
    if masks and not rain:
        raise InputError("--masks: effects alone leave no drops to mask. Add --preset, or `rain`.")
    job = FileJob(source, {"rain": out, **({"rain --masks": masks} if masks else {})})
    outputs = job.plan_outputs("rain")
    mask_outputs = job.plan_outputs("rain --masks", as_frames=True) if masks else {}

    def process_image(path: Path) -> None:
        image = job.read_image(path)
        key = f"{job.names[path].as_posix()}:{compute_pixel_checksum(image)}"
        if effects:
            image = effects(image, key=key)
        if rain:
            image, mask = call_on_cluster(rain, image, key=key)
        writer.write_output(outputs[path], encode_image(image))
        if masks:
            writer.write_output(mask_outputs[path], encode_image(mask))

    def process_video(path: Path) -> None:
        with open_video(job, path, progress) as video, ExitStack() as stack:
            key = f"{job.names[path].as_posix()}:{checksum_file(path)}"
            write_mask = masks and stack.enter_context(writer.open_sequence(mask_outputs[path]))

            def render_frames(frames: Iterator[VideoFrame]) -> Iterator[Image]:
                if effects:
                    frames = parallel_map(partial(_apply_effects, effects, key), frames)
                if not rain:
                    yield from (frame.image for frame in frames)
                    return
                timestamps_s = deque[float]()  # itertools.tee would retain dozens of frames

                def extract_image(frame: VideoFrame) -> Image:
                    timestamps_s.append(frame.timestamp_s)
                    return frame.image

                for image, mask in rain.video(
                    map(extract_image, frames),
                    timestamps_s=accumulate(iter(timestamps_s.popleft, None), max),
                    key=key,
                ):
                    if write_mask:
                        write_mask(encode_image(mask))
                    yield image

            video.write_result(render_frames, writer, outputs[path], lossless=lossless)

    planned_outputs = [*outputs.values(), *mask_outputs.values()]
    with job.open_writer(planned_outputs, progress, overwrite=overwrite) as writer:
        job.process_images(process_image, progress, "Raining")
        # The frames of each video are rendered in parallel.
        job.process_videos(process_video)
    return job.build_summary()


def _apply_effects(effects: EffectChain, video_key: str, frame: VideoFrame) -> VideoFrame:
    timestamp_s = frame.timestamp_s
    image = effects(frame.image, timestamp_s=timestamp_s, key=f"{video_key}:{timestamp_s}")
    return frame._replace(image=image)
