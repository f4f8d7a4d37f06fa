"""Checksums, and random values derived from keys, which are independent of execution order."""

import hashlib
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 of JSON-serializable `parts`."""
    return compute_checksum(json.dumps(parts, sort_keys=True).encode())


def compute_checksum(data: bytes) -> str:
    """Return the SHA-256 of `data`."""
    return hashlib.sha256(data).hexdigest()


def checksum_file(path: Path) -> str:
    """Return the SHA-256 of a file, which is read in blocks."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_pixel_checksum(pixels: NDArray[np.uint8]) -> str:
    """Return the SHA-256 of an image's shape and pixels, independent of its file format."""
    hasher = hashlib.sha256(str(pixels.shape).encode())
    hasher.update(np.ascontiguousarray(pixels).data)
    return hasher.hexdigest()


def hash_to_fraction(*parts: object) -> float:
    """Hash `parts` to a number in [0, 1) that is stable across machines and releases."""
    return int(compute_digest(*parts)[:13], 16) / 16**13


def create_rng(*parts: object) -> np.random.Generator:
    """Return a random generator seeded by the digest of `parts`."""
    return np.random.default_rng(int(compute_digest(*parts)[:32], 16))
