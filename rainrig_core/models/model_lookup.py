"""Resolving a plugin name, a model file or a run to a `ModelSpec`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError
from rainrig_core.media.files import expand_path
from rainrig_core.models.model_spec import ModelSpec
from rainrig_core.recipe.resolver import Resolver
from rainrig_core.recipe.schema import ModelEntry
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.registry import Registry
from rainrig_core.storage.model_file import find_card, is_state_dict, read_card
from rainrig_core.storage.run_directory import RunDirectory

_REPO_NAME = re.compile(r"\w[\w-]*/\w[\w.-]*")
_WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt")


def find_model(
    kind: str, model: Path | str, options: Mapping[str, Any], registry: Registry
) -> ModelSpec:
    """`model` is a plugin's name, a model file, a run that trained one, an ONNX file or a repo."""
    entry_values = get_entry_values(kind, model, registry)
    if "train" in options:
        raise InputError("`train` can be set only in a recipe. Run that with `rainrig run`.")
    errors = ValidationErrors.from_values({**entry_values, **options})
    entry = errors.raise_if_any(
        Resolver(registry, errors).resolve_model(kind, errors.parse_document(ModelEntry))
    )
    inherited_options = {"device": entry.device} if entry.device else {}
    members = tuple(
        find_model(kind, member, inherited_options, registry)
        if isinstance(member, str)
        else find_model(kind, member.get("use", ""), inherited_options | member, registry)
        for member in list_member_names(registry, kind, entry)
    )
    label_set = card.label_set if (card := find_card(entry.weights)) else None
    return ModelSpec(
        registry, kind, entry.use, entry.options, entry.weights, label_set, members, entry.device
    )


def list_member_names(registry: Registry, kind: str, entry: ModelEntry) -> list[Any]:
    """Return the `members` option of an ensemble, or an empty list for any other model."""
    is_ensemble = hasattr(registry.load_class(kind, entry.use), "join")
    return list(entry.options["members"]) if is_ensemble else []


def get_entry_values(kind: str, model: Path | str, registry: Registry) -> dict[str, Any]:
    """Return the keys with which a recipe would name `model`."""
    path = expand_path(model)
    if path.suffix.lower() == ".onnx":
        return {"use": "onnx", "file": str(path)}
    is_repo = _REPO_NAME.fullmatch(str(model)) and path.suffix not in _WEIGHT_SUFFIXES
    if is_repo and "huggingface" in registry.list_names(kind) and not path.parent.exists():
        return {"use": "huggingface", "repo": str(model)}
    is_path = path.suffix or path.parts[1:] or path.exists()
    if str(model) in registry.list_names(kind) or not is_path:
        return {"use": str(model)}
    if (run_directory := RunDirectory(path)).exists():
        path = _find_trained_model(kind, run_directory)
    if is_state_dict(path):
        raise InputError(
            f"{path} is not a RainRig model file. If it is a plain state dict, name its "
            f"plugin: --model NAME --set weights={path}"
        )
    card = read_card(path)
    if card.kind != kind:
        raise InputError(f"{path} is a {card.kind}, not a {kind}.")
    return {"use": card.plugin, "weights": str(path)}


def _find_trained_model(kind: str, run_directory: RunDirectory) -> Path:
    paths = [path for path in run_directory.list_trained_models() if read_card(path).kind == kind]
    if not paths:
        raise InputError(f"{run_directory.path} has trained no {kind}.")
    if len(paths) > 1:
        raise InputError(
            f"{run_directory.path} has several {kind}s. Choose one: {', '.join(map(str, paths))}."
        )
    return paths[0]
