"""Resolution of recipe entries: load plugins, validate options and make paths absolute."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.interfaces.metrics import RESERVED_COLUMNS
from rainrig_core.interfaces.models import Model
from rainrig_core.recipe.document import Location
from rainrig_core.recipe.options import get_option_values, get_options_model, get_settings_model
from rainrig_core.recipe.schema import (
    DEVICE_KINDS,
    DatasetEntry,
    EffectSettings,
    Entry,
    Evaluate,
    ModelEntry,
    Pass,
    Recipe,
    Rig,
    WithOptions,
)
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.registry import Registry
from rainrig_core.storage.model_file import is_state_dict, read_card
from rainrig_core.tasks import TASKS

MODEL_KINDS = {task.stage: task.kind for task in TASKS}


class Resolver:
    """Each method returns its argument with defaults applied, or records a validation error."""

    def __init__(
        self, registry: Registry, errors: ValidationErrors, *, require_roots: bool = True
    ) -> None:
        self._registry, self._errors, self._require_roots = registry, errors, require_roots

    def resolve_recipe(self, recipe: Recipe) -> Recipe:
        resolved: dict[str, Any] = {
            "rig": recipe.rig and self._resolve_rig(recipe.rig),
            "dataset": tuple(
                self.resolve_dataset(entry, ("dataset", index))
                for index, entry in enumerate(recipe.dataset)
            ),
            "evaluate": self.resolve_metrics(recipe.evaluate, ["evaluate"]),
            "footage": self._resolve_paths(recipe.footage, ["footage"]),
            "passes": tuple(
                self._resolve_pass(pass_entry, recipe.rig, ("passes", index))
                for index, pass_entry in enumerate(recipe.passes)
            ),
        }
        for stage, kind in MODEL_KINDS.items():
            resolved[stage] = tuple(
                self.resolve_model(kind, entry, (stage, index))
                for index, entry in enumerate(getattr(recipe, stage))
            )
        return recipe.model_copy(update=resolved)

    def _resolve_rig(self, rig: Rig) -> Rig:
        devices = {
            kind: self.resolve_entry(kind, entry, ("rig", kind))
            for kind in DEVICE_KINDS
            if (entry := getattr(rig, kind))
        }
        accessories = {}
        for name, entry in rig.accessories.items():
            location = ("rig", "accessories", name)
            accessories[name] = self.resolve_entry("accessory", entry, location)
            model = self._load_settings_model(entry, location)
            if model and any(field.is_required() for field in model.model_fields.values()):
                self._errors.add_error(location, f"each field of {model.__name__} needs a default.")
        return rig.model_copy(update={**devices, "accessories": accessories})

    def _resolve_pass(self, pass_entry: Pass, rig: Rig | None, location: Location) -> Pass:
        devices = {
            kind: self.resolve_entry(kind, entry, (*location, kind))
            for kind, entry in pass_entry.device_overrides.items()
        }
        accessories = {
            name: self._resolve_settings(rig, name, values, (*location, "accessories", name))
            for name, values in pass_entry.accessories.items()
            if rig
        }
        pass_entry = self.resolve_effects(pass_entry, location)
        return pass_entry.model_copy(update={**devices, "accessories": accessories})

    def resolve_effects[Group: EffectSettings](
        self, settings: Group, location: Location = ()
    ) -> Group:
        effects = tuple(
            self.resolve_entry("effect", entry, (*location, "effects", index))
            for index, entry in enumerate(settings.effects)
        )
        depth = settings.depth
        if depth.model:
            model = self.resolve_entry(
                "depth_estimator", depth.model, (*location, "depth", "model")
            )
            depth = depth.model_copy(update={"model": model})
        return settings.model_copy(update={"effects": effects, "depth": depth})

    def _resolve_settings(self, rig: Rig, name: str, values: Any, location: Location) -> Any:
        """Validate a pass's `values` for the accessory `name`."""
        if name not in rig.accessories:
            hint = suggest_name(name, rig.accessories)
            self._errors.add_error(location, f"the rig has no accessory '{name}'. {hint}")
            return values
        model = self._load_settings_model(rig.accessories[name], ("rig", "accessories", name))
        settings = self._errors.validate_model(model, values, location) if model else None
        return self._resolve_paths(get_option_values(settings), location) if settings else values

    def _load_settings_model(self, entry: Entry, location: Location) -> type[BaseModel] | None:
        with self._errors.collect_at(*location, "use"):
            return get_settings_model(self._registry.load_class("accessory", entry.use))
        return None

    def resolve_metrics(self, options: Evaluate, location: Location = ()) -> Evaluate:
        entries, used_names = [], set(RESERVED_COLUMNS)
        for index, entry in enumerate(options.metrics):
            entry_location = (*location, "metrics", index)
            entries.append(self.resolve_entry("metric", entry, entry_location))
            if entry.name in used_names:
                message = f"the name '{entry.name}' is taken. Set `name:`."
                self._errors.add_error(entry_location, message)
            used_names.add(entry.name)
        return options.model_copy(update={"metrics": tuple(entries)})

    def resolve_dataset(self, entry: DatasetEntry, location: Location = ()) -> DatasetEntry:
        plugin = self._load_plugin("dataset", entry, location)
        if plugin is None:
            return entry
        root = get_options_model(plugin).model_fields.get("option_root")
        if root and root.is_required() and entry.options.get("root") is None:
            variable = f", or set {plugin.root_variable}" if plugin.root_variable else ""
            if self._require_roots:
                self._errors.add_error(
                    location, f"no root is given. Use --data DIR or `root:`{variable}."
                )
            entry = entry.model_copy(update={"root": Path()})  # still validate its other keys
        return self._validate_options(entry, get_options_model(plugin), location)

    def resolve_model(self, kind: str, entry: ModelEntry, location: Location = ()) -> ModelEntry:
        plugin = self._load_plugin(kind, entry, location)
        if plugin is None:
            return entry
        if "weights" not in entry.model_fields_set and plugin.shipped_weights:
            entry = entry.model_copy(update={"weights": plugin.shipped_weights})
        if entry.train and plugin.fit is Model.fit:
            self._errors.add_error([*location, "train"], f"'{entry.use}' can't be trained.")
        elif entry.train and plugin.train_options:
            train = self._validate_options(entry.train, plugin.train_options, [*location, "train"])
            entry = entry.model_copy(update={"train": train})
        if entry.weights:
            with self._errors.collect_at(*location, "weights"):
                path = self._resolve_paths(entry.weights, [*location, "weights"])
                entry = _apply_model_card(entry, path, kind, plugin)
        # A plugin may declare the option `device` itself, with a default of its own.
        has_device_option = (
            entry.device and "option_device" in get_options_model(plugin).model_fields
        )
        device_option = {"device": entry.device} if has_device_option else {}
        validated = self._validate_options(
            entry, get_options_model(plugin), location, **device_option
        )
        if plugin.needs_weights and validated is not entry and not (entry.train or entry.weights):
            with self._errors.collect_at(*location):
                if self._registry.create_plugin(kind, entry.use, validated.options).needs_weights:
                    raise InputError(
                        f"'{entry.use}' is untrained. Give a model file, or a recipe's `train:`."
                    )
        return validated

    def resolve_entry[AnyEntry: Entry](
        self, kind: str, entry: AnyEntry, location: Location
    ) -> AnyEntry:
        plugin = self._load_plugin(kind, entry, location)
        return (
            entry
            if plugin is None
            else self._validate_options(entry, get_options_model(plugin), location)
        )

    def _load_plugin(self, kind: str, entry: Entry, location: Location) -> type[Any] | None:
        with self._errors.collect_at(*location, "use"):
            plugin = self._registry.load_class(kind, entry.use)
            get_options_model(plugin)
            return plugin
        return None

    def _validate_options[Group: WithOptions](
        self, group: Group, model: type[BaseModel], location: Location, **shared_keys: Any
    ) -> Group:
        options = self._errors.validate_model(
            model, group.options | shared_keys, location, type(group).model_fields
        )
        if options is None:
            return group
        return group.model_copy(update=self._resolve_paths(get_option_values(options), location))

    def _resolve_paths(self, value: Any, location: Location) -> Any:
        """Resolve each path in `value` against the directory of the file that defines it."""
        if isinstance(value, Path):
            return self._errors.document.find_nearest_node(location).origin.resolve_path(value)
        if isinstance(value, BaseModel):
            return value.model_copy(update=self._resolve_paths(dict(value), location))
        if type(value) is dict:
            return {key: self._resolve_paths(item, [*location, key]) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(
                self._resolve_paths(item, [*location, index]) for index, item in enumerate(value)
            )
        return value


def _apply_model_card(entry: ModelEntry, path: Path, kind: str, plugin: type[Model]) -> ModelEntry:
    """Return `entry` with `path` as its weights, and the model card's options as defaults."""
    if plugin.accepts_state_dicts and is_state_dict(path):
        return entry.model_copy(update={"weights": path})
    card = read_card(path)
    if plugin.load is Model.load:
        raise InputError(f"'{entry.use}' takes no weights.")
    if (card.kind, card.plugin) != (kind, entry.use):
        raise InputError(f"{path} is for the {card.kind} '{card.plugin}', not '{entry.use}'.")
    changed_keys = [
        key
        for key, value in card.options.items()
        if value is not None and entry.options.get(key, value) != value
    ]
    if changed_keys and plugin.shipped_weights and path.samefile(plugin.shipped_weights):
        raise InputError(
            f"the weights that ship with '{entry.use}' have `{changed_keys[0]}: "
            f"{card.options[changed_keys[0]]}`. To train another architecture, add `weights: null`."
        )
    return entry.model_copy(update={**card.options, **entry.options, "weights": path})
