"""A YAML document tree in which every value records its source location."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError
from rainrig_core.media.files import expand_path

Location = Sequence[str | int]


@dataclass(frozen=True)
class Origin:
    label: str
    """A file and line, or a command-line option."""
    directory: Path
    """The base directory of relative paths in this value."""

    def resolve_path(self, path: Path | str) -> Path:
        if "\0" in str(path):
            raise InputError(
                f"{self.label}: the path {str(path)!r} holds a NUL character. "
                "Put a path with backslashes in single quotes."
            )
        return (self.directory / expand_path(path)).resolve()


class _IntWithText(int):
    text: str


class _FloatWithText(float):
    text: str


@dataclass(frozen=True)
class Node:
    value: Any
    """A dict of nodes, a list of nodes, or a scalar."""
    origin: Origin
    text: str | None = None
    """The source text of a value that YAML does not read as a string, such as `007`."""

    @classmethod
    def from_value(cls, value: Any, origin: Origin) -> Node:
        if isinstance(value, dict):
            value = {str(key): cls.from_value(item, origin) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.from_value(item, origin) for item in value]
        elif isinstance(value, _IntWithText | _FloatWithText):
            return cls(value.real, origin, value.text)
        return cls(value, origin)

    def to_python(self, *, keep_text: bool = False) -> Any:
        """Return dicts, lists and scalars. With `keep_text`, numbers keep their source text."""
        if isinstance(self.value, dict):
            return {key: child.to_python(keep_text=keep_text) for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.to_python(keep_text=keep_text) for child in self.value]
        if keep_text and self.text and type(self.value) in (int, float):
            number = (_IntWithText if isinstance(self.value, int) else _FloatWithText)(self.value)
            number.text = self.text
            return number
        return self.value

    @property
    def is_empty(self) -> bool:
        """Whether the key has no value at all, as opposed to an explicit `null`."""
        return self.value is None and self.text == ""

    def get_child(self, step: str | int) -> Node | None:
        if isinstance(self.value, dict):
            return self.value.get(step)
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            item: Node = self.value[step]
            return item
        return None

    def get_entry(self, key: str) -> Any:
        child = self.get_child(key)
        return None if child is None else child.to_python()

    def find_node(self, location: Location) -> Node | None:
        """Return the node at `location`, or None if there is none."""
        if not location:
            return self
        child = self.get_child(location[0])
        return child and child.find_node(location[1:])

    def find_nearest_node(self, location: Location) -> Node:
        """Return the node at `location`, or its nearest existing ancestor."""
        child = self.get_child(location[0]) if location else None
        return self if child is None else child.find_nearest_node(location[1:])

    def replace_child(self, key: str, child: Node) -> Node:
        return Node({**self.value, key: child}, self.origin)

    @property
    def name(self) -> str:
        """The name by which `--set` addresses this list entry."""
        for child in (self.get_child("name"), self.get_child("use")):
            if child and child.value is not None:
                return child.text or str(child.to_python())
        return ""
