from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from rainrig_core import CITYSCAPES, VOID, Burst, InputError, LabelSet, Photo, PictureError
from tests.support import make_street_image, write_file

IDS = np.random.default_rng(0).choice([*range(19), VOID], (20, 30)).astype(np.uint8)


@pytest.mark.parametrize(
    "arguments", [(1.1, 1), (float("nan"), 1), (1, 0), (1, 10.1), (1, 1, (-1,)), (1, 1, ())]
)
def test_burst_rejects_out_of_range_arguments(arguments):
    with pytest.raises(ValueError, match="not"):
        Burst(*arguments)


def test_photo_copies_the_driver_buffer():
    buffer = np.full((4, 6), 900, np.uint16)
    photo = Photo.pending(lambda: Photo.from_pixels(buffer)).fetch_photo()
    buffer[:] = 0
    assert np.array_equal(photo.decode_pixels(), np.full((4, 6, 3), 900))
    assert np.array_equal(
        Photo.from_bytes(photo.get_file_bytes(), photo.suffix).decode_pixels(2),
        np.full((2, 3, 3), 900),
    )


def test_photo_ignores_exif_orientation():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(make_street_image(0, (64, 32))).save("a.jpg", exif=exif)
    assert Photo.from_bytes(Path("a.jpg").read_bytes(), ".JPG").decode_pixels(2).shape == (
        16,
        32,
        3,
    )


def test_colour_palette_and_id_masks_decode_to_equal_ids():
    paletted = PIL.Image.fromarray(IDS)
    paletted.putpalette(CITYSCAPES.colourize_ids(np.arange(256, dtype=np.uint8)).tobytes())
    paletted.save("palette.png")
    assert np.array_equal(
        CITYSCAPES.read_colours(write_file(Path("colour.png"), CITYSCAPES.colourize_ids(IDS))), IDS
    )
    assert np.array_equal(CITYSCAPES.read_colours(Path("palette.png")), IDS)
    assert np.array_equal(CITYSCAPES.read_ids(Path("palette.png")), IDS)
    assert np.array_equal(
        CITYSCAPES.read_ids(write_file(Path("grey.png"), np.dstack([IDS] * 3))), IDS
    )


def test_error_names_the_unknown_id_or_colour():
    with pytest.raises(PictureError, match="the id 77"):
        CITYSCAPES.read_ids(write_file(Path("a.png"), np.full((2, 2), 77, np.uint8)))
    with pytest.raises(PictureError, match=r"the colour \(1, 2, 3\)"):
        CITYSCAPES.read_colours(write_file(Path("b.png"), np.full((2, 2, 3), (1, 2, 3), np.uint8)))


def test_differing_label_sets_need_a_declared_mapping():
    classes = {"heaven": (0, 0, 255), "other": (9, 9, 9)}
    with pytest.raises(InputError, match="declares no mapping"):
        LabelSet("mine", classes).build_lookup_table(CITYSCAPES)
    table = LabelSet("mine", classes, {"cityscapes": {"heaven": "sky"}}).build_lookup_table(
        CITYSCAPES
    )
    assert table[[0, 1, VOID]].tolist() == [10, VOID, VOID]
