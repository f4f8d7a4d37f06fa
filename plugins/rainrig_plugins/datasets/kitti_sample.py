"""Reading KITTI's calibration, label, depth and laser files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rainrig_core import DepthMap, Detections, Intrinsics, PictureError, Sample, read_image_header
from rainrig_plugins.datasets.annotation_files import read_lines, translate_read_errors
from rainrig_plugins.datasets.boxes import clip_boxes, describe_invalid_box
from rainrig_plugins.datasets.depth import (
    convert_to_metres,
    read_uint16_map,
    scatter_depths,
)
from rainrig_plugins.datasets.views import View

BOX_CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc")
CAMERA_NUMBERS: dict[View, int] = {"left": 2, "right": 3}

_LABEL_FIELD_COUNT = 15
_DEPTH_UNIT_M = 1 / 256


class Calibration:
    """The `key: values` lines of a calibration file. The two layouts name the keys differently."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = dict(line.partition(":")[::2] for _, line in read_lines(path))

    def get_matrix(self, shape: tuple[int, int], *keys: str) -> NDArray[np.float64]:
        """Return the matrix under the first of `keys` that the file has."""
        key = next(filter(self._values.__contains__, keys), None)
        if key is None:
            raise PictureError(f"{self._path} has no line {' or '.join(keys)}.")
        try:
            return np.asarray_chkfinite(self._values[key].split(), np.float64).reshape(shape)
        except ValueError:
            count = shape[0] * shape[1]
            raise PictureError(f"{self._path}: {key} must have {count} numbers.") from None

    def get_projection(self, view: View) -> NDArray[np.float64]:
        number = CAMERA_NUMBERS[view]
        return self.get_matrix((3, 4), f"P{number}", f"P_rect_0{number}")

    def get_intrinsics(self, view: View) -> Intrinsics:
        return Intrinsics(*self.get_projection(view)[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())


@dataclass(frozen=True)
class KittiSample(Sample):
    def load_boxes(self) -> Detections | None:
        if not (path := self.files.get("boxes")):
            return None
        size = read_image_header(self.files["image"]).size
        boxes, names, crowd_flags = [], [], []
        for line_number, line in read_lines(path):
            try:
                category, box = _parse_label(line, size)
            except ValueError as error:
                raise PictureError(f"{path}, line {line_number}: {error}.") from None
            # Objects of any class may be unlabelled in a DontCare region.
            for name in BOX_CLASSES if category == "DontCare" else [category]:
                boxes.append(box)
                names.append(name)
                crowd_flags.append(category == "DontCare")
        return clip_boxes(Detections(boxes, names, is_crowd=crowd_flags), size)

    def load_depth(self) -> DepthMap | None:
        if path := self.files.get("depth"):
            values = read_uint16_map(path, self.files["image"])
            return convert_to_metres(values, _DEPTH_UNIT_M, path)
        return self._project_scan() if "laser_scan" in self.files else None

    def _project_scan(self) -> DepthMap:
        calibration, path = Calibration(self.files["calibration"]), self.files["laser_scan"]
        if "laser_calibration" in self.files:
            laser = Calibration(self.files["laser_calibration"])
            to_camera = np.hstack([laser.get_matrix((3, 3), "R"), laser.get_matrix((3, 1), "T")])
        else:
            to_camera = calibration.get_matrix((3, 4), "Tr_velo_to_cam")
        to_rectified = calibration.get_matrix((3, 3), "R0_rect", "R_rect_00") @ to_camera
        to_image = calibration.get_projection(self.view or "left") @ np.vstack(
            [to_rectified, [0, 0, 0, 1]]
        )
        with translate_read_errors(path):
            points = np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]  # the fourth is reflectance
        projected = points @ to_image[:, :3].T + to_image[:, 3]
        x, y, depths_m = projected[projected[:, 2] > 0].T
        width, height = read_image_header(self.files["image"]).size
        depth_m = scatter_depths(y / depths_m, x / depths_m, depths_m, (height, width))
        return convert_to_metres(depth_m, 1, path)


def _parse_label(line: str, size: tuple[int, int]) -> tuple[str, list[float]]:
    fields = line.split()
    if len(fields) != _LABEL_FIELD_COUNT:
        raise ValueError(f"expected {_LABEL_FIELD_COUNT} values, but found {len(fields)}")
    if fields[0] not in (*BOX_CLASSES, "DontCare"):
        raise ValueError(f"the type '{fields[0]}' is unknown")
    box = [float(field) for field in fields[4:8]]
    if problem := describe_invalid_box(box, size):
        raise ValueError(problem)
    return fields[0], box
