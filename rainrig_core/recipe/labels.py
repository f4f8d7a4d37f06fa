"""Loading a label set from a name, a file or an inline definition."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BeforeValidator, Field, field_validator, with_config

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.interfaces.label_classes import NumberedClass, RgbColour, parse_classes
from rainrig_core.interfaces.label_sets import LABEL_SETS
from rainrig_core.interfaces.labels import VOID, LabelSet
from rainrig_core.interfaces.settings import Settings
from rainrig_core.media.files import expand_path
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.recipe.yaml_parser import read_document

_VOID_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled")


@with_config(extra="allow")
class _ClassFields(TypedDict, total=False):
    """A class with its `name`, and optionally an `id` and a `colour`."""

    name: str


def _wrap_scalar(value: object) -> object:
    return [value] if isinstance(value, int) else value


class OwnLabels(Settings):
    name: str = "own"
    classes: dict[str, RgbColour | NumberedClass] = Field(min_length=1, max_length=VOID)
    """Names with an optional colour and id. Without ids, the classes are numbered in order."""
    void: Annotated[
        tuple[int, ...], BeforeValidator(_wrap_scalar, json_schema_input_type=int | list[int])
    ] = ()
    """Further ids that mean no class. Classes without ids are numbered from 0, skipping them."""
    mappings: dict[str, dict[str, str]] = Field(default_factory=dict)

    @field_validator(
        "classes", mode="before", json_schema_input_type=list[str | _ClassFields] | dict[str, Any]
    )
    @classmethod
    def _parse_classes(cls, value: object) -> object:
        return parse_classes(value)


def _validate_mapping(value: object) -> object:
    """Report only the errors of `OwnLabels` for a mapping, not those of every union member."""
    return OwnLabels.model_validate(value) if isinstance(value, dict) else value


Labels = Annotated[
    Literal["cityscapes", "cityscapes_label_ids", "bdd100k", "camvid", "raidar"] | Path | OwnLabels,
    Field(union_mode="left_to_right"),
    BeforeValidator(_validate_mapping),
]
"""The type of a plugin's option that names a label set."""


def find_label_set(labels: Labels | str | dict[str, Any]) -> LabelSet:
    """Resolve a `labels` option to a label set.

    Args:
        labels: The name of a built-in label set, the path of a YAML file, or an inline definition
            with `classes`.

    Returns:
        The label set.

    Raises:
        InputError: There is no such name or file, or the definition is invalid.
    """
    if isinstance(labels, dict):
        labels = ValidationErrors.from_values(labels).parse_document(OwnLabels)
    if isinstance(labels, OwnLabels):
        return _build_label_set(labels)
    if labels in LABEL_SETS:
        return LABEL_SETS[str(labels)]
    path = expand_path(labels)
    if not path.is_file():
        raise InputError(
            f"There is no label set '{path.name}', and no such file. "
            + suggest_name(path.name, LABEL_SETS)
        )
    return _build_label_set(
        ValidationErrors(read_document(path)).parse_document(OwnLabels, name=path.stem)
    )


def _build_label_set(definition: OwnLabels) -> LabelSet:
    for other, mapping in definition.mappings.items():
        target_classes = LABEL_SETS[other].classes if other in LABEL_SETS else mapping.values()
        for names, valid_names in (
            (mapping, definition.classes),
            (mapping.values(), target_classes),
        ):
            if unknown := next(
                (class_name for class_name in names if class_name not in valid_names), None
            ):
                raise InputError(
                    f"The mapping from '{definition.name}' to '{other}' has no class '{unknown}'. "
                    + suggest_name(unknown, valid_names)
                )
    colours: dict[str, RgbColour] = {}
    stored_ids = dict.fromkeys([*definition.void, VOID], VOID)
    free_ids = (number for number in count() if number not in definition.void)
    for name, entry in definition.classes.items():
        if not isinstance(entry, NumberedClass):
            entry = NumberedClass(id=next(free_ids), colour=entry)
        if entry.id in definition.void or (entry.id in (-1, VOID) and name.lower() in _VOID_NAMES):
            stored_ids[entry.id] = VOID
        elif entry.id in range(256):
            stored_ids[entry.id], colours[name] = len(colours), entry.colour
        else:
            raise InputError(
                f"In the `classes` of '{definition.name}', '{name}' has the id {entry.id}. "
                "Class ids range from 0 to 255; list other ids under `void`."
            )
    if not colours:
        raise InputError(f"All the `classes` of '{definition.name}' are void.")
    label_set = LabelSet(definition.name, colours, definition.mappings)
    declares_void = definition.void or len(colours) < len(definition.classes)
    if declares_void or stored_ids != label_set.get_stored_ids():
        return replace(label_set, stored_ids=stored_ids)
    return label_set
