"""Simulated rain on training crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

from rainrig_core.digests import compute_digest
from rainrig_core.interfaces.weather import WeightedWeather
from rainrig_core.media import Image, get_size
from rainrig_core.rain.parameters import sample_parameters

if TYPE_CHECKING:
    from rainrig_core.rain.state import RainState


@dataclass(frozen=True)
class CropRain:
    """A picklable `RainOnCrop`. The rain depends only on its fields and the call's `key`."""

    seed: int
    weathers: Sequence[WeightedWeather]

    def __call__(self, crop: Image, key: object, share: float = 1.0) -> Image:
        state = self._sample_state(crop, key, share)
        return state.render(crop, state.drops)[0]

    def render_pair(
        self, crop: Image, target: Image, key: object, share: float = 1.0
    ) -> tuple[Image, Image]:
        state = self._sample_state(crop, key, share)
        defocused = state.defocus(crop)
        if target.ndim == 3:
            target = defocused if target is crop else state.defocus(target)
        return state.render_water(crop, defocused, state.drops)[0], target

    def _sample_state(self, crop: Image, key: object, crop_fraction: float) -> RainState:
        from rainrig_core.rain.state import RainState  # numba is slow to import

        rng = Random(compute_digest(self.seed, "training", str(key)))
        weights = [weather.weight for weather in self.weathers]
        (weather,) = rng.choices(self.weathers, weights)
        return RainState(
            sample_parameters(weather, get_size(crop), rng), crop_fraction=crop_fraction
        )
