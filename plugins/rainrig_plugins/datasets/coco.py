"""Datasets with boxes in COCO's JSON format."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import ConfigDict, Field, FiniteFloat, TypeAdapter, with_config

from rainrig_core import Dataset, Detections, InputError, PictureError, Sample, read_image_header
from rainrig_plugins.datasets.annotation_files import (
    read_json,
    translate_read_errors,
    validate_document,
)
from rainrig_plugins.datasets.boxes import (
    BoxSample,
    clip_boxes,
    describe_invalid_box,
    report_invalid_entries,
    rotate_boxes_upright,
)
from rainrig_plugins.datasets.coco_images import ImageIndex
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split, find_split

BoxOrientation = Literal["upright", "stored"]

_LAYOUT = Layout(
    "COCO",
    (
        "annotations/instances_<split>.json and <split>/*.jpg",
        "or <split>/_annotations.coco.json beside the images",
        "or another JSON file with `images`, `annotations` and `categories`",
    ),
    ("annotations/instances_*.json",),
    ("*.json",),
)
_NO_IMAGES_REASON = (
    "an annotation file with no image in its split; if they are elsewhere, give it as `annotations`"
)
_SEARCH_PATTERNS = ("instances_*.json", "*.coco.json", "annotations/*.json", "*.json", "*/*.json")


class _Image(TypedDict):
    id: str
    file_name: str
    width: Annotated[int, Field(gt=0)]
    height: Annotated[int, Field(gt=0)]


class _Annotation(TypedDict):
    id: NotRequired[str]
    image_id: str
    category_id: str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    area: NotRequired[Annotated[FiniteFloat, Field(ge=0)] | None]
    iscrowd: NotRequired[bool | None]


class _Category(TypedDict):
    id: str
    name: str


@with_config(ConfigDict(coerce_numbers_to_str=True))  # tools write ids as numbers or as strings
class _Document(TypedDict):
    info: NotRequired[object]
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_DOCUMENT_ADAPTER = TypeAdapter(_Document)


@dataclass(frozen=True)
class CocoSample(BoxSample):
    detections: Detections = field(default_factory=Detections)
    annotated_size: tuple[int, int] = (0, 0)
    box_orientation: BoxOrientation | None = None

    def load_boxes(self) -> Detections:
        """COCO doesn't say whether boxes follow EXIF orientation, but the stated size may."""
        path = self.files["image"]
        size, orientation = read_image_header(path)
        sizes = {"upright": size, "stored": size[::-1] if orientation >= 5 else size}
        candidates = [name for name in sizes if sizes[name] == self.annotated_size]
        if self.box_orientation:
            candidates = [name for name in candidates if name == self.box_orientation]
        if not candidates:
            raise PictureError(
                "{} is {}x{}, but its entry in {} says {}x{}.".format(
                    path,
                    *sizes[self.box_orientation or "upright"],
                    self.files["boxes"],
                    *self.annotated_size,
                )
            )
        if len(candidates) > 1 and orientation != 1 and self.detections:
            raise PictureError(
                f"{path} has the EXIF orientation {orientation}, and {self.files['boxes']} does "
                "not show whether its boxes follow it. Set `box_orientation: upright` if the "
                "annotation tool showed the image upright, or else `box_orientation: stored`."
            )
        if candidates == ["stored"]:
            return rotate_boxes_upright(self.detections, path)
        return self.detections


