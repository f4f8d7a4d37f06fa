"""Writing made-up dataset trees below `ROOT`."""

import json
import pickle
from pathlib import Path

import cv2
import numpy as np

from tests.support import make_street_image, write_file

ROOT = Path("data")
SHAPE = (48, 96)
IMAGE = make_street_image(0, SHAPE[::-1])


def create_map(background, foreground, dtype=np.uint8):
    """Return a map in which the box (40, 10, 60, 30) is `foreground`."""
    values = np.full((*SHAPE, *np.shape(background)), background, dtype)
    values[10:30, 40:60] = foreground
    return values


def write_tree(files):
    for name, content in files.items():
        path = ROOT / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            path.write_text(json.dumps(content))
        elif isinstance(content, bytes):
            path.write_bytes(content)
        elif path.suffix == ".npy":
            np.save(path, content)
        elif isinstance(content, np.ndarray) and content.dtype != np.uint8:
            cv2.imwrite(path, content)
        else:
            write_file(path, content)


def list_samples(dataset):
    return pickle.loads(pickle.dumps(list(dataset.samples())))
