"""Resolve what YAML leaves ambiguous, using the type that a key expects.

`007` is the number 7 for `seed` and the text "007" for `name`. A key with no value is a section
with default options for `spray`, and an error for `root`.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from rainrig_core.recipe.document import Location, Node

type Schema = dict[str, Any]

_JSON_TYPES: dict[type, set[str]] = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    list: {"array"},
    dict: {"object"},
}


class _LenientSchemaGenerator(GenerateJsonSchema):
    """Describes a plugin's option as `Any` if its type or default has no JSON equivalent."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


class Interpreter:
    """Prepares a document's data for validation by `model`."""

    def __init__(self, model: type[BaseModel], report_empty: Callable[[Location], None]) -> None:
        self._model, self._report_empty = model, report_empty

    def interpret_value(self, data: Any, node: Node | None, location: Location = ()) -> Any:
        """Return `data`, which `node` holds at `location`, with its ambiguous values resolved."""
        if node is None:
            return data
        if node.is_empty and data is None:
            return self._interpret_empty(location)
        if (
            node.text is not None
            and type(data) in _JSON_TYPES
            and (data is node.value or data == node.to_python())
            and self._expects_text(type(data), location)
        ):
            return node.text
        if type(data) is dict:
            return {
                key: self.interpret_value(value, node.get_child(key), [*location, key])
                for key, value in data.items()
            }
        if type(data) is list:
            return [
                self.interpret_value(value, node.get_child(index), [*location, index])
                for index, value in enumerate(data)
            ]
        return data

    def _interpret_empty(self, location: Location) -> dict[str, Any] | None:
        schemas = [schema for schema in self._find_schemas(location) if schema != {"type": "null"}]
        if any("properties" in schema and not schema.get("required") for schema in schemas):
            return {}
        if schemas:
            self._report_empty(location)
        return None

    def _expects_text(self, value_type: type, location: Location) -> bool:
        schemas = self._find_schemas(location)
        if value_type is not list:
            # A single value may stand for a list of one, as in `inputs: 007`.
            schemas += self._find_schemas([*location, 0])
        accepted_types = {schema.get("type") for schema in schemas}
        if not schemas or accepted_types & {None, *_JSON_TYPES[value_type]}:
            return False
        # As text, `true` is refused where a number is expected. As a bool, it would count as 1.
        return "string" in accepted_types or value_type is bool

    def _find_schemas(self, location: Location) -> list[Schema]:
        """Return the alternatives at `location`; none for a key that the model does not define."""
        schemas = list(self._expand_schema(self._root_schema))
        for step in location:
            children = (child for schema in schemas for child in _get_children(schema, step))
            schemas = [
                alternative for child in children for alternative in self._expand_schema(child)
            ]
        return schemas

    def _expand_schema(self, schema: Schema) -> Iterator[Schema]:
        """Follow references and flatten unions."""
        if "$ref" in schema:
            yield from self._expand_schema(
                self._root_schema["$defs"][schema["$ref"].rpartition("/")[2]]
            )
        elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
            for alternative in alternatives:
                yield from self._expand_schema(alternative)
        else:
            yield schema

    @cached_property
    def _root_schema(self) -> Schema:
        return self._model.model_json_schema(schema_generator=_LenientSchemaGenerator)


def _get_children(schema: Schema, step: str | int) -> list[Schema]:
    if isinstance(step, int):
        children = schema.get("prefixItems", [])[step : step + 1] or [schema.get("items")]
    else:
        children = [schema.get("properties", {}).get(step, schema.get("additionalProperties"))]
    return [child for child in children if isinstance(child, dict)]
