"""Real rain with no ground truth: a few frames before and after each derainer, unscored."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rainrig_core.errors import PictureError
from rainrig_core.evaluation.examples import write_thumbnail
from rainrig_core.media import Image, find_pictures, read_image
from rainrig_core.media.files import IMAGE_SUFFIXES
from rainrig_core.media.video import VIDEO_SUFFIXES, is_video
from rainrig_core.models.prediction_cache import PredictionCache
from rainrig_core.selection import select_evenly_spaced
from rainrig_core.storage.run_directory import RunDirectory

_MAX_FRAME_COUNT = 8


def list_footage_files(paths: Sequence[Path]) -> list[Path]:
    """Return the files in `paths` that the report shows."""
    files = [
        file
        for path in paths
        for file in (
            find_pictures(path, IMAGE_SUFFIXES + VIDEO_SUFFIXES) if path.is_dir() else [path]
        )
    ]
    return select_evenly_spaced(files, _MAX_FRAME_COUNT)


def write_footage(
    run_directory: RunDirectory, paths: Sequence[Path], derainers: Sequence[PredictionCache]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return an entry for each frame written, and the error of each unreadable file by name."""
    files, errors = list_footage_files(paths), dict[str, str]()

    def read_frames() -> Iterator[tuple[str, Image]]:
        for path in files:
            try:
                yield from _read_spaced_frames(path, _MAX_FRAME_COUNT // len(files))
            except PictureError as error:
                errors.setdefault(path.name, str(error))

    entries = [
        {
            "id": name,
            "rainy": write_thumbnail(run_directory, f"footage/{frame_index}", image),
            "derained": {
                derainer.name: write_thumbnail(
                    run_directory,
                    f"footage/{frame_index}/{derainer.name}",
                    derainer.model.spec.run_inference(image),
                )
                for derainer in derainers
            },
        }
        for frame_index, (name, image) in enumerate(read_frames())
    ]
    return entries, errors


def _read_spaced_frames(path: Path, frame_count: int) -> Iterator[tuple[str, Image]]:
    if not is_video(path):
        yield path.name, read_image(path)
        return
    from rainrig_core.media.video.clip import Clip

    clip = Clip(path)
    for frame_index, time_s in select_evenly_spaced(
        [*enumerate(clip.list_timestamps())], frame_count
    ):
        yield f"{path.name}/{frame_index:06d}", clip.read_frame_at(time_s)
