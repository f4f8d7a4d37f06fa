"""Reading Cityscapes' instances, disparity and camera files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, PositiveFloat, TypeAdapter
from scipy.ndimage import find_objects

from rainrig_core import DepthMap, Detections, Intrinsics
from rainrig_plugins.datasets.annotation_files import read_json, validate_document
from rainrig_plugins.datasets.depth import (
    convert_to_metres,
    read_uint16_map,
    scatter_depths,
)
from rainrig_plugins.datasets.masks import LabelledSample

INSTANCE_CLASSES = {
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
"""By label id. An instance's id is 1000 times that plus a number; a group has the label id."""


class _Extrinsic(BaseModel):
    baseline: PositiveFloat


class _Intrinsic(BaseModel):
    fx: PositiveFloat
    fy: PositiveFloat
    u0: FiniteFloat
    v0: FiniteFloat


class _CameraFile(BaseModel):
    extrinsic: _Extrinsic
    intrinsic: _Intrinsic


_CAMERA_ADAPTER = TypeAdapter(_CameraFile)


def read_camera(path: Path) -> tuple[Intrinsics, float]:
    """Return the intrinsics, which both rectified views share, and the baseline in metres."""
    camera = validate_document(_CAMERA_ADAPTER, read_json(path), path)
    return Intrinsics(*camera.intrinsic.model_dump().values()), camera.extrinsic.baseline


@dataclass(frozen=True)
class CityscapesSample(LabelledSample):
    def load_boxes(self) -> Detections | None:
        if "instances" not in self.files or self.split == "test":
            return None
        instance_ids = read_uint16_map(self.files["instances"], self.files["image"])
        pixel_counts, extents = np.bincount(instance_ids.ravel()), find_objects(instance_ids)
        names = {
            instance_id: name
            for instance_id in np.flatnonzero(pixel_counts).tolist()
            if (name := INSTANCE_CLASSES.get(instance_id // 1000 or instance_id))
        }
        slices = filter(None, (extents[instance_id - 1] for instance_id in names))
        return Detections(
            [(columns.start, rows.start, columns.stop, rows.stop) for rows, columns in slices],
            list(names.values()),
            is_crowd=[instance_id < 1000 for instance_id in names],
            areas=pixel_counts[list(names)],
        )

    def load_depth(self) -> DepthMap | None:
        if not {"disparity", "camera"} <= self.files.keys():
            return None
        intrinsics, baseline_m = read_camera(self.files["camera"])
        path = self.files["disparity"]
        # A stored 0 is an invalid measurement, and 1 is a disparity of 0.
        disparity_px = (read_uint16_map(path, self.files["image"]) - np.float32(1)) / 256
        disparity_px[disparity_px <= 0] = np.nan
        depth_m = convert_to_metres(1 / disparity_px, intrinsics.fx * baseline_m, path)
        if self.view != "right":
            return depth_m
        rows, columns = np.ogrid[: depth_m.shape[0], : depth_m.shape[1]]
        return scatter_depths(rows, columns - disparity_px, depth_m, depth_m.shape)
