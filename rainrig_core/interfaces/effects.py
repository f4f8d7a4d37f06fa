"""The plugin interfaces for weather in the air, and for the depth that it needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rainrig_core.interfaces.intrinsics import Intrinsics
from rainrig_core.media import Image

DepthMap = NDArray[np.float32]


@dataclass(frozen=True)
class EffectContext:
    """The geometry, time and random generator of the image that an effect receives.

    Args:
        depth_m: The distance along the optical axis, as a read-only `float32` array with the
            image's height and width. It is positive, has no NaN, and is infinite in the sky.
        intrinsics: The camera's intrinsics.
        timestamp_s: The time of the frame in its sequence, or None for a still image.
        rng: The only source of randomness that an effect may use. Each frame has its own seed.
    """

    depth_m: DepthMap
    intrinsics: Intrinsics
    timestamp_s: float | None
    rng: np.random.Generator


class Effect(ABC):
    """The base class of plugins that render weather between the scene and the glass."""

    @abstractmethod
    def apply_effect(self, image: Image, context: EffectContext) -> Image:
        """Render the effect. Several threads call this method at once, with frames in any order.

        Args:
            image: A read-only `uint8` RGB array.
            context: The image's depth, intrinsics, timestamp and random generator.

        Returns:
            A `uint8` RGB array of the same shape. Objects must not move, so that labels stay valid.
        """


class DepthEstimator(ABC):
    """The base class of plugins that estimate depth for images whose dataset has none."""

    @abstractmethod
    def estimate_depth(self, image: Image) -> DepthMap:
        """Estimate the depth of an image. One thread at a time calls this method.

        Args:
            image: A read-only `uint8` RGB array.

        Returns:
            The distance along the optical axis in metres, with the image's height and width. It may
            be NaN where it is unknown, and infinite in the sky.
        """
