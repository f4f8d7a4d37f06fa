"""Options of `run` and `plan` that stand for common `--set` overrides."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

DatasetOption = Annotated[
    str | None,
    Option(
        "--dataset", metavar="NAME", help="Read the data with this dataset plugin, such as coco."
    ),
]
SegmentersOption = Annotated[
    list[str] | None,
    Option(
        "--segmenter",
        metavar="MODEL",
        help="Score this segmenter instead of the recipe's segmenters and detectors. Give a plugin "
        "name, a model file, a run directory, an ONNX file or a Hugging Face repository. "
        "Repeatable.",
    ),
]
DetectorsOption = Annotated[
    list[str] | None,
    Option("--detector", metavar="MODEL", help="Like --segmenter, for an object detector."),
]
MetricsOption = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="Also score images by this metric, such as lpips."),
]


def expand_shortcuts(
    dataset: str | None,
    segmenters: Sequence[str] | None,
    detectors: Sequence[str] | None,
    metrics: Sequence[str] | None,
    plugins: Sequence[Path] | None,
) -> list[str]:
    """Return the equivalent settings. Those of `--set` follow them, and so can add options."""
    values: dict[str, Any] = {}
    if dataset:
        values["dataset.use"] = dataset
    if segmenters or detectors:
        values["segment"] = _list_entries("segmenter", segmenters or (), plugins or ()) or None
        values["detect"] = _list_entries("detector", detectors or (), plugins or ()) or None
    if metrics:
        values["evaluate.metrics"] = parse_metrics(metrics)
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]


def parse_metrics(metrics: Sequence[str]) -> list[Any]:
    """Each of `metrics` is a name, or an entry such as `{use: lpips, net: alex}`."""
    from rainrig_core.recipe.yaml_parser import parse_value

    return [parse_value(text, f"--metric {text}").to_python() for text in metrics]


def _list_entries(kind: str, models: Sequence[str], plugins: Sequence[Path]) -> list[Any]:
    """Name each entry after its file or repo, so that adding a model renames no other."""
    from rainrig_core.models.model_lookup import get_entry_values
    from rainrig_core.registry import Registry

    registry = Registry(plugins)
    return [
        {"name": re.sub(r"[^\w-]|^-", "_", Path(model).stem)[:64]}
        | get_entry_values(kind, model, registry)
        for model in models
    ]
