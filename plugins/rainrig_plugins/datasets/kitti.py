"""KITTI's object benchmark and raw recordings, as their archives unpack."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

from rainrig_core import Dataset, InputError, Intrinsics, PictureError, Sample, scan_directory
from rainrig_plugins.datasets.annotation_files import read_lines, translate_read_errors
from rainrig_plugins.datasets.dataset_tree import DatasetTree, Layout
from rainrig_plugins.datasets.directory_layouts import Split, has_directory
from rainrig_plugins.datasets.kitti_sample import (
    BOX_CLASSES,
    CAMERA_NUMBERS,
    Calibration,
    KittiSample,
)
from rainrig_plugins.datasets.views import View, Views, describe_missing_view

_DRIVE = "*_drive_*_sync"
_OBJECT_MARKERS = ("training/image_2", "testing/image_2")
_LAYOUT = Layout(
    "KITTI",
    (
        "training/image_2/*.png and training/label_2/*.txt",
        "or <date>/<date>_drive_<number>_sync/image_02/data/*.png",
    ),
    (*_OBJECT_MARKERS, f"{_DRIVE}/image_02"),
)
_FRAME_RATE_HZ = 10


class Kitti(Dataset):
    """KITTI: the object benchmark with boxes, or raw drives; both with two views and depth."""

    root_variable = "KITTI_DATASET"
    terms = "KITTI, by Geiger, Lenz, Stiller and Urtasun: CC BY-NC-SA 3.0."

    def __init__(
        self,
        *,
        root: Path,
        layout: Literal["object", "raw"] | None = None,
        splits: tuple[Split, ...] = ("train", "val"),
        views: Views = ("left",),
        unlabelled: bool = False,
    ) -> None:
        self._root, self._layout, self._splits = root, layout, splits
        self._views, self._unlabelled = list(dict.fromkeys(views)), unlabelled

    def samples(self) -> Iterator[Sample]:
        self.strays, self.notes, self.unused_files = [], [], {}
        tree = DatasetTree(self._root, _LAYOUT)
        drives = [path.parent for path in tree.find_all_directories(f"{_DRIVE}/image_02")]
        has_objects = bool(tree.find_all_directories(*_OBJECT_MARKERS))
        if drives and has_objects and not self._layout:
            raise InputError(
                f"{self._root} has both the object benchmark and raw drives. "
                "Set `layout: object` or `layout: raw`."
            )
        if not drives and not has_objects:
            raise tree.create_error("it has no directory training/image_2, and no drive")
        is_raw = self._layout == "raw" if self._layout else bool(drives)
        samples_by_view = {
            view: [
                sample
                for sample in (
                    self._list_drives(tree, drives, view)
                    if is_raw
                    else self._list_objects(tree, view)
                )
                if sample.split in (*self._splits, None)
            ]
            for view in self._views
        }
        samples = [sample for view in self._views for sample in samples_by_view[view]]
        needs_no_labels = self._unlabelled or is_raw or "left" not in self._views
        tree.require_labels(self, samples, unlabelled=needs_no_labels)
        if samples_by_view.get("right") == []:
            self.notes = [describe_missing_view("image_03" if is_raw else "image_3")]
        self.box_classes = BOX_CLASSES if any("boxes" in sample.files for sample in samples) else ()
        yield from samples

    def _list_objects(self, tree: DatasetTree, view: View) -> Iterator[Sample]:
        val_names = {
            name for path in tree.find_paths("ImageSets/val.txt") for _, name in read_lines(path)
        }
        for directory, split in (("training", "train"), ("testing", "test")):
            image_root = tree.find_directory(f"{directory}/image_{CAMERA_NUMBERS[view]}")
            if not image_root or (split == "test" and split not in self._splits):
                continue
            calibrations, scans, labels = (
                _index_files(tree.find_directory(f"{directory}/{name}"))
                for name in ("calib", "velodyne", "label_2")
            )
            if view != "left":
                labels = {}
            for path in tree.find_images(image_root):
                calibration = calibrations.get(path.stem)
                yield KittiSample(
                    tree.get_id(path),
                    "val" if split == "train" and path.stem in val_names else split,
                    # With no scene, near-duplicate frames of one drive are grouped.
                    f"{directory}/{path.stem}" if len(self._views) > 1 else None,
                    _collect_files(
                        image=path,
                        boxes=labels.pop(path.stem, None),
                        calibration=calibration,
                        laser_scan=calibration and scans.get(path.stem),
                    ),
                    sequence=f"{directory}/{path.stem}",
                    timestamp_s=0.0,
                    view=view,
                    intrinsics=self._read_intrinsics(calibration, view),
                )
            self.strays = [*self.strays, *labels.values()]

    def _list_drives(self, tree: DatasetTree, drives: list[Path], view: View) -> Iterator[Sample]:
        camera = f"image_0{CAMERA_NUMBERS[view]}"
        depth_roots = {
            path.parent.name: path for path in tree.find_all_directories(f"{_DRIVE}/proj_depth")
        }
        for drive in drives:
            calibration, laser_calibration = (
                _find_calibration(tree, drive, name) for name in ("cam_to_cam", "velo_to_cam")
            )
            intrinsics = self._read_intrinsics(calibration, view)
            timestamps_s = _read_timestamps(drive / "image_02/timestamps.txt")
            depth_root = depth_roots.get(drive.name)
            depth_maps = _index_files(depth_root and depth_root / "groundtruth" / camera)
            scans = _index_files(
                calibration and laser_calibration and drive / "velodyne_points/data"
            )
            # The depth benchmark has its own split.
            depth_split = depth_root and depth_root.parent.parent.name
            for path in tree.find_images(drive / camera / "data"):
                if not path.stem.isdecimal():
                    raise InputError(
                        f"{path} is not named by its frame number, as KITTI's images are."
                    )
                yield KittiSample(
                    tree.get_id(path),
                    str(depth_split) if depth_split in ("train", "val") else None,
                    drive.name,
                    _collect_files(
                        image=path,
                        depth=depth_maps.get(path.stem),
                        calibration=calibration,
                        laser_calibration=laser_calibration,
                        laser_scan=scans.get(path.stem),
                    ),
                    sequence=drive.name,
                    timestamp_s=timestamps_s.get(int(path.stem), int(path.stem) / _FRAME_RATE_HZ),
                    view=view,
                    intrinsics=intrinsics,
                )

    def _read_intrinsics(self, path: Path | None, view: View) -> Intrinsics | None:
        if path is None:
            return None
        try:
            return Calibration(path).get_intrinsics(view)
        except PictureError:
            self.unused_files = {**self.unused_files, path: "not a valid calibration file"}
            return None


def _find_calibration(tree: DatasetTree, drive: Path, name: str) -> Path | None:
    if (path := drive.parent / f"calib_{name}.txt").is_file():
        return path
    return next(iter(tree.find_paths(f"{drive.name.partition('_drive')[0]}/{path.name}")), None)


def _read_timestamps(path: Path) -> dict[int, float]:
    """Return the seconds since the first frame, by frame number. The file may be absent."""
    lines = read_lines(path) if path.exists() else []
    with translate_read_errors(path):
        times = [datetime.fromisoformat(line) for _, line in lines]
    return {
        line_number - 1: (time - times[0]).total_seconds()
        for (line_number, _), time in zip(lines, times, strict=True)
    }


def _index_files(directory: Path | None) -> dict[str, Path]:
    files = scan_directory(directory).files if directory and has_directory(directory) else []
    return {path.stem: path for path in files}


def _collect_files(**paths: Path | None) -> dict[str, Path]:
    return {role: path for role, path in paths.items() if path}
