"""The label sets of well-known datasets."""

from dataclasses import replace

from rainrig_core.interfaces.labels import VOID, LabelSet

_TO_CAMVID = {
    "road": "road",
    "sidewalk": "pavement",
    "fence": "fence",
    "pole": "pole",
    "vegetation": "tree",
    "terrain": "tree",
    "sky": "sky",
    "person": "pedestrian",
    **dict.fromkeys(["building", "wall"], "building"),
    **dict.fromkeys(["traffic light", "traffic sign"], "sign"),
    **dict.fromkeys(["car", "truck", "bus", "train"], "car"),
    **dict.fromkeys(["rider", "motorcycle", "bicycle"], "bicyclist"),
}

CITYSCAPES = LabelSet(
    "cityscapes",
    {
        "road": (128, 64, 128),
        "sidewalk": (244, 35, 232),
        "building": (70, 70, 70),
        "wall": (102, 102, 156),
        "fence": (190, 153, 153),
        "pole": (153, 153, 153),
        "traffic light": (250, 170, 30),
        "traffic sign": (220, 220, 0),
        "vegetation": (107, 142, 35),
        "terrain": (152, 251, 152),
        "sky": (70, 130, 180),
        "person": (220, 20, 60),
        "rider": (255, 0, 0),
        "car": (0, 0, 142),
        "truck": (0, 0, 70),
        "bus": (0, 60, 100),
        "train": (0, 80, 100),
        "motorcycle": (0, 0, 230),
        "bicycle": (119, 11, 32),
    },
    {"camvid": _TO_CAMVID},
)
"""The 19 evaluated classes of Cityscapes (Cordts et al.), by train id."""

_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
CITYSCAPES_LABEL_IDS = replace(
    CITYSCAPES,
    name="cityscapes_label_ids",
    stored_ids=dict.fromkeys([*range(34), VOID], VOID)
    | {label_id: train_id for train_id, label_id in enumerate(_LABEL_IDS)},
)
"""The same classes, as `labelIds` files number them. The other 15 ids are void."""

BDD100K = replace(CITYSCAPES, name="bdd100k")

CAMVID = LabelSet(
    "camvid",
    {
        "sky": (128, 128, 128),
        "building": (128, 0, 0),
        "pole": (192, 192, 128),
        "road": (128, 64, 128),
        "pavement": (60, 40, 222),
        "tree": (128, 128, 0),
        "sign": (192, 128, 128),
        "fence": (64, 64, 128),
        "car": (64, 0, 128),
        "pedestrian": (64, 64, 0),
        "bicyclist": (0, 128, 192),
    },
    stored_ids={number: number for number in range(11)} | {11: VOID, VOID: VOID},
)
"""The 11 classes that Kendall et al. made of CamVid's."""

RAIDAR = LabelSet(
    "raidar",
    {
        **CITYSCAPES.classes,
        "dynamic": (111, 74, 0),
        "ground": (81, 0, 81),
        "parking": (250, 170, 160),
        "rail track": (230, 150, 140),
        "guard rail": (180, 165, 180),
        "bridge": (150, 100, 100),
        "tunnel": (150, 120, 90),
        "caravan": (0, 0, 90),
        "trailer": (0, 0, 110),
    },
    {
        label_set.name: {name: name for name in CITYSCAPES.classes}
        for label_set in (CITYSCAPES, CITYSCAPES_LABEL_IDS, BDD100K)
    },
)
"""Cityscapes' 29 colours. Black is void; pole groups and licence plates have none of their own."""

LABEL_SETS = {
    label_set.name: label_set
    for label_set in (CITYSCAPES, CITYSCAPES_LABEL_IDS, BDD100K, CAMVID, RAIDAR)
}
