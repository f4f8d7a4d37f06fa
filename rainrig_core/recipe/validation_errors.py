"""Collection of recipe validation errors, each with its file, line and key."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.recipe.document import Location, Node, Origin
from rainrig_core.recipe.interpretation import Interpreter
from rainrig_core.tasks import TASKS

_MAX_MESSAGE_COUNT = 20


class FieldError(InputError):
    """An error at `keys`, which are relative to an entry whose location the caller supplies."""

    def __init__(self, keys: Location, message: str) -> None:
        super().__init__(message)
        self.keys = keys


class ValidationErrors:
    def __init__(self, document: Node) -> None:
        self.document = document
        self._messages: list[str] = []

    @classmethod
    def from_values(cls, keys: Mapping[str, Any]) -> ValidationErrors:
        """Create a collector for `keys` that come from Python or the command line."""
        return cls(Node.from_value(dict(keys), Origin("", Path())))

    def add_error(self, location: Location, message: str) -> None:
        location = self._drop_implicit_indices(location)
        label = self.document.find_nearest_node(location).origin.label
        self._messages.append(": ".join(filter(None, [label, self._format_key(location), message])))

    @contextmanager
    def collect_at(self, *location: str | int) -> Iterator[None]:
        """Record an `InputError` from the block under `location`, and suppress it."""
        try:
            yield
        except InputError as error:
            self.add_error(
                [*location, *(error.keys if isinstance(error, FieldError) else ())], str(error)
            )

    def validate_model[Model: BaseModel](
        self,
        model: type[Model],
        data: Any,
        base_location: Location = (),
        siblings: Iterable[str] = (),
    ) -> Model | None:
        """Return `data` as a `model`, or record errors. `siblings` are other valid keys."""
        empty_locations: list[Location] = []
        data = Interpreter(model, empty_locations.append).interpret_value(
            data, self.document.find_node(base_location)
        )
        for location in empty_locations:
            self.add_error(
                [*base_location, *location],
                "this key has no value. Give it one, or remove the key.",
            )
        if empty_locations:
            return None
        try:
            return model.model_validate(data)
        except ValidationError as validation_error:
            errors = validation_error.errors()
        # pydantic also reports a list as too short when it rejects one of its entries.
        parents = {error["loc"][:end] for error in errors for end in range(len(error["loc"]))}
        for error in errors:
            if error["loc"] not in parents:
                self.add_error(
                    [*base_location, *error["loc"]], _format_error(error, model, siblings)
                )
        return None

    def parse_document[Model: BaseModel](self, model: type[Model], **defaults: Any) -> Model:
        """Return the document as a `model`, or raise `InputError` with all validation errors."""
        return self.raise_if_any(self.validate_model(model, defaults | self.document.to_python()))

    def raise_if_any[Value](self, value: Value | None) -> Value:
        """Return `value`, or raise one `InputError` with all the recorded errors."""
        if self._messages or value is None:
            raise InputError("\n".join(list(dict.fromkeys(self._messages))[:_MAX_MESSAGE_COUNT]))
        return value

    def _drop_implicit_indices(self, location: Location) -> Location:
        """Remove the index 0 wherever the document has a single value in place of a list."""
        steps: list[str | int] = []
        for step in location:
            node = self.document.find_node(steps)
            if step != 0 or node is None or isinstance(node.value, list):
                steps.append(step)
        return steps

    def _format_key(self, location: Location) -> str:
        """Return `location` as a dotted key in the syntax of `--set`."""
        parts: list[str] = []
        node: Node | None = self.document
        for step in location:
            parent, node = node, node and node.get_child(step)
            if isinstance(step, str) or parent is None or node is None:
                parts.append(str(step))
            elif len(parent.value) > 1 or parts[-1] not in (
                "dataset",
                *(task.stage for task in TASKS),
            ):
                parts.append(node.name or str(step))
        return ".".join(parts)


def _format_error(error: ErrorDetails, model: type[BaseModel], siblings: Iterable[str]) -> str:
    value, location = error["input"], error["loc"]
    match error["type"]:
        case "extra_forbidden":
            valid_keys = [
                *_list_keys_at(model, location[:-1]),
                *(siblings if len(location) == 1 else ()),
            ]
            return f"unknown key. {suggest_name(location[-1], valid_keys)}"
        case "missing":
            present_keys = value if isinstance(value, dict) else ()
            typos = [
                key for key in present_keys if "Did you" in suggest_name(key, [str(location[-1])])
            ]
            hint = f" Did you mean '{location[-1]}' where it says '{typos[0]}'?" if typos else ""
            return f"this key is required.{hint}"
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            if choices:
                return f"{value!r} is not allowed. {suggest_name(value, choices)}"
        case "model_type" | "dict_type":
            return f"expected keys with values, as in {{key: value}}, not {value!r}."
        case "tuple_type" | "list_type":
            return f"expected a list, as in [a, b], not {value!r}."
        case "value_error":
            return f"{error['ctx']['error']}."
    return f"{error['msg'][0].lower()}{error['msg'][1:]}, not {value!r}."


def _list_keys_at(annotation: Any, location: Location) -> list[str]:
    """Return the keys that `annotation` allows at `location`, through lists and unions."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _list_keys_at(inner, location)]
    fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
    for index, step in enumerate(location):
        if step in fields:
            return _list_keys_at(fields[step].annotation, location[index + 1 :])
    return list(fields)
