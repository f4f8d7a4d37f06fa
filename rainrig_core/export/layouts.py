"""The `pairs`, `imagefolder` and `webdataset` layouts, which index frames within each split."""

import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import batched
from typing import Any

from rainrig_core.data.run_dataset import RunFrameDataset
from rainrig_core.errors import InputError
from rainrig_core.export.items import ExportItem, list_items
from rainrig_core.export.plan import ExportPlan, find_unused_name
from rainrig_core.selection import TEST, TRAIN, VAL
from rainrig_core.workers import parallel_map

_FRAMES_PER_SHARD = 250
_ROLE_DESCRIPTIONS = {
    "original": "`original` is the source image.",
    "clear": "`clear` is its dry photograph.",
    "rainy": "`rainy` is its wet frame.",
    "derained": "`derained` is that frame after deraining.",
    "mask": "`mask` is 255 where there is water.",
    "labels": "`labels` holds the class ids below, and is all void for an unlabelled image.",
}
# Hugging Face assigns a file to a standard split if its path holds one of these, in lower case.
_HUB_KEYWORDS = re.compile(
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?|all)(?![a-z])"
)


def plan_pairs(run: RunFrameDataset) -> ExportPlan:
    if "rainy" not in run.roles:
        raise InputError("Pairs need a wet pass.")
    plan = ExportPlan(
        "`data/N_rain.png` and `gt/N_clean.png` in each split, listed in `sources.jsonl`."
    )
    name_formats = {"rainy": "data/{}_rain.png", "original": "gt/{}_clean.png"}
    if run.is_derainer_selected:
        name_formats["derained"] = "derained/{}_derained.png"
    if "labels" in run.roles:
        name_formats["labels"] = "labels/{}_labels.png"
    for split, items in group_by_split(run).items():
        for index, item in enumerate(items):
            for role, name_format in name_formats.items():
                plan.files[f"{split}/{name_format.format(index)}"] = partial(item.encode_role, role)
        rows = [item.metadata for item in items]
        plan.files[f"{split}/sources.jsonl"] = partial(encode_json_lines, rows)
    return plan


def plan_imagefolder(run: RunFrameDataset) -> ExportPlan:
    plan = _create_table_plan(run, "A Hugging Face imagefolder.")
    for split, items in group_by_split(run, hub_names=True).items():
        directory, rows = _get_hub_split(split), []
        all_metadata = list(parallel_map(_get_table_metadata, items))
        for index, (item, metadata) in enumerate(zip(items, all_metadata, strict=True)):
            names = {role: f"{role}/{index:06d}.png" for role in run.roles}
            for role, name in names.items():
                plan.files[f"{directory}/{name}"] = partial(item.encode_role, role)
            columns = {f"{role}_file_name": name for role, name in names.items()}
            rows.append(columns | {key: _escape_date(value) for key, value in metadata.items()})
        plan.files[f"{directory}/metadata.jsonl"] = partial(encode_json_lines, rows)
        plan.split_patterns[directory] = f"{directory}/**"
    return plan


def plan_webdataset(run: RunFrameDataset) -> ExportPlan:
    plan = _create_table_plan(run, "WebDataset shards.")
    for split, items in group_by_split(run, hub_names=True).items():
        for index, shard in enumerate(batched(enumerate(items), _FRAMES_PER_SHARD, strict=False)):
            plan.files[f"{split}-{index:06d}.tar"] = partial(_encode_shard, dict(shard))
        plan.split_patterns[_get_hub_split(split)] = f"{split}-*.tar"
    return plan


def _create_table_plan(run: RunFrameDataset, description: str) -> ExportPlan:
    """Create the plan of a tabular format, whose rows must all have the same columns and types."""
    plan = ExportPlan(" ".join([description, *(_ROLE_DESCRIPTIONS[role] for role in run.roles)]))
    if run.has_boxes:
        plan.description += " `boxes` is JSON, with left, top, right and bottom in pixels."
    if "rainy" not in run.roles:
        return plan
    if "mask" not in run.roles and any(name in sample.frames for _, sample, name in run.frames):
        plan.omissions.append(
            "Water masks and coverage are omitted, because ready-made pairs have none. "
            "To keep them, export one dataset or pass at a time."
        )
    if "clear" not in run.roles and run.dry_passes:
        plan.omissions.append(
            f"The dry pass {run.dry_passes[0]} is omitted, because it lacks some of the images. "
            "To keep it, export that pass alone."
        )
    return plan


def _get_table_metadata(item: ExportItem) -> dict[str, Any]:
    metadata = item.metadata
    if "mask" not in item.run.roles:
        del metadata["coverage"]
    for name in metadata.keys() & {"timestamp_s", "intrinsics"}:
        if not item.run.is_camera_field_complete(name):  # a split of nulls would change its type
            del metadata[name]
    if item.run.has_boxes:
        metadata["boxes"] = item.format_boxes()
    return metadata


def _escape_date(value: Any) -> Any:
    """Prefix a date string, which Arrow would otherwise parse as a timestamp in some splits."""
    is_date = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:+Z-]+)?", value)
    return f"_{value}" if is_date else value


def group_by_split(run: RunFrameDataset, *, hub_names: bool = False) -> dict[str, list[ExportItem]]:
    """Return the items by the file name of their split."""
    groups = defaultdict(list)
    for item in list_items(run):
        groups[str(item.sample.split)].append(item)
    named_groups: dict[str, list[ExportItem]] = {}
    used_names = {TRAIN, VAL, TEST, _get_hub_split(VAL)}
    for split, items in sorted(groups.items()):
        name = split
        if split not in (TRAIN, VAL, TEST):
            name = find_unused_name(re.sub(r"\W", "_", split), used_names)
            used_names.add(name.casefold())
            if hub_names and _HUB_KEYWORDS.search(name):
                name = name.upper()  # or `test_b` would be merged into `test`
        named_groups[name] = items
    return named_groups


def _get_hub_split(split: str) -> str:
    return "validation" if split == VAL else split


def encode_json_lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _encode_shard(items: dict[int, ExportItem]) -> Iterator[bytes]:
    """Yield a tar file in chunks. Its keys are indices, since a dot would end a key."""
    for index, item in items.items():
        members = {f"{role}.png": item.encode_role(role) for role in item.run.roles}
        members["json"] = encode_json_lines([_get_table_metadata(item)])
        for suffix, data in members.items():
            entry = tarfile.TarInfo(f"{index:08d}.{suffix}")
            entry.size = len(data)
            yield from (entry.tobuf(), data, bytes(-len(data) % tarfile.BLOCKSIZE))
    yield bytes(2 * tarfile.BLOCKSIZE)
