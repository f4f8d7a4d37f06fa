"""The `fog` effect."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rainrig_core import Effect, EffectContext, Image
from rainrig_plugins.effects.extinction import apply_extinction
from rainrig_plugins.effects.illumination import estimate_illumination
from rainrig_plugins.effects.radiance import RADIANCE_BY_LEVEL

_OPTICAL_DEPTH_AT_VISIBILITY = 2.996  # the transmission is 5% there

type Level = Annotated[int, Field(ge=0, le=255)]


class Fog(Effect):
    """Homogeneous fog of a given meteorological visibility, lit by the scene."""

    def __init__(
        self,
        *,
        visibility_m: Annotated[float, Field(ge=1, le=100_000)] = 150,
        airlight: tuple[Level, Level, Level] | None = None,
    ) -> None:
        self._extinction_per_m = _OPTICAL_DEPTH_AT_VISIBILITY / visibility_m
        self._airlight = airlight and np.tile(RADIANCE_BY_LEVEL[list(airlight)], (2, 2, 1))

    def apply_effect(self, image: Image, context: EffectContext) -> Image:
        if (airlight := self._airlight) is None:
            ambient, glow = estimate_illumination(image, context.depth_m)
            airlight = ambient + glow
        return apply_extinction(image, context.depth_m, self._extinction_per_m, airlight)
