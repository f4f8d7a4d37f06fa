"""The input files of a command without a recipe, and the output path of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from rainrig_core.data.error_collection import map_collecting_errors
from rainrig_core.errors import InputError, PictureError, format_truncated_list, suggest_name
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, read_image
from rainrig_core.media.codecs import describe_data_map
from rainrig_core.media.files import IMAGE_SUFFIXES, expand_path, scan_directory
from rainrig_core.media.video import VIDEO_SUFFIXES, is_video
from rainrig_core.storage.manifest import Manifest
from rainrig_core.storage.outputs import Output, OutputWriter

_MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES
_UNSUPPORTED_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2", ".exr", ".hdr", ".jxl"),
    *(".pfm", ".psd", ".braw", ".r3d", ".insv", ".360", ".dav"),
)


class FileSummary(TypedDict):
    """The result of `rain_files`, `derain_files`, `segment_files` and `detect_files`."""

    written: int
    """The number of images and videos processed."""
    problems: list[str]
    """An error message for each input that was skipped, and for each damaged video."""
    ignored: list[str]
    """The files that are not inputs, each with the reason."""


class FileJob:
    """Accounts for every file below `source`: as an input, in `problems` or in `ignored`."""

    def __init__(
        self, source: Path | str, destinations: Mapping[str, Path | str], suffix: str | None = None
    ) -> None:
        """`destinations` maps each command that writes, such as `rain --masks`, to its path.

        `suffix` is that of every result, if they are not images and videos.
        """
        self._source, self._suffix = expand_path(source), suffix
        self._destinations = {key: expand_path(path) for key, path in destinations.items()}
        self._problems: list[str] = []
        self._ignored: list[str] = []
        self.written_count = 0
        if not self._source.exists():
            raise InputError(f"There is no file or directory {self._source}.")
        self._is_directory = self._source.is_dir()
        for destination in self._destinations.values():
            self._check_destination(destination)
        paths = self._find_inputs() if self._is_directory else [self._source]
        self.names = _get_result_names(
            paths, self._source if self._is_directory else self._source.parent, suffix
        )
        self.images = [path for path in paths if not is_video(path)]
        self.videos = [path for path in paths if is_video(path)]

    def plan_outputs(self, command: str, *, as_frames: bool = False) -> dict[Path, Output]:
        """Return each input's output. With `as_frames`, a video's is a directory of PNG files."""
        destination, outputs = self._destinations[command], {}
        is_file_name = _is_file_name(destination, self._suffix)
        for path, name in self.names.items():
            output = (
                Output.for_file(destination, command, path)
                if is_file_name
                else Output(destination, name, command, path, self._source)
            )
            outputs[path] = output._replace(is_sequence=as_frames and is_video(path))
        return outputs

    @contextmanager
    def open_writer(
        self, outputs: list[Output], progress: Progress, *, overwrite: bool
    ) -> Iterator[OutputWriter]:
        """Check and lock `outputs`. No input is replaced, even with `overwrite`."""
        claimed_paths = {str(path.resolve()).casefold(): path for path in self.names}
        for output in outputs:
            key = str(output.path.resolve()).casefold()
            if key in claimed_paths:
                raise InputError(
                    f"The result of {output.source} would replace {claimed_paths[key]}. "
                    "Choose another --out."
                )
            claimed_paths[key] = output.path
        writer = OutputWriter(outputs, overwrite=overwrite)
        # Jobs on one file each, as `xargs -P` starts them, queue for a shared directory.
        with writer.acquire_locks(progress, wait=not self._is_directory):
            if self._ignored:
                progress.warn(f"Not used: {format_truncated_list(self._ignored)}.")
            yield writer

    def read_image(self, path: Path) -> Image:
        """Read an input. A data map is refused, unless it was named as the only input."""
        if self._is_directory and (reason := describe_data_map(path)):
            raise PictureError(reason)
        return read_image(path)

    def add_error(self, path: Path, error: PictureError) -> None:
        self._problems.append(str(error))

    def process_images(
        self, process_image: Callable[[Path], None], progress: Progress, label: str
    ) -> None:
        results = map_collecting_errors(process_image, self.images, self.add_error, progress, label)
        self.written_count += len(results)

    def process_videos(self, process_video: Callable[[Path], None]) -> None:
        """Process one video at a time. `process_video` reports its own progress."""
        results = map_collecting_errors(
            process_video, self.videos, self.add_error, Progress(), "Videos", mapper=map
        )
        self.written_count += len(results)

    def build_summary(self) -> FileSummary:
        return {
            "written": self.written_count,
            "problems": self._problems,
            "ignored": self._ignored,
        }

    def _check_destination(self, destination: Path) -> None:
        suffix = self._suffix or _get_result_suffix(self._source)
        if _is_file_name(destination, self._suffix) and (
            self._is_directory or destination.suffix.lower() != suffix
        ):
            alternative = "" if self._is_directory else f", or a name that ends in {suffix}"
            raise InputError(f"{destination} is a file. Pass an output directory{alternative}.")

    def _find_inputs(self) -> list[Path]:
        files, errors = scan_directory(self._source)
        self._problems += errors.values()
        root, own_results, inner_directories = self._source.resolve(), set(), set()
        for command, destination in self._destinations.items():
            if destination.resolve().is_relative_to(root):
                directory = self._source / destination.resolve().relative_to(root)
                inner_directories |= {directory} - {self._source}
                records = Manifest(directory).records
                own_results |= {path for path in records if records[path][-1].command == command}
        inputs = []
        for path in files:
            if path in own_results:
                continue
            if not inner_directories.isdisjoint(path.parents):
                self._ignored.append(f"{path} (inside the output directory)")
            elif path.suffix.lower() in _MEDIA_SUFFIXES:
                inputs.append(path)
            elif path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
                self._problems.append(f"Can't read {path}: {path.suffix} is not supported.")
            else:
                self._ignored.append(f"{path} (no image or video suffix)")
        if not inputs:
            reasons = format_truncated_list(self._problems + self._ignored)
            raise InputError(f"There are no images or videos in {self._source}. {reasons}".strip())
        return inputs


def validate_output_kind(output: str, valid_kinds: tuple[str, ...]) -> None:
    if output not in valid_kinds:
        raise InputError(f"There is no output '{output}'. {suggest_name(output, valid_kinds)}")


def _get_result_names(paths: list[Path], root: Path, suffix: str | None) -> dict[Path, Path]:
    """Return each result's relative path. Inputs whose stems collide keep their suffix too."""
    names = {
        path: path.relative_to(root).with_suffix(suffix or _get_result_suffix(path))
        for path in paths
    }
    counts = Counter(str(name).casefold() for name in names.values())
    return {
        path: name.with_name(path.name + name.suffix)
        if counts[str(name).casefold()] > 1 and path.suffix != name.suffix
        else name
        for path, name in names.items()
    }


def _get_result_suffix(source: Path) -> str:
    return ".mp4" if is_video(source) else ".png"


def _is_file_name(destination: Path, result_suffix: str | None) -> bool:
    if destination.is_dir():
        # `--masks masks.mp4` makes a directory of frames, which a rerun must not nest into.
        return (
            is_video(destination)
            and destination / "000000.png" in Manifest(destination.parent).records
        )
    return destination.is_file() or destination.suffix.lower() in (*_MEDIA_SUFFIXES, result_suffix)
