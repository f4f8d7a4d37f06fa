"""The calibration and its file format. Field names are the serialized keys."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rainrig_core.errors import InputError
from rainrig_core.media import Array, Size, get_size, write_atomically
from rainrig_core.rectification.colour import ColourModel
from rainrig_core.rectification.geometry import ScreenMap
from rainrig_core.rectification.line_spread import LineSpreadModel
from rainrig_core.rectification.resampling import remap_pixels
from rainrig_core.rectification.tags import TagRing

FORMAT_VERSION = 2
METADATA_FILE, ARRAYS_FILE = "calibration.json", "calibration.safetensors"
_COMPONENT_TYPES = {
    "screen_map": ScreenMap,
    "colour": ColourModel,
    "softness": LineSpreadModel,
    "ring": TagRing,
}


@dataclass(frozen=True, eq=False)
class Calibration:
    sensor: Size
    shrink: int
    """The decoding downscale factor, which leaves at least one pixel per screen pixel."""
    screen_map: ScreenMap
    colour: ColourModel
    softness: LineSpreadModel
    ring: TagRing
    white: Array
    black: Array
    """The camera's light from a white and from a black screen, on a coarse grid, without flare."""
    white_photo: Array | None = None
    """A photo of a white screen, stored if there is moiré to divide out."""
    settle_s: float = 0.0
    smear: Array = field(default_factory=lambda: np.zeros((1, 3)))
    """The baseline smear of each tag with a stationary camera."""
    water_threshold: float = 0.0
    """The maximum difference from the source image through dry glass, in screen values."""
    figures: dict[str, float] = field(default_factory=dict)
    maps: dict[str, Array] = field(default_factory=dict)
    """Error maps over the screen, for the report."""
    flare: Array | None = None
    """The weights of the flare's blurs, unless it is negligible."""
    is_monochrome: bool = False

    @cached_property
    def screen(self) -> Size:
        return self.screen_map.screen

    def sample_flat_fields(self, points: Array) -> tuple[Array, Array]:
        """Return the linear light of a black and of a white screen at screen `points`."""
        cells = (points + 0.5) * get_size(self.white) / self.screen - 0.5
        grid = np.asarray(cells.reshape(-1, *points.shape[-2:]), np.float32)
        black, white = (
            remap_pixels(flat_field, grid).reshape(*points.shape[:-1], 3)
            for flat_field in (self.black, self.white)
        )
        return black, white

    def save(self, directory: Path) -> None:
        """Write the metadata file last, because it marks the calibration as complete."""
        arrays: dict[str, Array] = {}
        metadata = {"format_version": FORMAT_VERSION}
        for key, value in _flatten_fields(self).items():
            if isinstance(value, np.ndarray):
                arrays[key] = np.ascontiguousarray(value)
            else:
                metadata[key] = value
        write_atomically(directory / ARRAYS_FILE, safetensors.numpy.save(arrays))
        write_atomically(directory / METADATA_FILE, json.dumps(metadata, indent=2).encode())

    @classmethod
    def load(cls, directory: Path) -> Calibration:
        try:
            metadata = json.loads((directory / METADATA_FILE).read_bytes())
            if metadata.pop("format_version") > FORMAT_VERSION:
                raise InputError(f"{directory} is from a newer RainRig. Upgrade.")
            fields: dict[str, Any] = {}
            for key, value in (
                metadata | safetensors.numpy.load_file(directory / ARRAYS_FILE)
            ).items():
                group, _, name = key.rpartition(".")
                group_fields = fields.setdefault(group, {}) if group else fields
                group_fields[name] = tuple(value) if isinstance(value, list) else value
            return cls(
                **fields
                | {
                    name: component_type(**fields[name])
                    for name, component_type in _COMPONENT_TYPES.items()
                }
            )
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"The calibration in {directory} is damaged: {error}") from error


def _flatten_fields(value: Any, prefix: str = "") -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        value = {member.name: getattr(value, member.name) for member in dataclasses.fields(value)}
    if not isinstance(value, dict):
        return {prefix.rstrip("."): value}
    return {
        k: v for name in value for k, v in _flatten_fields(value[name], f"{prefix}{name}.").items()
    }
