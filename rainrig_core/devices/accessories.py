"""Applies the settings of a rig's accessories, and runs its wipers."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rainrig_core.devices.supervisor import DeviceSupervisor
from rainrig_core.interfaces.devices import Accessory
from rainrig_core.recipe.options import create_accessory_settings

type AccessorySettings = Mapping[str, Mapping[str, Any]]
"""Setting values by accessory name."""


class AccessoryGroup:
    def __init__(self, supervisors: Mapping[str, DeviceSupervisor[Accessory]]) -> None:
        self.supervisors = supervisors
        self._settings: dict[str, Mapping[str, Any]] = {}

    def apply_settings(self, settings: AccessorySettings) -> None:
        """Apply `settings` where they changed. An accessory that has none gets its defaults."""
        for name, supervisor in self.supervisors.items():
            values = settings.get(name, {})
            if values != self._settings.get(name):
                self._settings[name] = values
                supervisor.restore_state = apply = partial(_apply_values, values)
                supervisor.call_with_retry(apply)

    def wipe_glass(self) -> bool:
        """Run every wiper once. Return False if the rig has none."""
        wipers = [
            supervisor for supervisor in self.supervisors.values() if can_wipe(supervisor.device)
        ]
        for wiper in wipers:
            wiper.call_with_retry(lambda accessory: accessory.wipe_glass())
        return bool(wipers)


def can_wipe(accessory: Accessory) -> bool:
    return type(accessory).wipe_glass is not Accessory.wipe_glass


def _apply_values(values: Mapping[str, Any], accessory: Accessory) -> None:
    accessory.apply_settings(create_accessory_settings(type(accessory), values))
