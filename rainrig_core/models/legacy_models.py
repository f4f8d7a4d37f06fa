"""Recognizes the trainings of the first release, whose fingerprints ignore source code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rainrig_core.digests import checksum_file, compute_digest
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.interfaces.models import Model
from rainrig_core.recipe.options import get_options_model
from rainrig_core.recipe.schema import ModelEntry
from rainrig_core.storage.resume_validation import strip_paths

_LEGACY_SHIPPED_CHECKSUM = "5491b3c394421aac477f5411d085c92c11f09be01e9f1e4ae70fdb8b604691ca"
_LEGACY_LABEL_SET_KEYS = ("name", "classes", "mappings", "stored_ids")


def compute_legacy_fingerprint(
    entry: ModelEntry,
    plugin: type[Model],
    stored_entry: Mapping[str, Any],
    label_set: LabelSet | None,
    seed: int,
    data_fingerprint: str,
) -> str:
    """Return the fingerprint that the first release, which ignored code, gave this training.

    `stored_entry` is the entry as that release resolved it. An option that it lacks was added
    later, and is omitted while it has its default value.
    """
    assert entry.train is not None
    stored_train = stored_entry["train"] or {}
    options = _omit_new_defaults(entry.options, stored_entry, get_options_model(plugin))
    train_options = _omit_new_defaults(entry.train.options, stored_train, plugin.train_options)
    weathers = entry.train.rain or ()
    rain, labels = strip_paths(weathers[0] if len(weathers) == 1 else None), strip_paths(label_set)
    settings = [
        rain and {key: rain.get(key) for key in stored_train.get("rain") or rain},
        train_options,
        labels and {key: labels[key] for key in _LEGACY_LABEL_SET_KEYS},
        seed,
    ]
    contents = _checksum_top_level([entry.weights, *options.values()])
    if entry.use == "compact" and entry.weights and entry.weights == plugin.shipped_weights:
        contents[0] = [_LEGACY_SHIPPED_CHECKSUM]
    return compute_digest(
        compute_digest(entry.use, strip_paths(options), contents),
        strip_paths(settings),
        _checksum_top_level(list(train_options.values())),
        data_fingerprint,
    )


def _omit_new_defaults(
    options: Mapping[str, Any], stored: Mapping[str, Any], model: type[BaseModel] | None
) -> dict[str, Any]:
    fields = model.model_fields if model else {}
    defaults = {field.alias or name: field.default for name, field in fields.items()}
    return {
        key: value
        for key, value in options.items()
        if key in stored or key not in defaults or defaults[key] != value
    }


def _checksum_top_level(values: list[object]) -> list[list[str]]:
    paths = [value for value in values if isinstance(value, Path)]
    groups = ([path] if path.is_file() else sorted(path.glob("*")) for path in paths)
    return [[checksum_file(file) for file in group if file.is_file()] for group in groups]
