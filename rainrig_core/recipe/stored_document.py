"""The resolved recipe of a run or an export, in a form that runs on another machine."""

from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError
from rainrig_core.media.files import expand_path
from rainrig_core.recipe.document import Node, Origin
from rainrig_core.recipe.lookup import list_shipped_files
from rainrig_core.recipe.stored_selection import migrate_selection
from rainrig_core.registry import Registry
from rainrig_core.storage.export_manifest import Provenance
from rainrig_core.storage.run_directory import report_damage
from rainrig_core.tasks import TASKS


def find_stored_directory(recipe: Path | str) -> Path | None:
    """Return `recipe` as a path if it names a directory, and is not a shipped recipe's name."""
    path = expand_path(recipe)
    return path if path.is_dir() and str(recipe) not in list_shipped_files("recipe") else None


def make_portable(recipe: dict[str, Any], registry: Registry) -> dict[str, Any]:
    """Make a dataset's paths relative to its root, and omit the paths of shipped weights."""
    portable = recipe | {"dataset": [_make_paths_relative(entry) for entry in recipe["dataset"]]}
    for task in TASKS:
        portable[task.stage] = [dict(entry) for entry in recipe.get(task.stage, [])]
        for entry in portable[task.stage]:
            if _has_shipped_weights(entry, task.kind, registry):
                del entry["weights"]
    return portable


def create_stored_document(directory: Path, provenance: Provenance, registry: Registry) -> Node:
    with report_damage(directory):
        recipe = make_portable(provenance["recipe"], registry)
        for entry in recipe["dataset"]:
            entry["select"] = migrate_selection(entry["select"])
    return Node.from_value(recipe, Origin(str(directory), directory))


def rebase_on_root(entry: Node) -> Node:
    """Return the dataset `entry`, with its root as the base directory of its relative paths."""
    root = entry.get_child("root")
    if root is None or not isinstance(root.value, str):
        return entry
    origin = Origin(entry.origin.label, root.origin.resolve_path(root.value))
    return Node.from_value(entry.to_python(), origin).replace_child("root", root)


def _has_shipped_weights(entry: dict[str, Any], kind: str, registry: Registry) -> bool:
    if not entry.get("weights"):
        return False
    try:
        shipped_path = registry.load_class(kind, entry["use"]).shipped_weights
    except InputError:  # an export needs no model's plugin
        return False
    # The package may have been installed elsewhere.
    return bool(shipped_path) and Path(entry["weights"]).parts[-3:] == shipped_path.parts[-3:]


def _make_paths_relative(entry: dict[str, Any]) -> dict[str, Any]:
    root = entry.get("root")
    return entry | {
        key: Path(value).relative_to(root).as_posix()
        for key, value in entry.items()
        if root and key != "root" and isinstance(value, str) and Path(value).is_relative_to(root)
    }
