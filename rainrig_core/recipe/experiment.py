"""A recipe together with the plugins that it names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from rainrig_core.interfaces.weather import Weather
from rainrig_core.recipe.document import Node
from rainrig_core.recipe.options import get_options_model, get_settings_model
from rainrig_core.recipe.schema import DEVICE_KINDS, Entry, Pass, Recipe
from rainrig_core.registry import Registry
from rainrig_core.selection.shards import Shard
from rainrig_core.storage.resume_validation import strip_paths

type _GroupDefaults = Iterator[tuple[str, dict[str, Any] | None]]

_OMITTED_PASS_KEYS: dict[str, Any] = {
    "display": None,
    "sprayer": None,
    "accessories": {},
    "effects": {},
}
"""The keys that a pass's protocol has only if they are set, and their values otherwise."""


class ImagingDevices(NamedTuple):
    """The devices that a calibration is valid for."""

    camera: Entry
    display: Entry


@dataclass(frozen=True)
class Experiment:
    """A resolved recipe, with the registry of its plugins."""

    name: str
    recipe: Recipe
    is_demo: bool
    registry: Registry
    document: Node
    """The source location of each key of the recipe."""

    @property
    def is_simulated(self) -> bool:
        """Whether every device is simulated. A constructor may set that, so each is called."""
        devices = list(self._device_entries.items())
        devices += [("accessory", entry) for entry in self._accessory_entries.values()]
        for settings in self.recipe.passes:
            devices += settings.device_overrides.items()
        return all(
            self.registry.create_plugin(kind, entry.use, entry.options).simulated
            for kind, entry in devices
        )

    def get_device_entry(self, kind: str, pass_settings: Pass) -> Entry:
        return (self._device_entries | pass_settings.device_overrides)[kind]

    def get_imaging_devices(self, pass_settings: Pass) -> ImagingDevices:
        return ImagingDevices(
            *(self.get_device_entry(kind, pass_settings) for kind in ImagingDevices._fields)
        )

    def get_significant_options(self, kind: str, entry: Entry) -> dict[str, Any]:
        """Return the keys of a device's `entry` that affect the images."""
        incidental = self.registry.load_class(kind, entry.use).incidental
        return {key: value for key, value in strip_paths(entry).items() if key not in incidental}

    def get_pass_device_options(self, pass_settings: Pass) -> dict[str, Any]:
        """Return the device options and accessory settings of a pass that affect the images."""
        options = {
            kind: self.get_significant_options(kind, entry)
            for kind, entry in pass_settings.device_overrides.items()
        }
        if pass_settings.accessories:
            options["accessories"] = strip_paths(pass_settings.accessories)
        return options

    @property
    def protocol(self) -> dict[str, Any]:
        """The settings that determine the frames, and the `defaults` of their options."""
        recipe, rig = self.recipe, self.recipe.rig
        accessories = {
            name: self.get_significant_options("accessory", entry)
            for name, entry in self._accessory_entries.items()
        }
        return {
            "seed": recipe.seed,
            "rig": {
                kind: self.get_significant_options(kind, entry)
                for kind, entry in self._device_entries.items()
            }
            | {"geometry": strip_paths(rig and rig.geometry)}
            | ({"accessories": accessories} if accessories else {}),
            "capture": {"per_screen": recipe.capture.per_screen},
            "dataset": {
                entry.name: strip_paths({"use": entry.use, **entry.options})
                for entry in recipe.dataset
            },
            "passes": {
                name: {
                    "spray": strip_paths(settings.spray),
                    "rain": strip_paths(settings.rain),
                    "camera": None,
                    **self.get_pass_device_options(settings),
                    **_get_effect_options(settings),
                }
                for name, settings in recipe.passes_by_name.items()
            },
            "defaults": dict(self._list_protocol_defaults()),
        }

    def get_default_directory(self, shard: Shard | None = None) -> Path:
        shard_suffix = f"-{shard.number}of{shard.total}" if shard else ""
        return Path("runs", self.name + "-demo" * self.is_demo + shard_suffix)

    @property
    def _device_entries(self) -> dict[str, Entry]:
        rig = self.recipe.rig
        return {kind: entry for kind in DEVICE_KINDS if (entry := getattr(rig, kind, None))}

    @property
    def _accessory_entries(self) -> dict[str, Entry]:
        return self.recipe.rig.accessories if self.recipe.rig else {}

    def _list_protocol_defaults(self) -> _GroupDefaults:
        rig = self.recipe.rig
        for kind, entry in self._device_entries.items():
            yield from self.list_plugin_defaults(f"rig.{kind}", kind, entry)
        yield "rig", {"accessories": {}}
        yield "rig.accessories", None
        for name, entry in self._accessory_entries.items():
            yield from self.list_plugin_defaults(f"rig.accessories.{name}", "accessory", entry)
        yield from _list_value_defaults("rig.geometry", rig and rig.geometry)
        for entry in self.recipe.dataset:
            yield from self.list_plugin_defaults(f"dataset.{entry.name}", "dataset", entry)
        for name, settings in self.recipe.passes_by_name.items():
            yield from _list_value_defaults(f"passes.{name}.spray", settings.spray)
            yield from _list_value_defaults(f"passes.{name}.rain", settings.rain)
            yield f"passes.{name}", _OMITTED_PASS_KEYS
            yield from self._list_pass_device_defaults(f"passes.{name}", settings)
            yield from self._list_effect_defaults(f"passes.{name}", settings)

    def _list_effect_defaults(self, key: str, pass_settings: Pass) -> _GroupDefaults:
        if not pass_settings.effects:
            return
        yield f"{key}.effects", None
        for index, entry in enumerate(pass_settings.effects):
            yield from self.list_plugin_defaults(f"{key}.effects.{index}", "effect", entry)
        yield f"{key}.depth", _get_field_defaults(type(pass_settings.depth))
        if model := pass_settings.depth.model:
            yield from self.list_plugin_defaults(f"{key}.depth.model", "depth_estimator", model)

    def _list_pass_device_defaults(self, key: str, pass_settings: Pass) -> _GroupDefaults:
        for kind, entry in pass_settings.device_overrides.items():
            yield from self.list_plugin_defaults(f"{key}.{kind}", kind, entry)
        yield f"{key}.accessories", None
        for name in pass_settings.accessories:
            plugin = self.registry.load_class("accessory", self._accessory_entries[name].use)
            model = get_settings_model(plugin)
            yield f"{key}.accessories.{name}", _get_field_defaults(model) if model else None

    def list_plugin_defaults(self, key: str, kind: str, entry: Entry) -> _GroupDefaults:
        """Yield the `OptionDefaults` items of `entry`, which is at the dotted `key`."""
        plugin = self.registry.load_class(kind, entry.use)
        incidental = getattr(plugin, "incidental", ())
        defaults = _get_field_defaults(get_options_model(plugin))
        yield key, {name: value for name, value in defaults.items() if name not in incidental}
        for name, value in entry.options.items():
            yield from _list_value_defaults(f"{key}.{name}", value)


def _get_effect_options(pass_settings: Pass) -> dict[str, Any]:
    """Return the effects by index, so that each is compared option by option, and `depth`."""
    options = {"effects": dict(enumerate(pass_settings.effects)), "depth": pass_settings.depth}
    return strip_paths(options) if pass_settings.effects else {}


def _list_value_defaults(key: str, value: Any) -> _GroupDefaults:
    """Yield the `OptionDefaults` item of each model and mapping in `value`."""
    if isinstance(value, Weather):  # its defaults depend on the preset
        yield key, strip_paths(Weather(preset=value.preset))
    elif isinstance(value, BaseModel | Mapping):
        yield key, _get_field_defaults(type(value)) if isinstance(value, BaseModel) else None
        for name, child in dict(value).items():
            yield from _list_value_defaults(f"{key}.{name}", child)


def _get_field_defaults(model: type[BaseModel]) -> dict[str, Any]:
    return {
        field.alias or name: strip_paths(field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
        if not field.is_required()
    }
