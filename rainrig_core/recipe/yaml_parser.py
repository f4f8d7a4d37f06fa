"""Parsing of YAML files and command-line values into document nodes."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.scanner import Scanner

from rainrig_core.errors import InputError
from rainrig_core.recipe.document import Node, Origin

MAX_BYTES = 100_000
MAX_DEPTH = 32
MAX_VALUES = 20_000


def read_document(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    document = _Parser(str(path), path.parent, has_line_numbers=True).parse_source(data)
    if not isinstance(document.value, dict):
        raise InputError(f"{path}:1: expected keys with values, such as `key: value`.")
    return document


def parse_value(text: str, label: str) -> Node:
    """Parse a value from the command line. Text such as `take #2` or `@data` stays as typed."""
    parser, text = _Parser(label, Path.cwd(), has_line_numbers=False), text.strip()
    if text.startswith(("'", '"')):
        return parser.parse_source(os.fsencode(text))
    try:
        node = parser.parse_source(os.fsencode(text))
    except InputError:
        if text.startswith(("[", "{")):
            raise
    else:
        if isinstance(node.value, dict | list):
            return replace(node, text=text)
        if node.text == text:
            return node
    return Node(text, Origin(label, Path.cwd()))


class _TabScanner(Scanner):
    """Accepts a tab wherever it is not indentation, as YAML 1.2 does and ruamel does not."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            length = 1
            while self.reader.peek(length) in " \t":
                length += 1
            if self.allow_simple_key and self.reader.peek(length) not in "#\r\n\0":
                return
            self.reader.forward(length)
            super().scan_to_next_token()


def _create_yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _TabScanner
    return yaml


class _Parser:
    def __init__(self, label: str, directory: Path, *, has_line_numbers: bool) -> None:
        self._label, self._directory, self._has_line_numbers = label, directory, has_line_numbers
        self._yaml = _create_yaml()
        self._value_count = 0

    def parse_source(self, source: bytes) -> Node:
        if len(source) > MAX_BYTES:
            raise InputError(f"{self._label} is past the limit of {MAX_BYTES:,} bytes.")
        try:
            # ruamel warns of valid YAML, such as an anchor that is defined again.
            with warnings.catch_warnings(action="ignore", category=YAMLWarning):
                self._check_nesting_depth(source)
                roots = [
                    self._convert_node(root, root, 0) for root in self._yaml.compose_all(source)
                ]
            documents = [root for root in roots if not root.is_empty]
            if len(documents) > 1:
                raise InputError(
                    f"{documents[1].origin.label}: expected one YAML document, and a second "
                    "begins here. Remove the `---` before it."
                )
            return documents[0] if documents else Node(None, self._get_origin(0))
        except MarkedYAMLError as error:
            # An unclosed bracket or quote is noticed lines later; the context is where it opened.
            mark = error.context_mark or error.problem_mark
            if "block" in (error.context or ""):
                mark = error.problem_mark
            label = self._get_origin(mark.line).label
            # Text pasted from a web page or a word processor often contains these.
            hint = " Replace its no-break spaces." * ("\xa0".encode() in source)
            raise InputError(f"{label}: this is not valid YAML: {error.problem}.{hint}") from error
        except (YAMLError, ValueError, AssertionError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{self._label}: this is not valid YAML: {reason}.") from error

    def _check_nesting_depth(self, source: bytes) -> None:
        # The composer recurses, so depth is counted on the flat stream of events first.
        depth = 0
        for event in _create_yaml().parse(source):
            kind = type(event).__name__
            depth += kind.endswith("StartEvent") - kind.endswith("EndEvent")
            self._check_limits(depth - 2, self._get_origin(event.start_mark.line))

    def _check_limits(self, depth: int, origin: Origin) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{origin.label}: past the limit of {MAX_DEPTH} levels of nesting.")
        if self._value_count > MAX_VALUES:
            raise InputError(f"{origin.label}: past the limit of {MAX_VALUES:,} values.")

    def _get_origin(self, line: int) -> Origin:
        return Origin(
            f"{self._label}:{line + 1}" if self._has_line_numbers else self._label, self._directory
        )

    def _convert_node(self, node: nodes.Node, origin_node: nodes.Node, depth: int) -> Node:
        origin = self._get_origin(origin_node.start_mark.line)
        self._value_count += 1
        self._check_limits(depth, origin)  # again, since aliases expand
        if isinstance(node, nodes.MappingNode):
            return Node(self._convert_mapping(node, depth + 1), origin)
        if isinstance(node, nodes.SequenceNode):
            return Node([self._convert_node(item, item, depth + 1) for item in node.value], origin)
        # JSON writes a character above U+FFFF as two escapes, which ruamel does not join.
        text = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        if not str(node.tag).endswith((":str", ":timestamp", ":value", ":merge")):
            with suppress(
                ValueError, IndexError, KeyError
            ):  # as for `0x_` or `_`, which are strings
                return Node(self._yaml.constructor.construct_object(node), origin, text)
        return Node(text, origin)

    def _convert_mapping(self, node: nodes.MappingNode, depth: int) -> dict[str, Node]:
        explicit: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key, value in node.value:
            child = self._convert_node(value, key, depth)
            if not isinstance(key, nodes.ScalarNode):
                raise InputError(f"{child.origin.label}: a key must be a plain name.")
            if key.value == "<<":
                for parent in child.value if isinstance(child.value, list) else [child]:
                    if not isinstance(parent.value, dict):
                        raise InputError(f"{child.origin.label}: `<<` merges mappings only.")
                    inherited = parent.value | inherited  # the first in the list wins
            elif key.value in explicit:
                first_label = explicit[key.value].origin.label
                raise InputError(
                    f"{child.origin.label}: '{key.value}' is repeated from {first_label}."
                )
            else:
                explicit[key.value] = child
        return inherited | explicit
