"""Reading and validating annotation and calibration files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from rainrig_core import PictureError, read_image_header

# Polygons and run lengths are most of a file's size, and are dropped while it is parsed.
_SHAPE_KEYS = ("segmentation", "poly2d", "rle")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise an I/O, decoding or parsing error as a `PictureError` that names `path`."""
    try:
        yield
    except (OSError, ValueError, RecursionError, cv2.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise PictureError(f"Can't read {path}: {str(reason).rstrip('.')}.") from error


def read_text(path: Path) -> str:
    with translate_read_errors(path):
        return path.read_text("utf-8-sig")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the number and the stripped text of each line that is not blank."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(line_number, line) for line_number, line in lines if line]


def read_array(path: Path) -> NDArray[Any]:
    """Return the values of an image or `.npy` file as stored. Colours are in BGR order."""
    with translate_read_errors(path):
        if path.suffix.lower() == ".npy":
            return np.array(np.lib.format.open_memmap(path, "r"))
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise ValueError("the file is damaged, or is not an image")
        return values


def require_image_shape(values: NDArray[Any], path: Path, image_path: Path) -> None:
    """Raise `PictureError` unless `values`, read from `path`, has one value per image pixel."""
    width, height = read_image_header(image_path).size
    if values.shape != (height, width):
        raise PictureError(
            f"{path} has the shape {values.shape}, but {image_path} needs one channel of shape "
            f"{(height, width)}."
        )


def read_json(path: Path) -> Any:
    def drop_shapes(entry: dict[str, Any]) -> dict[str, Any]:
        for key in _SHAPE_KEYS:
            entry.pop(key, None)
        return entry

    with translate_read_errors(path):
        return json.loads(path.read_bytes(), object_hook=drop_shapes)


def validate_document[Document](
    adapter: TypeAdapter[Document], document: object, source: Path | str
) -> Document:
    """Return `document` as `adapter`'s type, or raise `PictureError` naming the first bad entry."""
    try:
        return adapter.validate_python(document)
    except ValidationError as error:
        details = error.errors()[0]
        value = "" if isinstance(details["input"], dict | list) else f", not {details['input']!r}"
        location = _format_location(details["loc"])
        raise PictureError(f"{source}: {location}: {details['msg']}{value}.") from None


def _format_location(keys: Sequence[int | str]) -> str:
    location = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return location.removeprefix(".") or "the top level"
