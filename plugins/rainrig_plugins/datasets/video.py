"""Frames of video files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rainrig_core import Clip, Dataset, Image, InputError, PictureError, Sample
from rainrig_plugins.datasets.directory_layouts import DirectoryTree, get_parent_id, get_relative_id


@dataclass(frozen=True)
class VideoSample(Sample):
    stride: int = 1

    def image(self) -> Image:
        return Clip(self.files["video"], self.stride).read_frame_at(self.timestamp_s or 0.0)


class VideoDataset(Dataset):
    """Every nth frame of a video, or of each video below a directory, as a player shows it."""

    def __init__(
        self,
        *,
        root: Path,
        every: Annotated[int, Field(ge=1)] = 10,
        scene_s: Annotated[float, Field(gt=0)] = 10,
        terms: str = Dataset.terms,
    ) -> None:
        self._root, self._every, self._scene_s, self.terms = root, every, scene_s, terms

    def samples(self) -> Iterator[Sample]:
        clips = Clip.find_clips(self._root)
        if not clips:
            raise InputError(f"There is no video at {self._root}.")
        tree = DirectoryTree(get_relative_id(self._root, clip.path) for clip in clips)
        self.notes: list[str] = []
        for clip in clips:
            name = get_relative_id(self._root, clip.path) or clip.path.name
            try:
                timestamps = clip.list_timestamps()
                if damage := clip.describe_damage():
                    self.notes.append(damage)
            except PictureError:
                timestamps = [0.0]  # the error is reported when this frame is read
            split = tree.get_split(get_parent_id(name), ("videos", "clips"))
            for frame_index, time_s in list(enumerate(timestamps))[:: self._every]:
                yield VideoSample(
                    f"{name}/{frame_index:06d}",
                    split,
                    f"{name}/{int((time_s - timestamps[0]) / self._scene_s)}",
                    {"video": clip.path},
                    self._every,
                    sequence=name,
                    timestamp_s=time_s,
                )
