"""Loads source images and composes them into tagged screens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.data.error_collection import SkippedImages
from rainrig_core.effects.pass_source import PassSource
from rainrig_core.errors import PictureError
from rainrig_core.media import Array, Image, get_size
from rainrig_core.media.arrays import convert_to_grey
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.selection import SampleRecord


@dataclass(frozen=True)
class PlacedImage:
    record: SampleRecord
    source: Image
    """The image as it is shown, with the effects of its pass."""
    source_checksum: str
    checks: dict[str, Any]
    rect: Rect


@dataclass(frozen=True)
class Shot:
    """The images of one screen."""

    pass_name: str
    placed_images: Sequence[PlacedImage]
    rejection_reasons: tuple[str, ...] = ()
    """The reasons for which earlier attempts were rejected."""
    glass: Image | None = None
    """A probe's water mask over the screen, for images on which water is undetectable."""


@dataclass(frozen=True)
class ComposedScreen:
    shot: Shot
    canvas: Image
    code: Array


def group_by_screen(
    records: Sequence[SampleRecord], per_screen: int
) -> Iterator[list[SampleRecord]]:
    """Group records of the same split, because each drop also refracts the adjacent images."""
    groups: dict[str, list[SampleRecord]] = defaultdict(list)
    for record in records:
        groups[record.split].append(record)
        if len(groups[record.split]) == per_screen:
            yield groups.pop(record.split)
    yield from groups.values()


def load_shot(
    source: PassSource,
    skipped: SkippedImages,
    rig: CalibratedRig,
    pass_name: str,
    group: list[SampleRecord],
    per_screen: int,
) -> ComposedScreen | None:
    """Compose a screen of the readable records in `group`. Return None if there are none."""
    sources = {}
    for record in group:
        try:
            sources[record] = source.read_image(record)
        except PictureError as error:
            skipped.add_error(record, error)
    if not sources:
        return None
    if rig.calibration.is_monochrome:
        # The sensor's spectral response is unknown, but it doesn't affect a grey image.
        sources = {
            record: loaded._replace(image=convert_to_grey(loaded.image))
            for record, loaded in sources.items()
        }
    sizes = [get_size(loaded.image) for loaded in sources.values()]
    rects = rig.layout.arrange_images(sizes, per_screen)
    placed_images = [
        PlacedImage(record, *sources[record], rect)
        for record, rect in zip(sources, rects, strict=True)
    ]
    return compose_screen(Shot(pass_name, placed_images), rig)


def compose_screen(shot: Shot, rig: CalibratedRig) -> ComposedScreen:
    ring, first_record = rig.calibration.ring, shot.placed_images[0].record
    code = ring.generate_code(
        rig.bench.seed, shot.pass_name, str(first_record), len(shot.rejection_reasons)
    )
    sources, rects = zip(
        *((placed.source, placed.rect) for placed in shot.placed_images), strict=True
    )
    return ComposedScreen(
        shot, ring.draw_tags(rig.layout.compose_screen(sources, rects), code), code
    )
