"""The log of stored frames."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError
from rainrig_core.media.arrays import Image, convert_to_grey
from rainrig_core.storage.journal import Journal


def get_stored_name(id: str) -> str:
    """Return the file name of the sample `id`, relative to its dataset's directory."""
    return id if id.endswith(".png") else f"{id}.png"


@dataclass(frozen=True, slots=True)
class Frame:
    """One line of `frames.jsonl`."""

    pass_name: str
    dataset: str
    id: str
    split: str
    time: str
    checksum: str
    source_checksum: str
    calibration: str | None = None
    """None for a frame that was rendered, not photographed."""
    view: dict[str, Any] = field(default_factory=dict)
    """How the photo was rectified: the image's screen region, the pose, the options."""
    mask_checksum: str | None = None
    photo: str | None = None
    """The camera's own file, below the run directory, if it was kept."""
    photo_checksum: str | None = None
    spray: dict[str, Any] | None = None
    checks: dict[str, Any] = field(default_factory=dict)

    @property
    def file(self) -> str:
        return f"{self.dataset}/{get_stored_name(self.id)}"

    @property
    def renderer_version(self) -> int | None:
        """None for a photographed frame. Releases that recorded no version count as 1."""
        return None if self.calibration else int(self.checks.get("renderer_version", 1))

    @property
    def is_mono(self) -> bool:
        """Whether a mono camera took the frame, of a grey version of its source."""
        return bool(self.view.get("mono"))


def match_colour_mode(image: Image, frame: Frame | None) -> Image:
    """Return `image` as the counterpart of `frame`: in grey if that is mono."""
    return convert_to_grey(image) if frame and frame.is_mono else image


class FrameLog:
    """Frames by pass, dataset and id. A later line replaces an earlier one."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path, durable=True)
        self._frames: dict[tuple[str, str, str], Frame] = {}
        for line_number, line in enumerate(self._journal, start=1):
            try:
                self._index_frame(Frame(pass_name=line.pop("pass"), **line))
            except (KeyError, TypeError) as error:
                raise InputError(f"{path}:{line_number}: this line is damaged.") from error

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames.values())

    def __len__(self) -> int:
        return len(self._frames)

    def get_frame(self, pass_name: str, dataset: str, id: str) -> Frame | None:
        return self._frames.get((pass_name, dataset, id))

    def has_mixed_renderers(self, pass_name: str) -> bool:
        return len({frame.renderer_version for frame in self if frame.pass_name == pass_name}) > 1

    def add_frames(self, *frames: Frame) -> None:
        self._journal.append_records(*map(_serialize_frame, frames))
        for frame in frames:
            self._index_frame(frame)

    def _index_frame(self, frame: Frame) -> None:
        self._frames[frame.pass_name, frame.dataset, frame.id] = frame


def _serialize_frame(frame: Frame) -> dict[str, Any]:
    line = {name: getattr(frame, name) for name in frame.__dataclass_fields__}
    return {"pass": line.pop("pass_name"), **line}
