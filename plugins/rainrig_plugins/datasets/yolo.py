"""Datasets with boxes in YOLO's text format."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rainrig_core import (
    Dataset,
    Detections,
    InputError,
    PictureError,
    Sample,
    find_pictures,
    read_image_header,
)
from rainrig_plugins.datasets.annotation_files import read_lines, read_text, validate_document
from rainrig_plugins.datasets.boxes import (
    BoxSample,
    clip_boxes,
    describe_invalid_box,
    report_invalid_entries,
)
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split, find_split

_CLASS_FILES = ("classes.txt", "*.names", "labels/classes.txt")
_LAYOUT = Layout(
    "YOLO",
    (
        "data.yaml with `names`, or classes.txt",
        "images/<split>/*.jpg and labels/<split>/*.txt",
        "or <split>/images/*.jpg and <split>/labels/*.txt",
        "or each .txt file beside its image",
    ),
    ("data.yaml", "images/*", "labels/*"),
    (*_CLASS_FILES, "*.txt"),
)
_MAX_OVERSHOOT = 0.01  # of the image's size, as in Ultralytics' loader

_Sources = list[str] | str | None


class _Config(BaseModel, coerce_numbers_to_str=True):
    """Ultralytics' dataset file. Each split is given as directories, or as lists of images."""

    names: list[str] | dict[int, str]
    path: str | None = None
    train: _Sources = None
    val: Annotated[_Sources, Field(validation_alias=AliasChoices("val", "validation"))] = None
    test: _Sources = None
    kpt_shape: tuple[int, int] | None = None


@dataclass(frozen=True)
class YoloSample(BoxSample):
    relative_boxes: Detections | None = None
    """In fractions of the upright image's size, which is how Ultralytics and OpenCV read them."""

    def load_boxes(self) -> Detections | None:
        if not self.relative_boxes:
            return self.relative_boxes
        return self.relative_boxes.scale_boxes(*read_image_header(self.files["image"]).size)


class YoloDataset(Dataset):
    """Images with one text file of boxes each, as Ultralytics, Darknet and Roboflow have them."""

    def __init__(
        self,
        *,
        root: Path,
        config: Path | None = None,
        classes: tuple[str, ...] = (),
        splits: tuple[Split, ...] = ("train", "val", "test"),
        skip_invalid: bool = False,
        terms: str = Dataset.terms,
    ) -> None:
        self._root, self._classes, self._splits = root, classes, splits
        self._config_path, self._skip_invalid, self.terms = config, skip_invalid, terms
        self._image_lists: dict[Path, list[tuple[str, str]]] = {}
        """By list of images, each line whose image exists, with that image's sample id."""

    def samples(self) -> Iterator[Sample]:
        tree = DatasetTree(self._root, _LAYOUT)
        config, directory = self._read_config(tree)
        names = config.names if isinstance(config.names, dict) else dict(enumerate(config.names))
        self.box_classes = list(dict.fromkeys(names[class_id] for class_id in sorted(names)))
        all_images = tree.find_images(tree.root)
        problems: dict[Path, str] = {}
        splits = self._assign_splits(tree, config, directory, all_images, problems)
        self.unused_files = {
            path: "in no split of the dataset's YAML file"
            for path in all_images
            if path not in splits
        }
        splits = {path: split for path, split in splits.items() if split in (*self._splits, None)}
        if not splits:
            raise tree.create_error(f"it has no image in the splits {', '.join(self._splits)}")
        label_paths = _pair_labels(tree, all_images, splits, problems)
        labelled_splits = {splits[path] for path in label_paths}
        if not labelled_splits:
            raise tree.create_error(f"none of its {len(splits):,} images has a label file")
        samples = []
        for path, split in splits.items():
            files = {"image": path}
            # An image with no label file is a background image, unless its split has no labels.
            boxes = Detections() if split in labelled_splits else None
            if path in label_paths:
                files["boxes"] = label_paths[path]
                try:
                    boxes = _read_labels(files["boxes"], names, config.kpt_shape)
                except PictureError as error:
                    problems[path] = str(error)
                    continue
            samples.append(YoloSample(tree.get_id(path), split, None, files, boxes))
        report_invalid_entries(self, problems, skip_invalid=self._skip_invalid)
        yield from samples

    def filter_image_lists(self, sample_ids: Collection[str]) -> Mapping[Path, bytes]:
        return {
            path: "".join(f"{line}\n" for line, id in entries if id in sample_ids).encode()
            for path, entries in self._image_lists.items()
            if len(read_lines(path)) > sum(id in sample_ids for _, id in entries)
        }

    def _assign_splits(
        self,
        tree: DatasetTree,
        config: _Config,
        directory: Path,
        images: list[Path],
        problems: dict[Path, str],
    ) -> dict[Path, str | None]:
        """Return the images that `config` selects, each with the first split that lists it."""
        splits: dict[Path, str | None] = {}
        for split, sources in (("train", config.train), ("val", config.val), ("test", config.test)):
            for source in [sources] if isinstance(sources, str) else sources or ():
                path = _resolve_path(directory, f"{config.path or '.'}/{source}")
                if path is None:
                    continue  # exports list a test split that they don't have
                if path.is_dir():
                    splits = dict.fromkeys(tree.find_images(path), split) | splits
                    continue
                entries = self._image_lists[path] = []
                for line_number, line in read_lines(path):
                    image_path = _resolve_path(path.parent, line) or _resolve_path(directory, line)
                    if image_path:
                        splits.setdefault(image_path, split)
                        entries.append((line, tree.get_id(image_path)))
                    elif split in self._splits:
                        problems[directory / line] = (
                            f"{path}, line {line_number}: the image {line} is missing"
                        )
        if not splits:
            return {path: find_split(tree.get_id(path.parent)) for path in images}
        return {path: splits[path] for path in images if path in splits}

    def _read_config(self, tree: DatasetTree) -> tuple[_Config, Path]:
        """Return the class names and splits, and the directory that their paths start from."""
        if path := self._config_path:
            return self._parse_config(path), tree.root
        paths = tree.find_paths("data.yaml") or tree.find_paths("*.y*ml")
        paths = [path for path in paths if path.name == "data.yaml" or "names" in _read_yaml(path)]
        if len(paths) > 1:
            raise InputError(
                f"Both {paths[0]} and {paths[1]} describe a dataset. Select one with `config`."
            )
        if paths:
            return self._parse_config(paths[0]), paths[0].parent
        if self._classes:
            return _Config(names=list(self._classes)), tree.root
        for pattern in _CLASS_FILES:
            for path in tree.find_paths(pattern):
                return _Config(names=[line for _, line in read_lines(path)]), tree.root
        raise tree.create_error("no file names its classes; set `config` or `classes`")

    def _parse_config(self, path: Path) -> _Config:
        document = _read_yaml(path) | ({"names": self._classes} if self._classes else {})
        return validate_document(TypeAdapter(_Config), document, path)


