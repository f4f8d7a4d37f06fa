"""The conformance suite for accessories."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import pytest

from rainrig_core.devices.accessories import can_wipe
from rainrig_core.interfaces.devices import Accessory
from rainrig_core.recipe.options import create_accessory_settings, get_settings_model
from rainrig_core.testing.base import skip_missing_probe
from rainrig_core.testing.devices import DeviceConformance

_MAX_WIPE_ATTEMPTS = 5  # a stalled test process may miss a short wipe
_POLL_INTERVAL_S = 0.005


class AccessoryConformance(DeviceConformance):
    """Checks that an `Accessory` runs only when asked to. Implement `make` and `is_active`."""

    settings: Mapping[str, Any] = {}
    """Values that activate the accessory, as a pass would give them."""

    def is_active(self) -> bool:
        """Probe: return whether the accessory is running now, as a lit lamp or a moving blade."""
        skip_missing_probe("is_active")

    def exercise_device(self, device: Accessory) -> None:
        self._apply_values(self.settings)
        self._apply_values({})

    def test_every_setting_has_a_default(self, closed_device: Accessory) -> None:
        model = get_settings_model(type(closed_device))
        fields = model.model_fields if model else {}
        required_names = [name for name, field in fields.items() if field.is_required()]
        assert not required_names, f"settings need defaults: {required_names}"

    def test_accessory_is_idle_after_open(self, open_device: Accessory) -> None:
        assert not self.is_active(), "the accessory is active after open()"

    def test_repeated_settings_keep_the_state(self, open_device: Accessory) -> None:
        self._activate_accessory()
        self._apply_values(self.settings)
        assert self.is_active(), "applying the same settings again changed the state"

    def test_default_settings_restore_the_idle_state(self, open_device: Accessory) -> None:
        self._activate_accessory()
        self._apply_values({})
        assert not self.is_active(), "the settings of one pass would persist into the next"

    def test_close_restores_the_idle_state(self, open_device: Accessory) -> None:
        self._activate_accessory()
        open_device.close()
        assert not self.is_active(), "the accessory is active after close()"

    def test_wipe_ends_before_wipe_glass_returns(self, open_device: Accessory) -> None:
        if not can_wipe(open_device):
            pytest.skip("not a wiper")
        for _ in range(2):
            open_device.wipe_glass()
            assert not self.is_active(), "the wiper is moving after wipe_glass() returned"

    def test_wipe_glass_runs_the_wiper(self, open_device: Accessory) -> None:
        if not can_wipe(open_device) or open_device.simulated:
            pytest.skip("needs a wiper that is not simulated")
        self.is_active()  # without the probe, skip before the wiper starts
        assert any(self._observe_wipe() for _ in range(_MAX_WIPE_ATTEMPTS)), (
            "is_active() is never true during wipe_glass(): implement that method, "
            "or remove it if the accessory is not a wiper"
        )

    def _observe_wipe(self) -> bool:
        """Wipe once, and return whether the probe was active meanwhile."""
        was_active = False
        with ThreadPoolExecutor() as executor:
            wipe = executor.submit(self.device.wipe_glass)
            while not was_active and not wait([wipe], _POLL_INTERVAL_S).done:
                was_active = self.is_active()
            wipe.result()
        return was_active

    def _activate_accessory(self) -> None:
        if not self.settings:
            pytest.skip("needs the attribute `settings`")
        self._apply_values(self.settings)
        assert self.is_active(), f"the accessory is idle after applying {self.settings}"

    def _apply_values(self, values: Mapping[str, Any]) -> None:
        self.device.apply_settings(create_accessory_settings(type(self.device), values))
