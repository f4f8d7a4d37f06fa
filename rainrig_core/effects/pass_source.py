"""The images that a pass puts behind the glass: the source images with the pass's effects."""

from typing import Any, NamedTuple

from rainrig_core.data.run_reader import RunReader
from rainrig_core.effects.chain import EffectChain
from rainrig_core.media import Image
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.selection import SampleRecord


class SourceImage(NamedTuple):
    image: Image
    source_checksum: str
    """The checksum of the dataset's image, before any effect."""
    checks: dict[str, Any]
    """The entries to add to `Frame.checks`."""


class PassSource:
    """Thread-safe. A record's image is the same in any order, shard or session."""

    def __init__(self, experiment: Experiment, reader: RunReader, pass_name: str) -> None:
        self._reader, self._pass_name = reader, pass_name
        settings = experiment.recipe.passes_by_name[pass_name]
        self._effects = (
            EffectChain(settings, experiment.registry, experiment.recipe.seed)
            if settings.effects
            else None
        )

    def read_image(self, record: SampleRecord) -> SourceImage:
        """Raise `PictureError` if the image or its depth is unreadable or invalid."""
        image, checksum = self._reader.sources.read_image(record)
        if self._effects is None:
            return SourceImage(image, checksum, {})
        sample = record.sample
        depth_m, depth_checksum = self._reader.sources.read_depth(record)
        depth_name = str(sample.files.get("depth") or f"The depth of {record}")
        image, depth_source = self._effects.render_image(
            image,
            depth_m,
            sample.intrinsics,
            sample.timestamp_s,
            f"{self._pass_name}/{record}",
            depth_name,
        )
        return SourceImage(
            image, checksum, {"depth": depth_source, "depth_checksum": depth_checksum}
        )
