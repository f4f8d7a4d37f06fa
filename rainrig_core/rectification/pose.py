"""The camera's displacement since calibration, as coefficients of motion modes."""

from dataclasses import dataclass, field

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rectification.geometry import ScreenMap

# The prior amplitude of each mode: mostly translation, with some rotation and perspective.
TYPICAL_MODE_AMPLITUDES = np.array([1, 1, 0.3, 0.3, 0.3, 0.3, 0.5, 0.5, 1, 1, 0.3, 0.2])
MODE_COUNT = len(TYPICAL_MODE_AMPLITUDES)


@dataclass(frozen=True, eq=False)
class Pose:
    coefficients: Array = field(default_factory=lambda: np.zeros(MODE_COUNT))
    """One for each mode, in screen pixels at the screen's edge."""
    covariance: Array = field(default_factory=lambda: np.zeros((MODE_COUNT, MODE_COUNT)))


def compute_motion_modes(screen_map: ScreenMap, points: Array) -> Array:
    """Return each mode's displacement of `points` on the sensor, of shape (..., 2, MODE_COUNT).

    Eight modes are a homography of the screen, which models a rotated camera or a moved monitor for
    any lens. Four translate, rotate and scale the image on the sensor, as a stabiliser does.
    """
    centre = (np.array(screen_map.screen) - 1) / 2
    x, y = np.moveaxis((points - centre) / centre.max(), -1, 0)
    from_centre = (screen_map(points) - screen_map(centre[None])[0]) / centre.max()
    u, v = np.moveaxis(from_centre, -1, 0)
    zero, one = np.zeros_like(x), np.ones_like(x)
    step = one * screen_map.density

    def stack_matrix(*rows: list[Array]) -> Array:
        return np.stack([np.stack(row, -1) for row in rows], -2)

    screen_modes = stack_matrix(
        [one, zero, x, y, zero, zero, x * x, x * y], [zero, one, zero, zero, x, y, x * y, y * y]
    )
    sensor_modes = stack_matrix([step, zero, -v, u], [zero, step, u, v])
    return np.concatenate([screen_map.compute_jacobian(points) @ screen_modes, sensor_modes], -1)
