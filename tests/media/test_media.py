import io
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import PictureError, find_pictures, psnr, read_image
from rainrig_core.media import encode_image, get_size, resize_image, write_atomically
from rainrig_core.media.png import decode_own_png
from tests.support import make_street_image, write_file

IMAGE = make_street_image(1, (64, 48))
GREY = np.asarray(PIL.Image.fromarray(IMAGE).convert("L"))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "L"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.tif", "RGB"),
        ("a.webp", "RGB"),
        ("ä b.JPG", "CMYK"),
    ],
)
def test_common_modes_are_read_as_rgb(name, mode):
    PIL.Image.fromarray(IMAGE).convert(mode).save(name, quality=100, lossless=True)
    expected = np.asarray(PIL.Image.open(name).convert("RGB"))
    assert np.abs(read_image(Path(name)).astype(int) - expected).max() <= 2


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([(), (3,)]), st.booleans())
def test_encoded_png_round_trips_through_opencv(width, height, channels, is_16_bit):
    dtype = np.uint16 if is_16_bit else np.uint8
    image = np.random.default_rng(0).integers(
        0, np.iinfo(dtype).max, (height, width, *channels), dtype
    )
    data = encode_image(image[:, ::-1])
    PIL.Image.open(io.BytesIO(data)).verify()
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(decoded[..., ::-1] if channels else decoded, image[:, ::-1])


def test_16_bits_scale_to_8():
    PIL.Image.fromarray(GREY.astype(np.uint16) * 257).save("a.png")
    assert np.array_equal(read_image(Path("a.png")), np.dstack([GREY] * 3))


def test_exif_orientation_is_applied():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(IMAGE)).save("a.jpg", exif=exif, quality=100, subsampling=0)
    assert np.abs(read_image(Path("a.jpg")).astype(int) - IMAGE).max() <= 4


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_truncated_file_error_names_the_path(suffix, fraction):
    data = encode_image(make_street_image(1), suffix)
    write_atomically(Path(f"cut{suffix}"), data[: int(len(data) * fraction)])
    with pytest.raises(PictureError, match=f"cut{suffix}"):
        read_image(Path(f"cut{suffix}"))


@pytest.mark.parametrize("side", [9000, 20000])
def test_image_above_the_pixel_limit_is_rejected(side):
    PIL.Image.new("1", (side, side)).save("huge.png")
    with pytest.raises(PictureError, match="past the limit"):
        read_image(Path("huge.png"))


def test_listing_skips_system_files_and_symlink_cycles(tmp_path):
    for name in ("b/2.JPG", "a.png", "._a.png", ".cache/c.png", "__MACOSX/d.png"):
        write_file(tmp_path / name, IMAGE)
    write_file(tmp_path / "Thumbs.db", "")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_pictures(tmp_path) == [tmp_path / "a.png", tmp_path / "b/2.JPG"]


def test_failed_atomic_write_keeps_only_the_old_file(tmp_path, mocker):
    write_atomically(tmp_path / "file", b"old")
    mocker.patch("os.fsync", side_effect=OSError(28, "No space left on device"))
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]))
def test_encoded_png_round_trips_through_decode_own_png(width, height, channels):
    image = np.random.default_rng(width).integers(0, 256, (height, width, *channels), np.uint8)
    assert np.array_equal(decode_own_png(encode_image(image)), image)


@pytest.mark.parametrize(("least_side", "height"), [(None, 400), (500, 400), (200, 200), (90, 100)])
def test_jpeg_downscaling_respects_least_side(least_side, height):
    path = write_file(Path("a.jpg"), make_street_image(0, (640, 400)))
    downscaled = read_image(path, least_side)
    assert downscaled.shape == (height, height * 8 // 5, 3)
    assert psnr(downscaled, resize_image(read_image(path), get_size(downscaled))) > 35
