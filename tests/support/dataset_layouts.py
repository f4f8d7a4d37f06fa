"""Small synthetic datasets in the directory layouts of public datasets."""

import json

import cv2
import numpy as np

from rainrig_core import CITYSCAPES, Rain, find_label_set
from rainrig_core.simulation.streets import draw_street
from tests.support import write_file

SPLITS = ["train", "train", "train", "val"]
CAMERA = {"extrinsic": {"baseline": 0.2}, "intrinsic": {"fx": 400, "fy": 401, "u0": 48, "v0": 24}}


def _generate_streets(seed, size=(192, 96)):
    for index, split in enumerate(SPLITS):
        yield index, split, *draw_street(size, np.random.default_rng([seed, index]))


def write_cityscapes(root):
    for index, split, image, labels in _generate_streets(1):
        name, ids = (
            f"{split}/bonn/bonn_{index:06d}_000019",
            find_label_set("cityscapes_label_ids").encode_stored_ids(labels),
        )
        write_file(root / f"leftImg8bit/{name}_leftImg8bit.png", image)
        write_file(root / f"gtFine/{name}_gtFine_labelIds.png", ids)
        write_file(root / f"gtFine/{name}_gtFine_color.png", CITYSCAPES.colourize_ids(labels))
        write_file(
            root / f"gtFine/{name}_gtFine_polygons.json",
            json.dumps({"objects": [], "imgWidth": 192}),
        )
        write_file(root / f"camera/{name}_camera.json", json.dumps(CAMERA))
        (root / f"disparity/{name}").parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            root / f"gtFine/{name}_gtFine_instanceIds.png",
            np.uint16(np.where(ids > 23, ids * 1000.0, ids)),
        )
        cv2.imwrite(root / f"disparity/{name}_disparity.png", np.uint16(labels) * 300)
    return root


def write_bdd100k(root):
    for index, split, image, labels in _generate_streets(2):
        name = f"{split}/0000000{index}-00000000"
        write_file(root / f"images/10k/{name}.jpg", image)
        write_file(root / f"labels/sem_seg/masks/{name}.png", labels)
        write_file(root / f"labels/ins_seg/bitmasks/{name}.png", image)
        write_file(root / f"labels/det_20/det_{split}.json", "[]")
    return root


def write_camvid(root):
    for index, split, image, labels in _generate_streets(3):
        write_file(root / f"{split}/0001TP_{index:03d}000.png", image)
        write_file(root / f"{split}annot/0001TP_{index:03d}000.png", np.minimum(labels, 11))
    return root


def write_qian(root):
    for index, split, image, _ in _generate_streets(4):
        directory = root / {"train": "train", "val": "test_a"}[split]
        write_file(directory / f"gt/{index}_clean.png", image)
        write_file(directory / f"data/{index}_rain.png", Rain(index, coverage=0.3)(image).image)
    return root


def write_raidar(root, image_pattern="rainy_images/{}.jpg", mask_pattern="rainy_sseg/{}.png"):
    for index, _, image, labels in _generate_streets(5, (96, 64)):
        sample_id = f"{index:05d}000"
        write_file(root / image_pattern.format(sample_id, sample_id), image)
        write_file(
            root / mask_pattern.format(sample_id, sample_id), CITYSCAPES.colourize_ids(labels)
        )
    return root


def write_segformer(directory):
    """Save a small, untrained SegFormer with 19 classes to `directory`, in transformers' format."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.SegformerConfig(
        num_labels=19,
        depths=[1] * 4,
        hidden_sizes=[8] * 4,
        num_attention_heads=[1] * 4,
        decoder_hidden_size=8,
        initializer_range=0.5,
    )
    transformers.SegformerForSemanticSegmentation(config).save_pretrained(directory)
    transformers.SegformerImageProcessor(do_resize=False).save_pretrained(directory)
    return directory
