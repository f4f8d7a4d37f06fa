"""Parsing of the supported notations for the `classes` of a label set."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, NamedTuple

from rainrig_core.errors import suggest_name
from rainrig_core.interfaces.labels import generate_distinct_colours
from rainrig_core.interfaces.settings import Settings

RgbColour = tuple[int, int, int]

_FIELDS_BY_KEY = {
    **dict.fromkeys(["name", "label", "class"], "name"),
    **dict.fromkeys(["id", "index", "value"], "id"),
    **dict.fromkeys(["colour", "color", "rgb"], "colour"),
}
_IGNORED_KEYS = ("supercategory", "description")


class NumberedClass(Settings):
    id: int
    colour: RgbColour


class _Entry(NamedTuple):
    name: str
    id: int | None
    colour: RgbColour | None


def parse_classes(classes: object) -> dict[str, RgbColour | NumberedClass]:
    """Return the classes in order of id. Raise `ValueError` for anything that is not understood."""
    entries = [_parse_entry(fields) for fields in _list_entries(classes)]
    _require_unique((entry.name for entry in entries), "a class is named twice")
    _require_unique((entry.id for entry in entries), "two classes have the same id")
    _require_unique((entry.colour for entry in entries), "two classes have the same colour")
    unnumbered = [entry.name for entry in entries if entry.id is None]
    if 0 < len(unnumbered) < len(entries):
        raise ValueError(f"give an id to every class or to none; '{unnumbered[0]}' has none")
    declared_colours = {entry.colour for entry in entries}
    free_colours = filterfalse(
        declared_colours.__contains__, generate_distinct_colours(len(entries))
    )
    parsed: dict[str, RgbColour | NumberedClass] = {}
    for name, class_id, declared_colour in sorted(entries, key=lambda entry: entry.id or 0):
        colour = declared_colour or next(free_colours)
        parsed[name] = colour if class_id is None else NumberedClass(id=class_id, colour=colour)
    return parsed


def _list_entries(classes: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(classes, Mapping):
        yield from (_expand_item(*item) for item in classes.items())
    elif isinstance(classes, list | tuple):
        for entry in classes:
            if not isinstance(entry, Mapping):
                yield {"name": entry}
            elif len(entry) == 1 and entry.keys().isdisjoint(_FIELDS_BY_KEY):
                yield _expand_item(*next(iter(entry.items())))
            else:
                yield entry
    else:
        raise ValueError(f"expected a list of classes, as in [road, car], not {classes!r}")


def _expand_item(key: object, value: object) -> Mapping[str, Any]:
    """Expand `name: colour`, `name: id`, `id: name`, or either key with a mapping of fields."""
    is_id_key = re.fullmatch(r"-?\d+", str(key))
    match value:
        case NumberedClass():
            return {"name": key, **dict(value)}
        case Mapping():
            return {"id" if is_id_key and "id" not in value else "name": key, **value}
        case str() if is_id_key and not value.startswith("#"):
            return {"id": key, "name": value}
        case int() if is_id_key:
            raise ValueError(f"in '{key}: {value}', either number may be the id; quote the name")
        case int():
            return {"name": key, "id": value}
        case None:
            raise ValueError(f"'{key}' has no colour or id; quote a hex colour, as in '#804080'")
    return {"name": key, "id" if str(value).isdecimal() else "colour": value}


def _parse_entry(entry: Mapping[str, Any]) -> _Entry:
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key in _IGNORED_KEYS:
            continue
        if (field := _FIELDS_BY_KEY.get(str(key).lower())) is None:
            raise ValueError(
                f"a class has the unknown key '{key}'. {suggest_name(key, _FIELDS_BY_KEY)[:-1]}"
            )
        if field in fields:
            raise ValueError(f"{dict(entry)} gives its {field} twice")
        fields[field] = value
    name, class_id = fields.get("name"), fields.get("id")
    if not isinstance(name, str | int | float) or not str(name).strip():
        raise ValueError(f"expected a class name, not {name!r}")
    if "id" in fields and not re.fullmatch(r"-?\d+(\.0)?", str(class_id)):
        raise ValueError(f"the id of '{name}' must be an integer, not {class_id!r}")
    return _Entry(
        str(name),
        None if class_id is None else int(float(class_id)),
        _parse_colour(fields["colour"], name) if "colour" in fields else None,
    )


def _parse_colour(colour: object, class_name: object) -> RgbColour:
    if isinstance(colour, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        colour = list(bytes.fromhex(colour[1:]))
    if isinstance(colour, list | tuple) and len(colour) == 3:
        texts = [str(level).removesuffix(".0") for level in colour]
        if all(text.isdecimal() and int(text) < 256 for text in texts):
            return int(texts[0]), int(texts[1]), int(texts[2])
    raise ValueError(
        f"the colour of '{class_name}' must be three integers from 0 to 255, "
        f"or a quoted '#rrggbb', not {colour!r}"
    )


def _require_unique(values: Iterable[object], message: str) -> None:
    for value, count in Counter(values).items():
        if value is not None and count > 1:
            raise ValueError(f"{message}: {value}")
