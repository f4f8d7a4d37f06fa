"""Merging of overrides into a document: `demo:`, `--set`, and a pass's `camera:`."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.recipe.document import Node
from rainrig_core.recipe.yaml_parser import parse_value


def merge_nodes(base: Node | None, override: Node) -> Node:
    """Keys merge at every depth, but an entry whose `use` changes is replaced."""
    if base and override.is_empty and isinstance(base.value, dict):
        return base
    if base is None or not isinstance(override.value, dict):
        return override
    if isinstance(base.value, list):
        return _merge_into_entries(base, override)
    if not isinstance(base.value, dict) or override.get_entry("use") not in (
        None,
        base.get_entry("use"),
    ):
        return override
    for key, child in override.value.items():
        merge = {"rain": _merge_weathers, "effects": _merge_effects}.get(key, merge_nodes)
        base = base.replace_child(key, merge(base.get_child(key), child))
    return base


def parse_settings(settings: Iterable[str]) -> list[Node]:
    """Parse each `a.b=value` setting as an override node."""
    overrides = []
    # Apply `use` first, since changing it discards the entry's earlier options.
    for setting in sorted(settings, key=lambda text: not text.split("=")[0].endswith(".use")):
        path, separator, text = setting.partition("=")
        if not separator or not all(keys := path.strip().split(".")):
            raise InputError(f"--set {setting}: expected KEY=VALUE, such as seed=1.")
        if not text.strip():
            raise InputError(f"--set {setting}: the value is empty. To unset a key, give `null`.")
        override = parse_value(text, f"--set {setting}")
        for key in reversed(keys):
            override = Node({key: override}, override.origin)
        overrides.append(override)
    return overrides


def parse_settings_to_dict(settings: Iterable[str]) -> dict[str, Any]:
    """Merge `settings` into nested dicts, without a base document."""
    overrides = parse_settings(settings)
    return dict(reduce(merge_nodes, overrides).to_python(keep_text=True)) if overrides else {}


def _merge_weathers(base: Node | None, override: Node) -> Node:
    """Merge `override` into a preset name, or into each weather of a list.

    An `override` with its own `preset` replaces a list.
    """
    if base and isinstance(override.value, dict):
        if isinstance(base.value, str):
            base = Node({"preset": base}, base.origin)
        elif isinstance(base.value, list) and "preset" not in override.value:
            return Node([_merge_weathers(entry, override) for entry in base.value], base.origin)
    return merge_nodes(base, override)


def _merge_effects(base: Node | None, override: Node) -> Node:
    """Merge `override` into effects that may be given as plain names, or with no list."""
    if base and base.value and isinstance(override.value, dict):
        entries = [
            Node({"use": entry}, entry.origin) if isinstance(entry.value, str) else entry
            for entry in (base.value if isinstance(base.value, list) else [base])
        ]
        base = Node(entries, base.origin)
    return merge_nodes(base, override)


def _merge_into_entries(base: Node, override: Node) -> Node:
    entries = {entry.name: entry for entry in base.value}
    if len(entries) == len(base.value) and override.value.keys() <= entries.keys():
        for name, child in override.value.items():
            entries[name] = merge_nodes(entries[name], child)
        return Node([entry for entry in entries.values() if entry.value is not None], base.origin)
    if len(base.value) == 1 and base.value[0].get_entry("use"):
        return Node([merge_nodes(base.value[0], override)], base.origin)
    if override.get_entry("use") or not any(entries):
        return override
    name = next((key for key in override.value if key not in entries), None)
    if name is None:
        return base  # two entries share a name, which validation reports
    label = override.value[name].origin.label
    raise InputError(f"{label}: no entry is named '{name}'. {suggest_name(name, entries)}")
