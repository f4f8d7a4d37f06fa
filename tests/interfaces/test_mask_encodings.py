"""Masks as tools save them give the right mIoU, or an error that names the option to set."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from rainrig_core import (
    CITYSCAPES,
    VOID,
    InputError,
    PictureError,
    evaluate_files,
    find_label_set,
    find_pictures,
)
from rainrig_core.interfaces.mask_detection import detect_mask_encoding
from rainrig_core.recipe.labels import OwnLabels
from tests.support import SHARED_DATA, requires_real_data

TWO_CLASSES = OwnLabels(classes=["glass", "drop"])
LABEL_IDS = find_label_set("cityscapes_label_ids")
VOC_PALETTE = [
    [sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)]
    for index in range(256)
]
DISC = cv2.circle(np.zeros((48, 64), np.uint8), (30, 22), 15, 1, -1)
BINARY_MASKS = [DISC, np.zeros_like(DISC), np.ones_like(DISC)]
STREET = np.uint8([[10, 2, 8, 10], [1, 13, 11, 2], [0, 0, 0, 0]]).repeat(16, 0).repeat(16, 1)
STREET_MASKS = [STREET, np.where(DISC, np.uint8(13), STREET), np.zeros_like(STREET)]


def apply_palette(indices, palette):
    image = PIL.Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(palette).tobytes())
    return image


def optimize_png(rgb):
    """Store only the colours in use in a palette, as optipng does."""
    palette, indices = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    return apply_palette(indices.reshape(rgb.shape[:2]), palette)


def stack_channels(*channels):
    return np.dstack(np.broadcast_arrays(*channels)).astype(np.uint8)


def save_masks(directory, masks, suffix=".png"):
    Path(directory).mkdir(exist_ok=True)
    paths = [Path(directory, f"{index:03}{suffix}") for index in range(len(masks))]
    for path, mask in zip(paths, masks, strict=True):
        if isinstance(mask, np.ndarray) and mask.ndim == 3 and mask.dtype == np.uint16:
            cv2.imwrite(path, mask)
        else:
            (PIL.Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(path)
    return paths


def assert_decoded(labels, expected_masks, stored_masks, suffix=".png", encoding=None):
    paths = save_masks("stored", stored_masks, suffix)
    decoder = detect_mask_encoding(find_label_set(labels), paths, encoding)
    for path, expected in zip(paths, expected_masks, strict=True):
        np.testing.assert_array_equal(decoder.read(path), expected)
    save_masks("ids", expected_masks)
    for scores in (
        evaluate_files("ids", "stored", labels=labels, encoding=encoding),
        evaluate_files("stored", "ids", labels=labels, result_encoding=encoding),
    ):
        assert (scores["miou"], scores["problems"]) == (1, [])


BINARY_FORMATS = {
    "0 and 255": lambda ids: ids * 255,
    "1 bit": lambda ids: ids > 0,
    "16 bits": lambda ids: np.uint16(ids) * 65535,
    "black and white RGB": lambda ids: stack_channels(*[ids * 255] * 3),
    "alpha only": lambda ids: stack_channels(0, 0, 0, ids * 255),
    "white on transparent": lambda ids: stack_channels(255, 255, 255, ids * 255),
    "optimized palette": lambda ids: optimize_png(stack_channels(*[ids * 255] * 3)),
    "VOC palette": lambda ids: apply_palette(ids, VOC_PALETTE),
}
STREET_FORMATS = {
    "VOC palette": lambda ids: apply_palette(ids, VOC_PALETTE),
    "short VOC palette": lambda ids: apply_palette(ids, VOC_PALETTE[:21]),
    "class palette": lambda ids: apply_palette(ids, [*CITYSCAPES.classes.values()]),
    "optimized colours": lambda ids: optimize_png(CITYSCAPES.colourize_ids(ids)),
    "optimized ids": lambda ids: optimize_png(stack_channels(ids, ids, ids)),
    "grey and alpha": lambda ids: stack_channels(ids, 255),
    "16-bit RGB": lambda ids: np.uint16(stack_channels(ids, ids, ids)),
    "translucent colours": lambda ids: stack_channels(
        *cv2.split(CITYSCAPES.colourize_ids(ids)), 128
    ),
}


@pytest.mark.parametrize("name", BINARY_FORMATS)
def test_two_class_formats_are_decoded(name):
    assert_decoded(TWO_CLASSES, BINARY_MASKS, [*map(BINARY_FORMATS[name], BINARY_MASKS)])


@pytest.mark.parametrize("name", STREET_FORMATS)
def test_multi_class_formats_are_decoded(name):
    assert_decoded("cityscapes", STREET_MASKS, [*map(STREET_FORMATS[name], STREET_MASKS)])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint16])
def test_tiff_ids_are_decoded(dtype):
    assert_decoded("cityscapes", STREET_MASKS, [ids.astype(dtype) for ids in STREET_MASKS], ".tif")


def test_a_stock_palette_is_read_by_index_although_it_has_a_class_colour():
    assert_decoded("camvid", [DISC], [apply_palette(DISC, VOC_PALETTE)])


def test_declared_colours_take_precedence_over_class_order():
    labels = OwnLabels(classes={"drop": (255, 255, 255), "glass": (0, 0, 0)})
    assert_decoded(labels, [1 - ids for ids in BINARY_MASKS], [ids * 255 for ids in BINARY_MASKS])


def test_empty_prediction_has_miou_0_25_against_a_binary_mask():
    save_masks("truth", [np.uint8([[0, 255]])])
    save_masks("results", [np.uint8([[0, 0]])])
    scores = evaluate_files("results", "truth", labels=TWO_CLASSES)
    assert (scores["miou"], scores["encoding"]) == (0.25, "binary (0 as 'glass', 255 as 'drop')")


def test_255_is_void_in_every_file_if_one_file_shows_it():
    paths = save_masks("masks", [np.uint8([[0, 255, 0]]), np.uint8([[0, 1, 255]])])
    label_set = find_label_set(TWO_CLASSES)
    assert detect_mask_encoding(label_set, paths).read(paths[0]).tolist() == [[0, VOID, 0]]
    with pytest.raises(PictureError, match="255 is void or the second class"):
        label_set.read(paths[0])


def test_a_rare_foreground_is_found_in_any_order_of_files():
    masks = [np.zeros_like(DISC)] * 200
    masks[77] = DISC * 255
    for suffix in (".png", ".bmp"):  # BMP files are all of one size
        paths = save_masks("masks", masks, suffix)
        assert detect_mask_encoding(find_label_set(TWO_CLASSES), paths[::-1]).encoding == "binary"


def test_a_file_outside_the_sample_cannot_change_the_meaning_of_255():
    first, second = save_masks("masks", [DISC, DISC * 255])
    with pytest.raises(PictureError, match="255 may be void or the second class"):
        detect_mask_encoding(find_label_set(TWO_CLASSES), [first]).read(second)


@pytest.mark.parametrize(
    ("stored", "suffix"),
    [
        ([DISC * 255], ".jpg"),
        ([DISC * 255], ".webp"),
        ([cv2.addWeighted(cv2.blur(DISC * 255, (3, 3)), 0.4, DISC * 255, 0.6, 0)], ".png"),
        ([np.float32(DISC * 0.6 + np.random.default_rng(0).random(DISC.shape) * 0.4)], ".tif"),
        ([DISC * 100], ".png"),
        ([stack_channels(DISC * 128, 0, 0)], ".png"),
        ([DISC, DISC * 255], ".png"),
    ],
)
def test_inexact_two_class_masks_require_binary_encoding(stored, suffix):
    save_masks("stored", stored, suffix)
    with pytest.raises(InputError, match="--encoding binary"):
        evaluate_files("stored", "stored", labels=TWO_CLASSES)
    assert_decoded(TWO_CLASSES, [DISC] * len(stored), stored, suffix, "binary")


def test_jpeg_ids_are_rejected_in_any_encoding():
    for labels, ids, encoding in [("cityscapes", STREET, "ids"), (TWO_CLASSES, DISC, "binary")]:
        save_masks("masks", [ids], ".jpg")
        with pytest.raises(InputError, match="lossy JPEG"):
            evaluate_files(
                "masks", "masks", labels=labels, encoding=encoding, result_encoding=encoding
            )


@pytest.mark.parametrize(
    ("labels", "stored", "message"),
    [
        ("cityscapes", [DISC * 255], "only 0 and 255.*--encoding ids"),
        (OwnLabels(classes=["a", "b"], void=0), [DISC * 255], "reads 255 as void"),
        ("cityscapes", [DISC > 0], "ambiguous.*--encoding ids or --encoding grey"),
        ("cityscapes", [STREET, CITYSCAPES.colourize_ids(STREET)], "not in one encoding"),
        ("cityscapes", [cv2.resize(STREET, (100, 70))], "interpolated.*nearest-neighbour"),
        (
            "cityscapes",
            [cv2.resize(CITYSCAPES.colourize_ids(STREET), (99, 70))],
            "nearest-neighbour",
        ),
        ("cityscapes", [stack_channels(STREET, DISC * 255)], "alpha 0.*--encoding"),
        (
            "cityscapes",
            [LABEL_IDS.encode_stored_ids(STREET)],
            "label ids.*--labels cityscapes_label_ids",
        ),
        ("cityscapes", [np.uint8([[7, 7, 8, 11]])], "label ids.*--labels cityscapes_label_ids"),
        ("cityscapes_label_ids", [STREET], r"train ids.*--labels cityscapes\."),
    ],
)
def test_encoding_error_names_its_cause(labels, stored, message):
    save_masks("masks", stored)
    with pytest.raises(InputError, match=message):
        evaluate_files("masks", "masks", labels=labels)


def test_train_id_results_against_label_id_references_name_result_labels():
    save_masks("results", [STREET])
    save_masks("truth", [LABEL_IDS.encode_stored_ids(STREET)])
    with pytest.raises(InputError, match=r"train ids.*--result-labels cityscapes\."):
        evaluate_files("results", "truth", labels="cityscapes_label_ids")


def test_one_file_with_an_unknown_id_is_named_and_the_others_are_scored():
    save_masks("results", [STREET, STREET, STREET + 50])
    save_masks("truth", [STREET] * 3)
    scores = evaluate_files("results", "truth", labels="cityscapes")
    assert scores["problems"] == ["results/002.png holds the id 50, unknown to 'cityscapes'."]
    assert len(scores["pictures"]) == 2


def test_the_cityscapes_annotation_that_fits_the_label_set_is_paired():
    save_masks("results", [STREET], "_leftImg8bit.png")
    save_masks("truth", [STREET], "_gtFine_labelTrainIds.png")
    save_masks("truth", [LABEL_IDS.encode_stored_ids(STREET)], "_gtFine_labelIds.png")
    save_masks("truth", [DISC], "_gtFine_instanceIds.png")
    for labels in ("cityscapes", "cityscapes_label_ids"):
        scores = evaluate_files("results", "truth", labels=labels, result_labels="cityscapes")
        assert (scores["miou"], scores["problems"]) == (1, [])


@requires_real_data
@pytest.mark.parametrize(
    ("directory", "labels", "encoding"),
    [("camvid/valannot", "camvid", "ids"), ("bdd100k/labels", "bdd100k", "colours")],
)
def test_real_mask_encoding_is_detected_per_dataset_and_per_file(directory, labels, encoding):
    paths, label_set = find_pictures(SHARED_DATA / directory), find_label_set(labels)
    for subset in (paths, *([path] for path in paths[:24])):
        np.testing.assert_array_equal(
            detect_mask_encoding(label_set, subset).read(subset[0]),
            detect_mask_encoding(label_set, [], encoding).read(subset[0]),
        )
