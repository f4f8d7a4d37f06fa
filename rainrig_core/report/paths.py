"""Removal of absolute paths from report pages, which users share."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_ABSOLUTE_PATH = re.compile(
    r"""(?:(?<![^\s'"`(\[=,])(?:file://)?(?=/[^\s/]+/)|\b[A-Za-z]:(?=\\))"""
    r"""(?:[/\\]+[^\s/\\'"`]+)*[/\\]+(?=[^\s/\\])"""
)


def shorten_paths(text: str, known_paths: Sequence[str]) -> str:
    """Replace the directories above each absolute path with an ellipsis.

    Path components below one of `known_paths` are kept. `known_paths` may contain spaces.
    """
    for path in known_paths:
        if path in text:
            parts = re.split(rf"(?<![\w…/.-]){re.escape(path)}(?![\w-])", text)
            text = f"…/{Path(path).name}".join(parts)
    return _ABSOLUTE_PATH.sub("…/", text)


def list_known_paths(values: Any, *directories: Path) -> list[str]:
    """Return `directories` and the absolute paths in the JSON `values`, longest first."""
    paths = {*map(str, directories), *_find_absolute_paths(values)}
    parents = {str(Path(path).parent) for path in paths}
    return sorted((path for path in paths | parents if Path(path).name), key=len, reverse=True)


def _find_absolute_paths(value: Any) -> Iterator[str]:
    if isinstance(value, str) and Path(value).is_absolute():
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _find_absolute_paths(child)
