"""Compares a recipe's protocol, the settings that determine its frames, with a stored one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rainrig_core.errors import InputError
from rainrig_core.storage.run_directory import RunDirectory, report_damage

type OptionDefaults = Mapping[str, Mapping[str, Any] | None]
"""The default values of each option group of a protocol, by its dotted key.

None marks a mapping whose keys the user chooses.
"""


def to_json_value(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr, inf_nan_mode="strings")


def strip_paths(value: Any) -> Any:
    """Return `value` as JSON with None for each path, because runs and datasets may move."""
    if isinstance(value, Path):
        return None
    if isinstance(value, BaseModel | dict):
        return {str(key): strip_paths(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [strip_paths(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(strip_paths, value), key=str)
    return to_json_value(value)


def require_same_protocol(run_directory: RunDirectory, protocol: dict[str, Any]) -> None:
    """Raise `InputError` if `protocol` differs from the protocol of the stored frames."""
    if not run_directory.exists() or not len(run_directory.frames):
        return
    with report_damage(run_directory.path / "run.json"):
        changes = _list_changes(run_directory, protocol)
    if changes:
        raise InputError(
            f"{run_directory.path} holds frames that were taken under other settings:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put them back to resume, or start a new run with --out."
        )


def _list_changes(run_directory: RunDirectory, protocol: dict[str, Any]) -> list[str]:
    stored_protocol, frames = run_directory.read_manifest()["protocol"], run_directory.frames
    defaults = stored_protocol.pop("defaults", {}) | protocol["defaults"]
    used_names = {
        "passes": {frame.pass_name for frame in frames},
        "dataset": {frame.dataset for frame in frames},
    }
    # A device that no stored frame depends on may change.
    if not any(frame.spray for frame in frames):
        stored_protocol["rig"].pop("sprayer", None)
    if not any(frame.calibration for frame in frames):
        del stored_protocol["rig"], stored_protocol["capture"]
    changes: list[str] = []
    for key, stored in stored_protocol.items():
        if key in used_names:
            for name in sorted(used_names[key]):
                current = protocol[key].get(name, "absent")
                changes += list_differences(f"{key}.{name}", stored[name], current, defaults)
        else:
            changes += list_differences(key, stored, protocol[key], defaults)
    return changes


def list_differences(
    key: str, stored: Any, current: Any, defaults: OptionDefaults | None = None
) -> Iterator[str]:
    """Yield a message for each value below the dotted `key` that differs.

    An option that only one side has counts as its value in `defaults` on the other side. If it
    has no default, it belongs to another release and is ignored.
    """
    if not (isinstance(stored, dict) and isinstance(current, dict)):
        if stored != current:
            yield f"{key}: was {stored}, is now {current}"
        return
    prefix = f"{key}." if key else ""
    if stored.get("use") != current.get("use"):
        yield from list_differences(f"{prefix}use", stored.get("use"), current.get("use"))
        return
    group_defaults = (defaults or {}).get(key, {})
    for name, value in (stored | current).items():
        default = "absent" if group_defaults is None else group_defaults.get(name, value)
        yield from list_differences(
            f"{prefix}{name}", stored.get(name, default), current.get(name, default), defaults
        )
