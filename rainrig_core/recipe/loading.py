"""Loading an experiment from a recipe, its rig file and command-line overrides."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.recipe.device_validation import validate_devices
from rainrig_core.recipe.document import Node, Origin
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.lookup import find_file
from rainrig_core.recipe.overrides import merge_nodes, parse_settings
from rainrig_core.recipe.references import check_references
from rainrig_core.recipe.resolver import Resolver
from rainrig_core.recipe.schema import DEVICE_KINDS, Entry, Pass, Recipe
from rainrig_core.recipe.stored_document import (
    create_stored_document,
    find_stored_directory,
    rebase_on_root,
)
from rainrig_core.recipe.stored_selection import migrate_selection
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.recipe.yaml_parser import read_document
from rainrig_core.registry import Registry
from rainrig_core.storage.export_manifest import read_provenance
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.tasks import TASKS

DatasetRoots = Path | str | Mapping[str, Path | str]
"""The root of a recipe's only dataset, or roots by dataset name."""

_LIST_KEYS = ("dataset", "footage", *(task.stage for task in TASKS))
_REMAKE_SUFFIX = "-remake"
_CALIBRATION_RECIPE = Path(__file__).with_name("calibration.yaml")


def load_experiment(
    recipe: Path | str,
    *,
    rig: Path | str | None = None,
    data: DatasetRoots | None = None,
    limit: int | None = None,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
    require_roots: bool = True,
) -> Experiment:
    """Load and validate a recipe. Set `require_roots` to False if no dataset will be read."""
    registry = Registry(plugins)
    if directory := find_stored_directory(recipe):
        provenance = read_provenance(directory)
        name = Path(provenance["name"]).name.removesuffix(_REMAKE_SUFFIX) + _REMAKE_SUFFIX
        base_document = _apply_roots(
            create_stored_document(directory, provenance, registry), data, registry
        )
        datasets = [rebase_on_root(entry) for entry in _list_entries(base_document, "dataset")]
        base_document = _replace_entries(base_document, "dataset", datasets)
    else:
        path = find_file("recipe", recipe)
        name, base_document = path.stem, read_document(path)
    rig_node = None if rig is None else read_document(find_file("rig", rig))
    overrides = parse_settings(settings)

    def apply_overrides(document: Node, overrides: list[Node]) -> Node:
        document = _normalize_document(
            document.replace_child("rig", rig_node) if rig_node else document
        )
        for override in overrides:
            document = _normalize_document(merge_nodes(document, override))
        return _merge_pass_devices(_apply_limit(_apply_roots(document, data, registry), limit))

    document = apply_overrides(base_document, overrides)
    demo = base_document.get_child("demo") if _is_demo(document, registry) else None
    if demo is not None:
        # Validate without the demo too, since its overrides may hide an invalid entry.
        _validate_document(apply_overrides(base_document, []), registry, require_roots=False)
        document = apply_overrides(merge_nodes(_normalize_document(base_document), demo), overrides)
    resolved = _validate_document(document, registry, require_roots=require_roots)
    return Experiment(name, resolved, demo is not None, registry, document)


def load_bench(recipe: Path | str | None, *, rig: Path | str | None, **options: Any) -> Experiment:
    """Load an experiment for rig commands. `recipe` may be a rig file, or None if `rig` is set."""
    if recipe is not None and _is_rig(recipe):
        recipe, rig = None, recipe
    if recipe is None and rig is None:
        raise InputError("Name a recipe or a rig file.")
    experiment = load_experiment(
        recipe or _CALIBRATION_RECIPE, rig=rig, require_roots=False, **options
    )
    if not experiment.recipe.captured_passes:
        raise InputError(f"{recipe} has no pass that uses a rig.")
    validate_devices(experiment)
    return experiment


def load_stored_recipe(
    run_directory: RunDirectory,
    data: DatasetRoots | None,
    registry: Registry,
    only: str | None = None,
) -> Recipe:
    """Load the passes and datasets of a stored run, or `only` one dataset, without devices."""
    stored = run_directory.read_manifest()["recipe"]
    names = [entry["name"] for entry in stored["dataset"]]
    if only is not None:
        if only not in names:
            raise InputError(
                f"{run_directory.path} has no dataset '{only}'. {suggest_name(only, names)}"
            )
        stored["dataset"] = [stored["dataset"][names.index(only)]]
    for entry in stored["dataset"]:
        entry["select"] = migrate_selection(entry["select"])
    passes = tuple(Pass(**entry | dict.fromkeys(DEVICE_KINDS)) for entry in stored["passes"])
    fields = {key: stored[key] for key in ("dataset", "seed", "capture")}
    document = _apply_roots(
        Node.from_value(fields, Origin(str(run_directory.path), Path.cwd())), data, registry
    )
    errors = ValidationErrors(document)
    recipe = Resolver(registry, errors).resolve_recipe(Recipe(**document.to_python()))
    # The passes stay unresolved, so that a run opens without the plugins of its effects.
    return errors.raise_if_any(recipe).model_copy(update={"passes": passes})


def _is_rig(name: Path | str) -> bool:
    try:
        return read_document(find_file("rig", name)).get_child("camera") is not None
    except InputError:
        return False


