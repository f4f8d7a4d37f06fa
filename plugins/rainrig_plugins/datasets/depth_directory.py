"""The depth maps of the `folder` dataset."""

import re
from dataclasses import dataclass
from pathlib import Path

from rainrig_core import DepthMap, PictureError, find_pictures, pair_files
from rainrig_plugins.datasets.annotation_files import read_array, require_image_shape
from rainrig_plugins.datasets.depth import convert_to_metres
from rainrig_plugins.datasets.directory_layouts import (
    IMAGE_DIRECTORIES,
    get_relative_id,
    require_directory,
)
from rainrig_plugins.datasets.masks import LabelledSample

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".pfm", ".npy")

_ROLE = re.compile(
    rf"(?<![^/])({'|'.join(IMAGE_DIRECTORIES)}|depths?)/|[_-](depth|rgb)(?=\.\w+$)", re.IGNORECASE
)


@dataclass(frozen=True)
class DepthFormat:
    unit_m: float | None
    range_m: tuple[float, float]

    def read_depth(self, path: Path, image_path: Path) -> DepthMap:
        values = read_array(path)
        if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):  # as networks save them
            values = values.squeeze(0 if values.shape[0] == 1 else 2)
        require_image_shape(values, path, image_path)
        if values.dtype.kind not in "fiu":
            raise PictureError(f"{path} has {values.dtype} values, which are not depths.")
        if values.dtype.kind != "f" and self.unit_m is None:
            raise PictureError(
                f"{path} has {values.dtype} values, whose unit is unknown. Set `depth_unit_m`: "
                "0.001 for millimetres, 0.01 for centimetres, or 0.00390625 for KITTI's format."
            )
        advice = " Set `depth_unit_m` or, if the depths are right, widen `depth_range_m`."
        return convert_to_metres(values, self.unit_m or 1, path, self.range_m, advice)


@dataclass(frozen=True)
class DepthSample(LabelledSample):
    depth_format: DepthFormat | None = None

    def load_depth(self) -> DepthMap | None:
        if self.depth_format is None or "depth" not in self.files:
            return None
        return self.depth_format.read_depth(self.files["depth"], self.files["image"])


def list_depth_maps(image_root: Path, depth_root: Path) -> list[Path]:
    """List the files below `depth_root`. If the images are there too, their paths say `depth`."""
    paths = find_pictures(require_directory(depth_root, ".", "the depth maps"), DEPTH_SUFFIXES)
    if image_root.is_relative_to(depth_root):
        return [path for path in paths if "depth" in get_relative_id(depth_root, path).lower()]
    return paths


def pair_depth_maps(
    image_root: Path, image_paths: list[Path], depth_root: Path, depth_paths: list[Path]
) -> dict[Path, Path]:
    """Pair by name, ignoring directories and endings that only name a role, such as `rgb`."""

    def remove_roles(root: Path, paths: list[Path], side: str) -> dict[Path, Path]:
        return {Path(side, _ROLE.sub("", get_relative_id(root, path))): path for path in paths}

    images = remove_roles(image_root, image_paths, "images")
    depth_maps = remove_roles(depth_root, depth_paths, "depth")
    pairing = pair_files(Path("images"), list(images), Path("depth"), list(depth_maps))
    return {images[image]: depth_maps[depth_map] for image, depth_map in pairing.pairs}