def _read_yaml(path: Path) -> dict[str, object]:
    try:
        document = YAML(typ="safe").load(read_text(path))
    except YAMLError as error:
        raise InputError(f"Can't read {path}: {error}") from error
    return document if isinstance(document, dict) else {}


def _resolve_path(directory: Path, text: str) -> Path | None:
    """Return the longest end of the path `text` that exists in `directory`.

    Such paths often start at a directory on their author's machine, or with `../`.
    """
    parts = [part for part in normpath(text.replace("\\", "/")).split("/") if part != ".."]
    split = find_split("/".join(parts[-2:]))  # a missing `val/images` must not become `images`
    ends = ("/".join(parts[start:]) for start in range(len(parts)))
    candidates = (directory / end for end in ends if not split or find_split(end) == split)
    return next(filter(Path.exists, candidates), None)


def _pair_labels(
    tree: DatasetTree,
    all_images: list[Path],
    splits: dict[Path, str | None],
    problems: dict[Path, str],
) -> dict[Path, Path]:
    """Return the label file of each image that has one; add files with no image to `problems`."""

    def get_label_id(image_path: Path) -> str:
        file_id = f"/{tree.get_id(image_path)}".rpartition(".")[0]
        return "/labels/".join(file_id.rsplit("/images/", 1))

    text_paths = {
        f"/{tree.get_id(path)}"[:-4]: path for path in find_pictures(tree.root, (".txt",))
    }
    label_paths = {
        path: label_path
        for path in splits
        if (
            label_path := text_paths.get(get_label_id(path))
            or text_paths.get(f"/{tree.get_id(path)}".rpartition(".")[0])
        )
    }
    expected_ids = set(map(get_label_id, all_images))
    label_directories = {path.parent for path in label_paths.values()}
    for file_id, path in text_paths.items():
        is_label = "/labels/" in file_id and path.name != "classes.txt"
        if is_label and file_id not in expected_ids and path.parent in label_directories:
            problems[path] = f"{path}: there is no image named {path.stem}"
    return label_paths


def _read_labels(
    path: Path, names: dict[int, str], keypoint_shape: tuple[int, int] | None
) -> Detections:
    boxes, class_names = [], []
    for line_number, line in read_lines(path):
        try:
            class_id, *values = map(float, line.split())
            if class_id not in names:
                raise ValueError(f"no class has the id {class_id:g}")
            boxes.append(_parse_box(values[:4] if keypoint_shape else values))
        except ValueError as error:
            raise PictureError(f"{path}, line {line_number}: {error}.") from None
        class_names.append(names[int(class_id)])
    return clip_boxes(Detections(boxes, class_names), (1, 1))


def _parse_box(values: Sequence[float]) -> tuple[float, float, float, float]:
    """Return the corners of a box given by its centre and size, or of a polygon's bounding box."""
    if len(values) == 4:
        x, y, width, height = values
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(
            f"expected a class id and then 4 numbers or a polygon, but found {len(values)} numbers"
        )
    if problem := describe_invalid_box(box, (1, 1), _MAX_OVERSHOOT):
        raise ValueError(f"{problem}; coordinates are fractions of the image's size")
    return box
