from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from cityscapesscripts.helpers.labels import labels as official
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import CITYSCAPES, VOID, InputError, PictureError, find_label_set
from rainrig_core.interfaces.label_sets import LABEL_SETS
from tests.support import write_file


def save_palette_image(path, indices, colours):
    image = PIL.Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(colours).tobytes())
    image.save(path)
    return path


@given(st.sampled_from(sorted(LABEL_SETS)), st.integers(0, 999))
def test_mask_round_trips_in_every_storage_format(tmp_path_factory, name, seed):
    labels, rng, path = (
        LABEL_SETS[name],
        np.random.default_rng(seed),
        tmp_path_factory.mktemp("m") / "m.png",
    )
    ids = rng.choice([*range(len(labels.classes)), VOID], (5, 9)).astype(np.uint8)
    stored, colours = labels.encode_stored_ids(ids), labels.colourize_ids(ids)
    palette, indices = np.unique(colours.reshape(-1, 3), axis=0, return_inverse=True)
    for write_mask in [
        lambda: write_file(path, stored),
        lambda: write_file(path, np.dstack([stored] * 3)),
        lambda: PIL.Image.fromarray(np.uint16(stored)).save(path),
        lambda: write_file(path, colours),
        lambda: PIL.Image.fromarray(colours).convert("RGBA").save(path),
        lambda: save_palette_image(path, indices.reshape(5, 9), palette),
        lambda: save_palette_image(path, stored, np.arange(256).repeat(3)),
        lambda: save_palette_image(path, stored, [(n, 1, 2) for n in range(256)]),
    ]:
        write_mask()
        assert np.array_equal(labels.read(path), ids)


def test_grey_class_colour_is_decoded_as_a_colour():
    assert CITYSCAPES.read(write_file(Path("m.png"), np.full((1, 1, 3), 70, np.uint8))) == [[2]]


def test_error_names_the_unknown_colour_or_id():
    for path, message in [
        (write_file(Path("a.png"), np.uint8([[0, 40]])), "the id 40"),
        (
            write_file(Path("b.png"), np.uint8([[(128, 64, 128), (1, 2, 3)]])),
            r"the colour \(1, 2, 3\)",
        ),
        (
            save_palette_image("c.png", [[0, 1]], [(128, 64, 128), (1, 2, 3)]),
            r"the colour \(1, 2, 3\)",
        ),
    ]:
        with pytest.raises(PictureError, match=f"{message}, unknown to 'cityscapes'"):
            CITYSCAPES.read(Path(path))


def test_label_sets_match_cityscapes_scripts():
    by_label_id, raidar = find_label_set("cityscapes_label_ids"), find_label_set("raidar")
    assert {
        label.id: label.trainId for label in official if label.id >= 0
    }.items() <= by_label_id.stored_ids.items()
    assert {(label.name, label.color) for label in official} >= raidar.classes.items()
    assert {label.color for label in official} == {(0, 0, 0), *raidar.classes.values()}


def test_intersecting_different_label_sets_requires_a_mapping():
    camvid, raidar = find_label_set("camvid"), find_label_set("raidar")
    common, prediction_table, _ = CITYSCAPES.intersect_labels(camvid)
    assert (common, prediction_table[CITYSCAPES.get_class_id("bus")]) == (
        camvid,
        camvid.get_class_id("car"),
    )
    common, _, truth_table = CITYSCAPES.intersect_labels(raidar)
    assert (common, truth_table[raidar.get_class_id("bridge")]) == (CITYSCAPES, VOID)
    with pytest.raises(InputError, match="declares no mapping"):
        camvid.intersect_labels(raidar)


def test_custom_label_set_is_loaded_from_a_file():
    text = "classes: [tarmac, verge]\nvoid: [0]\nmappings: {cityscapes: {tarmac: road}}"
    label_set = find_label_set(write_file(Path("mine.yaml"), text))
    assert label_set.read(write_file(Path("m.png"), np.uint8([[0, 1, 2]]))).tolist() == [
        [VOID, 0, 1]
    ]
    assert (label_set.name, list(label_set.build_lookup_table(CITYSCAPES)[:2])) == (
        "mine",
        [0, VOID],
    )
    for invalid_text, message in [
        (text.replace("road", "raod"), "Did you mean 'road'"),
        ("classes: [a, a]", "named twice"),
        ("classes: {a: [1, 2, 3], b: [1, 2, 3]}", "same colour"),
    ]:
        with pytest.raises(InputError, match=message):
            find_label_set(write_file(Path("mine.yaml"), invalid_text))
    with pytest.raises(InputError, match="Did you mean 'camvid'"):
        find_label_set("camvd")
