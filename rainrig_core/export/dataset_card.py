"""The dataset card of an export."""

import json
import re
from collections import Counter
from pathlib import PureWindowsPath

from rainrig_core.data.run_dataset import RunFrameDataset
from rainrig_core.export.plan import ExportPlan
from rainrig_core.selection.shards import Shard
from rainrig_core.storage.export_manifest import EXPORT_MANIFEST_NAME
from rainrig_core.storage.run_directory import RunDirectory
from rainrig_core.storage.statistics import compute_pass_statistics


def render_dataset_card(run_directory: RunDirectory, run: RunFrameDataset, plan: ExportPlan) -> str:
    manifest = run_directory.read_manifest()
    counts = Counter((dataset, name, sample.split) for dataset, sample, name in run.frames)
    is_photographed = any(frame.calibration for frame in run_directory.frames)
    lines = [
        _format_front_matter(plan),
        f"# {_format_markdown(manifest['name'])}",
        f"Made with RainRig {manifest['versions']['rainrig']}, seed {manifest['recipe']['seed']}.",
        _describe_origin(run, is_photographed),
        *(
            f"**Incomplete.** {_format_markdown(text)}"
            for text in describe_missing_frames(run_directory, run)
        ),
        "## Contents",
        plan.description,
        "\n".join(
            ["| dataset | pass | split | frames |", "| --- | --- | --- | --- |"]
            + [
                f"| {' | '.join(map(_format_markdown, key))} | {count} |"
                for key, count in counts.items()
            ]
        ),
        *map(_format_markdown, plan.omissions),
    ]
    for name, dataset in run.datasets.items():
        if dataset.label_set and plan.has_class_ids:
            classes = (
                f"{id} {_format_markdown(class_name)}"
                for id, class_name in enumerate(dataset.label_set.classes)
            )
            lines.append(f"Labels of {_format_markdown(name)}: {', '.join(classes)}; 255 is void.")
    lines += [
        "## Provenance",
        f"`{EXPORT_MANIFEST_NAME}` has the recipe, the versions and the checksums. "
        "`rainrig verify DIR` checks this directory, and `rainrig run DIR --data SOURCE` remakes "
        "its frames.",
    ]
    if rig := is_photographed and manifest["protocol"]["rig"]:
        lines.append(f"Rig: {_format_markdown(rig)}")
    for name in dict.fromkeys(key[1] for key in counts):
        settings = manifest["protocol"]["passes"].get(name, "from the source dataset")
        lines.append(f"Pass {_format_markdown(name)}: {_format_markdown(settings)}")
    if run.is_derainer_selected or (run.derained and plan.split_patterns):
        assert run.derained is not None
        lines.append(f"Derained with: {_format_markdown(run.derained.derainer)}")
    lines += ["## Terms", "These images derive from the source dataset, whose terms apply to them."]
    lines += [
        f"- {_format_markdown(name)}: {_format_markdown(dataset.terms)}"
        for name, dataset in run.datasets.items()
    ]
    return "\n\n".join(lines) + "\n"


def describe_missing_frames(run_directory: RunDirectory, run: RunFrameDataset) -> list[str]:
    """Return a warning for each incomplete or mixed pass, and one if the run is a shard."""
    pass_names = {name for _, _, name in run.frames}
    sentences = [
        f"The pass {statistics['name']} has {statistics['stored']:,} "
        f"of its {statistics['wanted']:,} frames."
        for statistics in compute_pass_statistics(run_directory)
        if statistics["name"] in pass_names and statistics["stored"] < statistics["wanted"]
    ]
    for name in sorted(pass_names):
        if run_directory.frames.has_mixed_renderers(name):
            sentences.append(f"The pass {name} mixes the rain of two releases. Resume the run.")
    if shard := Shard.from_manifest(run_directory.read_manifest()):
        sentences.append(f"The run is shard {shard} of a capture.")
    return sentences


def _format_front_matter(plan: ExportPlan) -> str:
    lines = ["tags: [rain, rainrig]", "license: other"]
    if plan.split_patterns:
        data_files = [{"split": name, "path": path} for name, path in plan.split_patterns.items()]
        configs = [{"config_name": "default", "data_files": data_files}]
        lines.append(f"configs: {json.dumps(configs, ensure_ascii=False)}")
    return "\n".join(["---", *lines, "---"])


def _describe_origin(run: RunFrameDataset, is_photographed: bool) -> str:
    parts = []
    if run.provenance:
        parts.append(f"**Simulated.** {_format_markdown(run.provenance)}")
    elif is_photographed:
        parts.append("**Real.** It was photographed from a screen, through glass.")
    if any(name not in sample.frames for _, sample, name in run.frames):
        parts.append("Passes that came with the source are as real as the source says they are.")
    return " ".join(parts)


def _format_markdown(value: object) -> str:
    """Format `value` on one line, with Markdown syntax and control characters escaped."""
    if isinstance(value, dict):
        parts = (
            f"{_format_markdown(key)} ({_format_markdown(option)})"
            if isinstance(option, dict)
            else f"{_format_markdown(key)} {_format_markdown(_strip_directory(option))}"
            for key, option in value.items()
            if option is not None
        )
        return ", ".join(parts) or "dry"
    text = "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in " ".join(str(value).split())
    )
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text)


def _strip_directory(value: object) -> object:
    """Reduce an absolute path, as a device's option may be, to its last component."""
    is_absolute = isinstance(value, str) and PureWindowsPath(value).root
    return PureWindowsPath(str(value)).name if is_absolute else value