def _validate_document(document: Node, registry: Registry, *, require_roots: bool) -> Recipe:
    errors = ValidationErrors(document)
    recipe = Resolver(registry, errors, require_roots=require_roots).resolve_recipe(
        errors.parse_document(Recipe)
    )
    check_references(recipe, errors)
    return errors.raise_if_any(recipe)


def _normalize_document(document: Node) -> Node:
    """Inline the rig file, wrap single entries in lists, and drop the stages that are null."""
    children: dict[str, Node] = {}
    for key, child in document.value.items():
        if key in _LIST_KEYS and not isinstance(child.value, list | None):
            child = Node([child], child.origin)
        if child.value is not None or child.is_empty or key not in Recipe.model_fields:
            children[key] = _read_rig(child) if key == "rig" else child
    return Node(children, document.origin)


def _read_rig(rig: Node) -> Node:
    if isinstance(rig.value, dict | list | None):
        return rig
    try:
        path = find_file("rig", rig.text or rig.value, rig.origin.directory)
    except InputError as error:
        raise InputError(f"{rig.origin.label}: rig: {error}") from error
    return read_document(path)


def _list_entries(document: Node, key: str) -> list[Node]:
    """Return the entries under `key`, or none if any is malformed, which validation reports."""
    child = document.get_child(key)
    entries = child.value if child and isinstance(child.value, list) else []
    return entries if all(isinstance(entry.value, dict) for entry in entries) else []


def _replace_entries(document: Node, key: str, entries: list[Node]) -> Node:
    if not entries:
        return document
    return document.replace_child(key, Node(entries, document.value[key].origin))


def _apply_roots(document: Node, data: DatasetRoots | None, registry: Registry) -> Node:
    datasets = _list_entries(document, "dataset")
    names = [entry.name for entry in datasets]
    if isinstance(data, Path | str):
        if len(names) > 1:
            raise InputError(
                f"--data: the recipe has several datasets. Name one, as in {names[0]}={data}."
            )
        data = dict.fromkeys(names, data)
    roots = data or {}
    for name, root in roots.items():
        if name not in names:
            raise InputError(
                f"--data: the recipe has no dataset '{name}'. {suggest_name(name, names)}"
            )
        if not str(root):
            raise InputError("--data: the directory path is empty.")

    def apply_root(entry: Node) -> Node:
        variable = _get_plugin_attribute(registry, "dataset", entry, "root_variable")
        if entry.name in roots:
            root, label = str(roots[entry.name]), "--data"
        elif (
            entry.get_entry("root") is None
            and isinstance(variable, str)
            and os.environ.get(variable)
        ):
            root, label = os.environ[variable], variable
        else:
            return entry
        return entry.replace_child("root", Node(root, Origin(label, Path.cwd())))

    return _replace_entries(document, "dataset", [apply_root(entry) for entry in datasets])


def _apply_limit(document: Node, limit: int | None) -> Node:
    if limit is None:
        return document
    override = Node.from_value({"select": {"limit": limit}}, Origin("--limit", Path.cwd()))
    limited = [merge_nodes(entry, override) for entry in _list_entries(document, "dataset")]
    return _replace_entries(document, "dataset", limited)


def _merge_pass_devices(document: Node) -> Node:
    """Merge the device options of each pass into a copy of the rig's entry of that kind."""
    rig = document.get_child("rig")

    def merge_devices(entry: Node) -> Node:
        for kind in DEVICE_KINDS:
            options = entry.get_child(kind)
            if rig and options and (options.value is not None or options.is_empty):
                entry = entry.replace_child(kind, merge_nodes(rig.get_child(kind), options))
        return entry

    passes = [merge_devices(entry) for entry in _list_entries(document, "passes")]
    return _replace_entries(document, "passes", passes)


def _is_demo(document: Node, registry: Registry) -> bool:
    if not isinstance(document.get_entry("demo"), dict):
        return False
    if any(entry.get_entry("root") is not None for entry in _list_entries(document, "dataset")):
        return False
    rig = document.get_child("rig")
    sections = [section for section in (rig, *_list_entries(document, "passes")) if section]
    devices = [(kind, section.get_child(kind)) for section in sections for kind in DEVICE_KINDS]
    if rig and (accessories := rig.get_child("accessories")) and type(accessories.value) is dict:
        devices += [("accessory", entry) for entry in accessories.value.values()]
    return all(
        _is_simulated(registry, kind, entry)
        for kind, entry in devices
        if entry and entry.value is not None
    )


def _is_simulated(registry: Registry, kind: str, node: Node) -> bool:
    """Read `simulated` from an instance, or from the class if `node` is an invalid entry."""
    errors = ValidationErrors(node)
    try:
        entry = errors.raise_if_any(errors.validate_model(Entry, node.to_python()))
        entry = errors.raise_if_any(Resolver(registry, errors).resolve_entry(kind, entry, ()))
        return bool(registry.create_plugin(kind, entry.use, entry.options).simulated)
    except InputError:
        return bool(_get_plugin_attribute(registry, kind, node, "simulated"))


def _get_plugin_attribute(registry: Registry, kind: str, entry: Node, attribute: str) -> object:
    """Return `attribute` of the plugin, or None if it fails to load, which validation reports."""
    try:
        return getattr(registry.load_class(kind, str(entry.get_entry("use"))), attribute)
    except InputError:
        return None
