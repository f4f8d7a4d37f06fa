"""A plugin's options: its constructor's keyword parameters, as a pydantic model."""

import inspect
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from rainrig_core.errors import InputError
from rainrig_core.interfaces.settings import Settings


def get_options_model(plugin: type[Any]) -> type[BaseModel]:
    try:
        return _build_options_model(plugin)
    except Exception as error:
        raise InputError(f"The options of {plugin.__qualname__} are invalid: {error}") from error


def get_option_values(options: BaseModel) -> dict[str, Any]:
    """Return the values of validated `options`, keyed by their names in a recipe."""
    fields = type(options).model_fields
    return {field.alias or name: getattr(options, name) for name, field in fields.items()}


def get_settings_model(accessory: type[Any]) -> type[BaseModel] | None:
    """Return the model that annotates the parameter of `apply_settings`, if there is one."""
    try:
        _, name, *_ = inspect.signature(accessory.apply_settings).parameters
        annotation = get_type_hints(accessory.apply_settings).get(name)
    except (NameError, ValueError) as error:
        raise InputError(f"{accessory.__qualname__}.apply_settings is invalid: {error}") from error
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return annotation if is_model else None


def create_accessory_settings(accessory: type[Any], values: Mapping[str, Any]) -> Any:
    """Return `values` as the type that the accessory's `apply_settings` takes."""
    model = get_settings_model(accessory)
    return model.model_validate(values) if model else dict(values)


def _build_options_model(plugin: type[Any]) -> type[BaseModel]:
    hints = get_type_hints(plugin.__init__, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(plugin).parameters.items():
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            default = ... if parameter.default is parameter.empty else parameter.default
            # The alias lets an option be named `json`, `copy` or `model_config`.
            fields[f"option_{name}"] = (hints.get(name, Any), Field(default, alias=name))
    config = ConfigDict(**Settings.model_config)
    return create_model(plugin.__name__, __config__=config, **fields)
