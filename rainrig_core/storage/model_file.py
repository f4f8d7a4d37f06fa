"""The model file format: safetensors weights, with a model card in the metadata."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from rainrig_core.errors import InputError
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.media import Array, write_atomically

FORMAT_VERSION = 1
_CARD_KEY = "rainrig"
_CHECKSUM_KEY = "checksum"
_TORCH_SIGNATURES = (b"PK", b"\x80\x02")  # a zip archive, or the pickle of torch before 1.6
_MIN_SUSPICIOUS_ZERO_COUNT = 256


class ModelCard(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: str
    plugin: str
    options: dict[str, Any]
    label_set: LabelSet | None
    terms: list[str]
    trained_on: list[str]
    """Checksums of the training images, including those of the initial weights."""
    fingerprint: str
    """A digest of all training inputs."""


def write_model(path: Path, weights: Mapping[str, Array], card: ModelCard) -> None:
    tensors = {name: np.asarray(array, order="C") for name, array in weights.items()}
    fields = card.model_dump(mode="json")
    fields[_CHECKSUM_KEY] = _compute_checksum(fields, sorted(tensors.items()))
    write_atomically(path, safetensors.numpy.save(tensors, {_CARD_KEY: json.dumps(fields)}))


def read_card(path: Path) -> ModelCard:
    """Read only the header. `verify_model` also checks the tensors."""
    with _open_model(path) as (_, fields):
        return ModelCard.model_validate(fields)


def is_state_dict(path: Path) -> bool:
    """Return whether `path` is a weights file with no card, which only its plugin can validate."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _CARD_KEY not in (file.metadata() or {})
    except OSError, safetensors.SafetensorError:
        if not path.is_file():
            return False
    with path.open("rb") as file:
        return file.read(2) in _TORCH_SIGNATURES and path.suffix.lower() != ".safetensors"


def find_card(path: Path | None) -> ModelCard | None:
    """Return the card of the weights at `path`, or None for no weights or a plain state dict."""
    return read_card(path) if path and not is_state_dict(path) else None


def verify_model(path: Path) -> bool:
    """Raise `InputError` if the file is damaged. Return False if it has no checksum to check."""
    with _open_model(path) as (file, fields):
        ModelCard.model_validate(fields)
        tensors = ((name, file.get_tensor(name)) for name in sorted(file.keys()))
        if expected_checksum := fields.pop(_CHECKSUM_KEY, None):
            if _compute_checksum(fields, tensors) != expected_checksum:
                raise InputError(f"{path} is damaged: its contents do not match its checksum.")
            return True
        zero_count = 0
        for _, tensor in tensors:
            if tensor.any():
                return False
            zero_count += tensor.size
        if zero_count >= _MIN_SUSPICIOUS_ZERO_COUNT:
            raise InputError(f"{path} is damaged: all of its tensors are zero.")
        return False


@contextmanager
def _open_model(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the open safetensors file and the fields of its card."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give one of a run's model.safetensors files.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})[_CARD_KEY])
            version = _VersionHeader.model_validate(fields).format_version
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} is from a newer RainRig (model format {version}). Upgrade."
                )
            yield file, fields
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}.") from error
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a RainRig model file, or is damaged.") from error


def _compute_checksum(fields: Mapping[str, Any], tensors: Iterable[tuple[str, Array]]) -> str:
    hasher = hashlib.sha256(json.dumps(fields).encode())
    for name, tensor in tensors:
        hasher.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        hasher.update(tensor.reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


class _VersionHeader(BaseModel):
    format_version: int
