"""`rainrig plugins`: the installed plugins and their options."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from rainrig_core.errors import InputError
from rainrig_core.recipe.options import get_options_model
from rainrig_core.registry import PLUGIN_KINDS, Registry
from rainrig_core.storage.resume_validation import to_json_value


class OptionDescription(TypedDict, total=False):
    """A plugin's option, which has either `required` or a JSON `default`."""

    required: bool
    default: Any


class PluginDescription(TypedDict):
    """A plugin that loads."""

    kind: str
    name: str
    provider: str
    """The package or file that defines the plugin."""
    summary: str
    """The first line of its docstring."""
    options: dict[str, OptionDescription]


class PluginListing(TypedDict):
    """The result of `list_plugins`."""

    plugins: list[PluginDescription]
    problems: list[str]
    """An error message for each plugin that fails to load."""


def list_plugins(plugins: Iterable[Path | str] = ()) -> PluginListing:
    """List the available plugins and their options.

    Args:
        plugins: Python files that define additional plugins.

    Returns:
        A description of each plugin, and the errors of those that fail to load.

    Raises:
        InputError: A file in `plugins` cannot be loaded.
    """
    registry = Registry(plugins)
    descriptions: list[PluginDescription] = []
    problems = list(registry.problems)
    for kind in PLUGIN_KINDS:
        for name in registry.list_names(kind):
            try:
                plugin_class = registry.load_class(kind, name)
                fields = get_options_model(plugin_class).model_fields.values()
            except InputError as error:
                problems.append(str(error))
                continue
            descriptions.append(
                {
                    "kind": kind,
                    "name": name,
                    "provider": registry.get_entry(kind, name).provider,
                    "summary": inspect.cleandoc(plugin_class.__doc__ or "").partition("\n")[0],
                    "options": {
                        str(field.alias): {"required": True}
                        if field.is_required()
                        else {"default": to_json_value(field.default)}
                        for field in fields
                    },
                }
            )
    return {"plugins": descriptions, "problems": problems}
