"""A source image together with its frames in a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rainrig_core.errors import InputError
from rainrig_core.interfaces.datasets import Sample
from rainrig_core.interfaces.detections import Detections
from rainrig_core.media import Array, Image
from rainrig_core.media.arrays import convert_to_grey
from rainrig_core.media.codecs import load_recorded_image, use_legacy_decoding
from rainrig_core.media.png import decode_own_png
from rainrig_core.storage.frames import Frame, match_colour_mode
from rainrig_core.storage.run_directory import RunDirectory, read_verified_bytes


@dataclass(frozen=True, kw_only=True)
class StoredSample(Sample):
    source: Sample
    run: Path
    frames: Mapping[str, Frame]
    """By pass."""

    def image(self) -> Image:
        """Return the original, in grey if a mono camera took all of its frames."""
        image = self._load_source()[0]
        is_mono = self.frames and all(frame.is_mono for frame in self.frames.values())
        return convert_to_grey(image) if is_mono and not self.source.passes() else image

    def read_original(self, pass_name: str) -> Image:
        """Return the original that pairs with the frame of `pass_name`."""
        return match_colour_mode(self._load_source()[0], self.find_frame(pass_name))

    def find_frame(self, pass_name: str) -> Frame | None:
        """Return the record of `pass_name`, from this run or from a run that is its dataset."""
        if pass_name not in self.frames and isinstance(self.source, StoredSample):
            return self.source.find_frame(pass_name)
        return self.frames.get(pass_name)

    def _load_source(self) -> tuple[Image, bool]:
        """Return the original that the frames show, and whether it required legacy decoding."""
        recorded_checksums = {frame.source_checksum for frame in self.frames.values()}
        image, checksum, is_legacy = load_recorded_image(self.source.image, recorded_checksums)
        if recorded_checksums - {checksum}:
            raise InputError(
                f"The source image {self.id} has changed since {self.run} captured it."
            )
        return image, is_legacy

    def labels(self) -> Image | None:
        return self.source.labels()

    def load_boxes(self) -> Detections | None:
        return self.source.load_boxes()

    def load_depth(self) -> Array | None:
        return self.source.load_depth()

    def passes(self) -> Mapping[str, bool]:
        stored_passes = {
            name: frame.mask_checksum is not None for name, frame in self.frames.items()
        }
        return {**self.source.passes(), **stored_passes}

    def rainy(self) -> Image | None:
        return next((self.frame(name) for name, is_wet in self.passes().items() if is_wet), None)

    def frame(self, name: str) -> Image | None:
        if name in self.frames:
            return decode_own_png(self.read_frame_png(name))
        with use_legacy_decoding(bool(self.frames) and self._load_source()[1]):
            return self.source.frame(name)

    def read_frame_png(self, name: str) -> bytes:
        frame = self.frames[name]
        return read_verified_bytes(
            RunDirectory(self.run).get_frame_path(name, frame.dataset, frame.id), frame.checksum
        )

    def read_mask_png(self, name: str) -> bytes:
        frame = self.frames[name]
        path = RunDirectory(self.run).get_mask_path(name, frame.dataset, frame.id)
        return read_verified_bytes(path, frame.mask_checksum)
