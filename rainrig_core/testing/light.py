"""The light that reaches the lens, for the stand-in of a third-party camera's sensor."""

from typing import Any

import numpy as np
import pytest

from rainrig_core.interfaces.devices import Bench
from rainrig_core.media import Array
from rainrig_core.simulation.camera import SimulatedCamera
from rainrig_core.simulation.world import SimulationState

# The optics of the rig `simulated_small`, on which `simulated_rig` runs.
_DEFAULT_OPTIONS: dict[str, Any] = {
    "width": 640,
    "height": 384,
    "aperture": 6.3,
    "screen_pitch_mm": 0.5,
}


class LensLight:
    """Renders the displayed image through the simulated water and lens, with no sensor."""

    _bench: Bench | None = None
    _camera: SimulatedCamera | None = None
    _options: dict[str, Any] | None = None

    def attach(self, bench: Bench) -> None:
        """Follow the screens, sprays and wipes of `bench`. The fixture calls this.

        Args:
            bench: The rig to observe, before its first event.
        """
        self._bench, self._camera = bench, None
        SimulationState.get_for_bench(bench)

    def capture_light(self, **options: Any) -> Array:
        """Take one exposure, which lasts `shot_s` on the bench's clock.

        Args:
            **options: Options of the simulated camera, such as `width`, `height` and `flare`.

        Returns:
            Linear RGB light as `float32`, 384 by 640 by 3 by default. 1 saturates the sensor, and a
            white screen gives up to 0.85.

        Raises:
            RuntimeError: No rig is open.
            DeviceError: Nothing has been shown yet.
        """
        if self._bench is None:
            raise RuntimeError("No rig is open. Call `capture_light` from the camera's `shoot`.")
        if self._camera is None or options != self._options:
            self._camera, self._options = SimulatedCamera(**_DEFAULT_OPTIONS | options), options
            self._camera.attach(self._bench)
        return np.clip(self._camera.capture_light(), 0, 1)


@pytest.fixture
def lens_light(monkeypatch: pytest.MonkeyPatch) -> LensLight:
    """A pytest fixture for the light that reaches the lens, in a conformance suite or a run.

    Args:
        monkeypatch: pytest's fixture, with which every new `Bench` is observed.

    Returns:
        A `LensLight` that follows the rig that the test opened last.
    """
    light, initialize_bench = LensLight(), Bench.__init__

    def initialize_and_attach(bench: Bench, *arguments: Any, **keywords: Any) -> None:
        initialize_bench(bench, *arguments, **keywords)
        light.attach(bench)

    monkeypatch.setattr(Bench, "__init__", initialize_and_attach)
    return light
