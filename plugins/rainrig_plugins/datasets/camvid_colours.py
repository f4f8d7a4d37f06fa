"""CamVid's 32 original colours, grouped into the 11 classes that Kendall et al. made of them."""

from dataclasses import dataclass

import numpy as np

from rainrig_core import VOID, Image, PictureError, Sample, find_label_set
from rainrig_plugins.datasets.annotation_files import read_array

CAMVID = find_label_set("camvid")

_COLOURS_BY_CLASS = {
    "sky": [(128, 128, 128)],
    # building, bridge, wall, tunnel, archway
    "building": [(128, 0, 0), (0, 128, 64), (64, 192, 0), (64, 0, 64), (192, 0, 128)],
    "pole": [(192, 192, 128), (0, 0, 64)],  # pole, traffic cone
    "road": [(128, 64, 128), (128, 0, 192), (192, 0, 64)],  # road, two kinds of lane marking
    "pavement": [(0, 0, 192), (64, 192, 128), (128, 128, 192)],  # sidewalk, parking block, shoulder
    "tree": [(128, 128, 0), (192, 192, 0)],  # tree, other vegetation
    "sign": [(192, 128, 128), (128, 128, 64), (0, 64, 64)],  # sign, text, traffic light
    "fence": [(64, 64, 128)],
    # car, pickup, truck or bus, train, other moving object
    "car": [(64, 0, 128), (64, 128, 192), (192, 128, 192), (192, 64, 128), (128, 64, 64)],
    # pedestrian, child, pram, animal
    "pedestrian": [(64, 64, 0), (192, 128, 64), (64, 0, 192), (64, 128, 64)],
    "bicyclist": [(0, 128, 192), (192, 0, 192)],  # bicyclist, motorcycle
}
_UNKNOWN = VOID - 1
# The published Seq05VD_f02610_L.png has 175 antialiased pixels, which become void.
_MAX_UNKNOWN_FRACTION = 0.001


def _build_lookup_table() -> Image:
    """Return the class ids by red, green and blue, which are all multiples of 64."""
    table = np.full((4, 4, 4), _UNKNOWN, np.uint8)
    table[0, 0, 0] = VOID
    for name, colours in _COLOURS_BY_CLASS.items():
        table[*(np.array(colours).T // 64)] = CAMVID.get_class_id(name)
    return table


_CLASS_IDS = _build_lookup_table()


@dataclass(frozen=True)
class CamVidColourSample(Sample):
    def labels(self) -> Image:
        values = read_array(path := self.files["labels"])
        if values.ndim != 3 or values.dtype != np.uint8:
            raise PictureError(f"{path} is not an 8-bit colour image, as CamVid's masks are.")
        blue, green, red = np.moveaxis(values[..., :3], 2, 0)
        ids: Image = _CLASS_IDS[red // 64, green // 64, blue // 64]
        is_unknown = (ids == _UNKNOWN) | ((red | green | blue) % 64 != 0)
        if is_unknown.mean() > _MAX_UNKNOWN_FRACTION:
            colour = tuple(values[is_unknown][0, 2::-1].tolist())
            raise PictureError(f"{path} holds the colour {colour}, which is not among CamVid's 32.")
        ids[is_unknown] = VOID
        return ids
