"""The simulated dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from rainrig_core.digests import create_rng
from rainrig_core.interfaces.datasets import Dataset, Sample
from rainrig_core.interfaces.label_sets import CITYSCAPES
from rainrig_core.media import Array, Image, Size
from rainrig_core.simulation.streets import draw_street
from rainrig_core.simulation.streets.canvas import sample_intrinsics
from rainrig_core.simulation.streets.scene import compose_street

Count = Annotated[int, Field(ge=0, le=1_000_000)]
Side = Annotated[int, Field(ge=32, le=8192)]


@dataclass(frozen=True, kw_only=True)
class StreetSample(Sample):
    seed: int
    size: Size

    def image(self) -> Image:
        return self._draw_scene()[0]

    def labels(self) -> Image:
        return self._draw_scene()[1]

    def load_depth(self) -> Array | None:
        if self.intrinsics is None:
            return None
        return compose_street(self.size, _create_street_rng(self.seed, self.id)).compute_depth()

    def _draw_scene(self) -> tuple[Image, Image]:
        return draw_street(self.size, _create_street_rng(self.seed, self.id))


def _create_street_rng(seed: int, id: str) -> np.random.Generator:
    return create_rng(seed, "street", id)


class SimulatedDataset(Dataset):
    """Procedural street scenes with exact labels in Cityscapes' classes."""

    label_set = CITYSCAPES
    terms = "Street scenes drawn by RainRig: Apache-2.0."
    simulated = True

    def __init__(
        self,
        *,
        train: Count = 200,
        val: Count = 40,
        width: Side = 512,
        height: Side = 256,
        seed: int = 0,
        depth: bool = False,
    ) -> None:
        self._has_depth = depth
        self._counts, self._size, self._seed = {"train": train, "val": val}, (width, height), seed

    def samples(self) -> Iterator[Sample]:
        for split, count in self._counts.items():
            for index in range(count):
                id, intrinsics = f"{split}/{index:06d}", None
                if self._has_depth:
                    intrinsics = sample_intrinsics(self._size, _create_street_rng(self._seed, id))
                yield StreetSample(
                    id, split, seed=self._seed, size=self._size, intrinsics=intrinsics
                )
