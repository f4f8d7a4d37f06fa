"""One video input of a file command: decoding, progress, damage and encoding."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rainrig_core.api.file_job import FileJob
from rainrig_core.errors import PictureError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image
from rainrig_core.media.files import reserve_partial_path
from rainrig_core.storage.outputs import Output, OutputWriter
from rainrig_core.workers import get_worker_count, parallel_map, prefetch_items

if TYPE_CHECKING:
    from rainrig_core.media.video.reader import VideoFrame, VideoReader

_MAX_CONVERSION_THREAD_COUNT = 4  # these keep up with the one decoding thread


@dataclass
class VideoJob:
    reader: VideoReader
    frames: Iterator[VideoFrame]
    """Decoded ahead on another thread. Iterating advances the progress display."""
    progress: Progress

    def write_result(
        self,
        transform: Callable[[Iterator[VideoFrame]], Iterable[Image]],
        writer: OutputWriter,
        output: Output,
        *,
        lossless: bool = False,
    ) -> None:
        """Write a video of `transform(frames)`, which must yield one image for each frame."""
        from rainrig_core.media.video.writer import VideoWriter

        pending_frames = deque["VideoFrame"]()  # `itertools.tee` would keep up to 57 more

        def record_frames() -> Iterator[VideoFrame]:
            for frame in self.frames:
                pending_frames.append(frame)
                yield frame

        pairs = ((pending_frames.popleft(), result) for result in transform(record_frames()))
        thread_count = min(get_worker_count(), _MAX_CONVERSION_THREAD_COUNT)
        with reserve_partial_path(output.path) as partial_path:
            with VideoWriter(partial_path, self.reader, lossless=lossless) as video_writer:
                for omission in video_writer.list_omissions():
                    self.progress.warn(f"{self.reader.path}: its result has no {omission}.")
                frames = parallel_map(
                    lambda pair: video_writer.convert_result(*pair), pairs, thread_count
                )
                with closing(frames):
                    for frame in frames:
                        video_writer.write_frame(frame)
            writer.commit_file(output, partial_path)


@contextmanager
def open_video(job: FileJob, path: Path, progress: Progress) -> Iterator[VideoJob]:
    """Open an input of `job`. When the block ends, any damage is added to the job's problems."""
    from rainrig_core.media.video.reader import VideoReader

    with VideoReader(path) as reader, prefetch_items(reader) as frames:
        if (track_count := len(reader.demuxer.video_streams)) > 1:
            progress.warn(f"{path} has {track_count} video tracks. Only the default one is used.")
        label, frame_count = job.names[path].as_posix(), reader.demuxer.estimate_frame_count()
        with progress.task(label, frame_count) as advance:

            def count_frames() -> Iterator[VideoFrame]:
                for frame in frames:
                    yield frame
                    advance()

            yield VideoJob(reader, count_frames(), progress)
    if reader.geometry.is_resized:
        size = "{}x{}".format(*reader.geometry.size)
        progress.warn(f"{path} changes its frame size. Every frame is fitted into {size}.")
    if damage := reader.describe_damage():
        job.add_error(path, PictureError(damage))