class CocoDataset(Dataset):
    """Images with boxes in COCO's JSON format, as COCO and annotation tools lay them out."""

    root_variable = "COCO_DATASET"

    def __init__(
        self,
        *,
        root: Path,
        annotations: Path | None = None,
        splits: tuple[Split, ...] = ("train", "val", "test"),
        box_orientation: BoxOrientation | None = None,
        skip_invalid: bool = False,
        terms: str = Dataset.terms,
    ) -> None:
        self._root, self._annotation_path, self._splits = root, annotations, splits
        self._box_orientation, self._skip_invalid = box_orientation, skip_invalid
        self.terms = terms
        self._sample_ids: dict[Path, dict[str, str]] = {}
        """By annotation file, the sample id for each of its image ids."""

    def samples(self) -> Iterator[Sample]:
        tree = DatasetTree(
            self._root, replace(_LAYOUT, markers=()) if self._annotation_path else _LAYOUT
        )
        index = ImageIndex(tree)
        self.unused_files, self.box_classes = {}, []
        samples: dict[str, Sample] = {}
        problems: dict[Path, str] = {}
        for path, split, document in self._read_documents(tree, index):
            names = (
                {image["id"]: image["file_name"] for image in document["images"]}
                if document
                else {}
            )
            if not document or not (image_paths := index.locate_images(path, split, names)):
                self.unused_files[path] = _NO_IMAGES_REASON
                continue
            self._sample_ids[path] = {key: tree.get_id(image_paths[key]) for key in image_paths}
            for sample in self._create_samples(tree, path, split, document, image_paths, problems):
                if not self._annotation_path and sample.split not in (*self._splits, None):
                    continue
                if (other := samples.setdefault(sample.id, sample)) is not sample:
                    raise InputError(
                        f"{sample.files['image']} is listed in both {other.files['boxes']} and "
                        f"{path}. Remove one entry, or select one file with `annotations`."
                    )
        report_invalid_entries(self, problems, skip_invalid=self._skip_invalid)
        if not samples:
            files = ", ".join(path.name for path in self.unused_files)
            raise tree.create_error(
                f"it has none of the images that {files} lists"
                if files
                else f"it has no COCO annotations for the splits {', '.join(self._splits)}"
            )
        yield from (samples[sample_id] for sample_id in sorted(samples))

    def filter_image_lists(self, sample_ids: Collection[str]) -> Mapping[Path, bytes]:
        return {
            path: _filter_document(path, {key for key in ids if ids[key] in sample_ids})
            for path, ids in self._sample_ids.items()
        }

    def _read_documents(
        self, tree: DatasetTree, index: ImageIndex
    ) -> Iterator[tuple[Path, str | None, _Document | None]]:
        """Yield each annotation file's path, its split, and its content unless it has no image."""
        if path := self._annotation_path:
            yield path, None, validate_document(_DOCUMENT_ADAPTER, read_json(path), path)
            return
        for pattern in _SEARCH_PATTERNS:
            has_match = False
            for path in tree.find_paths(pattern):
                split = find_split(tree.get_id(path))
                if split not in (*self._splits, None):
                    has_match = True
                elif not index.list_directories(path, split):
                    has_match = True
                    yield path, split, None  # not parsed, since COCO's train file has 470 MB
                elif isinstance(document := read_json(path), dict) and (
                    len(document.keys() & {"images", "annotations", "categories"}) > 1
                ):
                    has_match = True
                    yield path, split, validate_document(_DOCUMENT_ADAPTER, document, path)
            if has_match:
                return

    def _create_samples(
        self,
        tree: DatasetTree,
        path: Path,
        default_split: str | None,
        document: _Document,
        image_paths: dict[str, Path],
        problems: dict[Path, str],
    ) -> Iterator[Sample]:
        """Yield the valid samples of the annotation file `path`; add the rest to `problems`."""
        for key in ("images", "categories"):
            counts = Counter(entry["id"] for entry in document[key])
            if duplicate := next((id for id, count in counts.items() if count > 1), None):
                raise InputError(f"{path}: several entries of `{key}` have the id {duplicate}.")
        class_names = {entry["id"]: entry["name"].strip() for entry in document["categories"]}
        self.box_classes = list(dict.fromkeys([*self.box_classes, *class_names.values()]))
        entries: dict[str, list[tuple[int, _Annotation]]] = {
            image["id"]: [] for image in document["images"]
        }
        for index, annotation in enumerate(document["annotations"]):
            if (image_id := annotation["image_id"]) in entries:
                entries[image_id].append((index, annotation))
            else:
                entry = _name_annotation(index, annotation)
                problems.setdefault(path, f"{path}: {entry}: no image has the id {image_id}")
        file_split, info = find_split(path.stem), document.get("info")
        # Label Studio's boxes are upright, but it states the size of the pixels as stored.
        is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
        orientation = self._box_orientation or ("upright" if is_label_studio else None)
        for index, image in enumerate(document["images"]):
            size, image_path = (image["width"], image["height"]), image_paths.get(image["id"])
            try:
                if not image_path:
                    raise ValueError(
                        f"images[{index}] (id {image['id']}): "
                        f"the file {image['file_name']} is missing"
                    )
                if is_label_studio and read_image_header(image_path).size == size[::-1]:
                    size = size[::-1]
                detections = _create_detections(entries[image["id"]], class_names, size)
            except (ValueError, PictureError) as error:
                problems[image_path or tree.root / image["file_name"]] = f"{path}: {error}"
                continue
            sample_id = tree.get_id(image_path)
            split = file_split or find_split(tree.get_id(image_path.parent)) or default_split
            files = {"image": image_path, "boxes": path}
            yield CocoSample(sample_id, split, None, files, detections, size, orientation)


def _filter_document(path: Path, image_ids: set[str]) -> bytes:
    """Return the annotation file `path` with only the entries of `image_ids`, polygons included."""
    with translate_read_errors(path):
        document = json.loads(content := path.read_bytes())
    if len(image_ids) == len(document["images"]):
        return content
    for key, id_key in (("images", "id"), ("annotations", "image_id")):
        document[key] = [entry for entry in document[key] if str(entry[id_key]) in image_ids]
    return json.dumps(document).encode()


def _name_annotation(index: int, annotation: _Annotation) -> str:
    return f"annotations[{index}]" + (f" (id {annotation['id']})" if "id" in annotation else "")


def _create_detections(
    entries: list[tuple[int, _Annotation]], class_names: dict[str, str], size: tuple[int, int]
) -> Detections:
    boxes, names, crowd_flags, areas = [], [], [], []
    for index, annotation in entries:
        left, top, width, height = annotation["bbox"]
        boxes.append((left, top, left + width, top + height))
        problem = describe_invalid_box(boxes[-1], size)
        if annotation["category_id"] not in class_names:
            problem = f"no category has the id {annotation['category_id']}"
        if problem:
            raise ValueError(f"{_name_annotation(index, annotation)}: {problem}")
        names.append(class_names[annotation["category_id"]])
        crowd_flags.append(bool(annotation.get("iscrowd")))
        areas.append(width * height if (area := annotation.get("area")) is None else area)
    return clip_boxes(Detections(boxes, names, None, crowd_flags, areas), size)
