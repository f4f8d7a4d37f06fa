"""JSON Schemas of recipes and rig files, with every installed plugin's options."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.recipe.options import get_options_model
from rainrig_core.recipe.resolver import MODEL_KINDS
from rainrig_core.recipe.schema import (
    DEVICE_KINDS,
    DatasetEntry,
    Entry,
    ModelEntry,
    NamedEntry,
    Recipe,
    Rig,
    Train,
)
from rainrig_core.registry import PLUGIN_KINDS, Registry

Schema = dict[str, Any]

_TEXT, _NULL = {"type": "string"}, {"type": "null"}


def json_schema(kind: str = "recipe", plugins: Iterable[Path | str] = ()) -> Schema:
    """Build the JSON Schema of recipes or rig files, including the options of every plugin.

    Args:
        kind: `recipe` or `rig`.
        plugins: Plugin files to load in addition to the installed plugins.

    Returns:
        A JSON Schema document, in draft 2020-12.

    Raises:
        InputError: `kind` is unknown, or a plugin file fails to load.
    """
    if kind not in ("recipe", "rig"):
        raise InputError(f"There is no schema of '{kind}'. {suggest_name(kind, ('recipe', 'rig'))}")
    registry, definitions = Registry(plugins), _Definitions()
    recipe, rig = definitions.add_model(Recipe), definitions.add_model(Rig)
    entries = {
        plugin_kind: _build_entry_schema(registry, plugin_kind, definitions)
        for plugin_kind in PLUGIN_KINDS
    }
    rig["properties"] |= {
        device_kind: _create_reference(device_kind) for device_kind in DEVICE_KINDS
    }
    rig["properties"]["accessories"] = {
        "type": "object",
        "additionalProperties": _create_reference("accessory"),
    }
    recipe["properties"]["rig"] = {"anyOf": [_TEXT, _create_reference("Rig"), _NULL]}
    for key, plugin_kind in {"dataset": "dataset", **MODEL_KINDS}.items():
        recipe["properties"][key] = _allow_list(_create_reference(plugin_kind))
    metric = {"anyOf": [_TEXT, _create_reference("metric")]}
    definitions["Evaluate"]["properties"]["metrics"] = _allow_list(metric)
    recipe["properties"]["footage"] = _allow_list(_TEXT)
    definitions["Range"] = {
        "anyOf": [{"type": "number", "minimum": 0, "maximum": 1}, definitions["Range"]]
    }
    for name in ("Weather", "WeightedWeather"):
        definitions[name] = {"anyOf": [_TEXT, definitions[name]]}
    effect = {"anyOf": [_TEXT, _create_reference("effect")]}
    definitions["Pass"]["properties"]["effects"] = _allow_list(effect)
    definitions["DepthOptions"]["properties"]["model"] = {
        "anyOf": [_create_reference("depth_estimator"), _NULL]
    }
    for device_kind in DEVICE_KINDS:
        definitions["Pass"]["properties"][device_kind] = {"type": ["object", "null"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **(recipe if kind == "recipe" else rig),
        "$defs": {**definitions, **entries, "Rig": rig},
    }


class _Definitions(dict[str, Schema]):
    def add_model(self, model: type[BaseModel], prefix: str = "") -> Schema:
        """Return the schema of `model`, and store its definitions under `prefix`."""
        schema = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        self.update(
            {prefix + name: definition for name, definition in schema.pop("$defs", {}).items()}
        )
        return schema


def _build_entry_schema(registry: Registry, kind: str, definitions: _Definitions) -> Schema:
    entry_models: dict[str, type[Entry]] = dict.fromkeys(MODEL_KINDS.values(), ModelEntry)
    entry_model = (entry_models | {"dataset": DatasetEntry, "metric": NamedEntry}).get(kind, Entry)
    common, cases = definitions.add_model(entry_model)["properties"], []
    for name in registry.list_names(kind):
        with suppress(InputError):  # a broken plugin gets no completion
            plugin, prefix = registry.load_class(kind, name), f"{kind}.{name}."
            options = definitions.add_model(get_options_model(plugin), prefix)
            properties = common | options["properties"]
            if getattr(plugin, "train_options", None):
                trainer = definitions.add_model(plugin.train_options, prefix)["properties"]
                lists = {key: _allow_list(_TEXT) for key in ("datasets", "inputs")}
                keys = definitions.add_model(Train)["properties"] | lists | trainer
                properties["train"] = {"properties": keys, "additionalProperties": False}
            plugin_schema = {
                "description": inspect.cleandoc(plugin.__doc__ or ""),
                "properties": properties,
                "additionalProperties": False,
                # A root can come from the command line or the environment.
                "required": [key for key in options.get("required", ()) if key != "root"],
            }
            cases.append({"if": {"properties": {"use": {"const": name}}}, "then": plugin_schema})
    use = {"enum": registry.list_names(kind)}
    return {"type": "object", "required": ["use"], "properties": {"use": use}, "allOf": cases}


def _create_reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _allow_list(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}, _NULL]}
