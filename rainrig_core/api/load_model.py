"""Loading a model for use from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rainrig_core.interfaces.models import Derainer, Detector, Segmenter
from rainrig_core.models.model_lookup import find_model
from rainrig_core.registry import Registry


def load_derainer(
    model: Path | str = "compact", *, plugins: Iterable[Path | str] = (), **options: Any
) -> Derainer:
    """Return a derainer with its weights loaded.

    Args:
        model: A plugin's name, a model file, an ONNX file, or a run that has trained one derainer.
        plugins: Python files that register more plugins.
        **options: The keys of a recipe's `derain` entry, except `train`.

    Raises:
        InputError: `model` is unknown or damaged, or an option is invalid.
    """
    derainer: Derainer = find_model("derainer", model, options, Registry(plugins)).model
    return derainer


def load_segmenter(
    model: Path | str, *, plugins: Iterable[Path | str] = (), **options: Any
) -> Segmenter:
    """Return a segmenter with its weights loaded.

    Args:
        model: A plugin's name, a model file, an ONNX file, or a run that has trained one segmenter.
        plugins: Python files that register more plugins.
        **options: The keys of a recipe's `segment` entry, except `train`.

    Raises:
        InputError: `model` is unknown or damaged, or an option is invalid.
    """
    segmenter: Segmenter = find_model("segmenter", model, options, Registry(plugins)).model
    return segmenter


def load_detector(
    model: Path | str, *, plugins: Iterable[Path | str] = (), **options: Any
) -> Detector:
    """Return an object detector with its weights loaded.

    Args:
        model: A plugin's name, a model file, an ONNX file, or a run that has trained one detector.
        plugins: Python files that register more plugins.
        **options: The keys of a recipe's `detect` entry, except `train`.

    Raises:
        InputError: `model` is unknown or damaged, or an option is invalid.
    """
    detector: Detector = find_model("detector", model, options, Registry(plugins)).model
    return detector
