"""Tells the user how much resolution an image loses on a display that is smaller than it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rainrig_core.capture.pending_passes import PendingPass
from rainrig_core.data.run_reader import RunReader
from rainrig_core.errors import PictureError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Size, get_size
from rainrig_core.rectification.tags import TagRing
from rainrig_core.selection import SampleRecord

_MAX_STAT_COUNT = 2000
_DECODED_IMAGE_COUNT = 2


def find_largest_size(reader: RunReader, pending_passes: Sequence[PendingPass]) -> Size | None:
    """Estimate the size of the largest image, by decoding only the largest files of a sample."""

    def get_file_size(record: SampleRecord) -> int:
        with suppress(KeyError, OSError):
            return Path(record.sample.files["image"]).stat().st_size
        return 0

    candidates = dict.fromkeys(
        record
        for records in (pending_pass.records_to_capture for pending_pass in pending_passes)
        for record in records[:: len(records) // _MAX_STAT_COUNT + 1]
    )
    sizes = []
    for record in sorted(candidates, key=get_file_size, reverse=True)[:_DECODED_IMAGE_COUNT]:
        with suppress(PictureError):
            sizes.append(get_size(reader.sources.read_image(record)[0]))
    return max(sizes, key=lambda size: size[0] * size[1], default=None)


def estimate_shown_size(size: Size, screen: Size, per_screen: int) -> Size:
    """Return the size at which an image is shown, between the tags of a sharp camera."""
    layout = TagRing.create_decodable(screen, density=1, blur_px=0).layout
    return layout.arrange_images([size], per_screen)[0].size


def describe_resolution_loss(size: Size, shown_size: Size) -> str | None:
    if max(shown_size) >= max(size):
        return None
    return (
        f"Images of {size[0]}x{size[1]} don't fit the display, and are shown whole at about "
        f"{shown_size[0]}x{shown_size[1]}. Their frames keep their size, but only "
        f"{max(shown_size) / max(size):.0%} of the resolution along each side."
    )


class ResolutionWarner:
    """Warns of the first loss, and then only of a clearly greater one."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._scale_limit = progress, 1.0

    def check_size(self, size: Size, shown_size: Size) -> None:
        scale = max(shown_size) / max(size)
        if scale < self._scale_limit and (message := describe_resolution_loss(size, shown_size)):
            self._progress.warn(message)
            self._scale_limit = 0.8 * scale
