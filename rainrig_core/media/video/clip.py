"""The public interface to a video's frames, for dataset plugins."""

from dataclasses import dataclass
from pathlib import Path

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Image
from rainrig_core.media.codecs import is_legacy_decoding
from rainrig_core.media.files import find_pictures
from rainrig_core.media.video import VIDEO_SUFFIXES
from rainrig_core.media.video.frame_index import get_frame_index
from rainrig_core.media.video.legacy import read_legacy_frame
from rainrig_core.media.video.random_access import read_frame


@dataclass(frozen=True)
class Clip:
    """Random access to the frames of a video file, as a player shows them. It is thread-safe.

    Frames that are read in about their order, even by several threads, are decoded only once.

    Args:
        path: The video file.
        stride: A hint that only every nth frame will be read. Others may then go undecoded.
    """

    path: Path
    stride: int = 1

    @classmethod
    def find_clips(cls, path: Path) -> list[Clip]:
        """List the videos at a path.

        Args:
            path: A video file, or a directory to search recursively.

        Returns:
            One clip per file, sorted by path. The list is empty if `path` does not exist.

        Raises:
            InputError: A subdirectory is unreadable.
        """
        paths = find_pictures(path, VIDEO_SUFFIXES) if path.is_dir() else [path] * path.is_file()
        return [cls(video_path) for video_path in paths]

    def list_timestamps(self) -> list[float]:
        """List the frame timestamps. For most formats, this decodes no frame.

        Returns:
            The presentation time of each frame, in seconds.

        Raises:
            PictureError: The file is unreadable or is not a video.
        """
        return list(get_frame_index(self.path).timestamps_s)

    def describe_damage(self) -> str | None:
        """Describe the damage that listing the timestamps reveals, such as a premature end.

        Returns:
            A message with the times, or None. Reading a frame may still reveal damage in it.

        Raises:
            PictureError: The file is unreadable or is not a video.
        """
        return get_frame_index(self.path).damage

    def read_frame_at(self, time_s: float) -> Image:
        """Decode one frame.

        Args:
            time_s: A timestamp from `list_timestamps`.

        Returns:
            A `uint8` RGB array: upright, cropped, with square pixels, and tone-mapped if it is HDR.

        Raises:
            PictureError: The file is unreadable or ends before `time_s`, or the frame is damaged.
        """
        index = get_frame_index(self.path)
        if (frame_index := index.find_frame(time_s)) == len(index.timestamps):
            raise PictureError(f"Can't read {self.path} at {time_s:.2f} s.")
        if is_legacy_decoding():
            return read_legacy_frame(index, frame_index)
        return read_frame(index, frame_index, self.stride)
