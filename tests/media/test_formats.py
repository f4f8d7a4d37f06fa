"""The same pixels read the same from every file format."""

import io
import struct
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
import pillow_heif
import pytest
import tifffile
from PIL import ImageCms

import rainrig_core
from rainrig_core import PictureError, describe_data_map, find_pictures, psnr, read_image
from rainrig_core.media import encode_image
from tests.support import write_file

pillow_heif.register_heif_opener()

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (96, 64))
RGBA = np.dstack([RGB, RGB[..., 0] | 1])
GREY = RGB[..., 1]
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Pixels tagged with this show their red channel as blue, and their blue channel as red.
BGR_PROFILE = (
    SRGB_PROFILE.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")
)
CONTAINERS = [".jfif", ".png", ".tif", ".webp", ".avif", ".heic"]


def save_with_pillow(name, pixels, **options):
    if not name.endswith(".tif"):
        options |= {"quality": 100, "lossless": True}
    PIL.Image.fromarray(pixels).save(name, **options)
    return Path(name)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".bmp", ".tga", ".jp2"])
@pytest.mark.parametrize("pixels", [RGB, RGBA, GREY], ids=["rgb", "rgba", "grey"])
def test_lossless_formats_read_exactly(suffix, pixels):
    path = save_with_pillow(f"image{suffix}", pixels)
    assert np.array_equal(read_image(path), RGB if pixels.ndim == 3 else np.dstack([GREY] * 3))


@pytest.mark.parametrize("pixels", [RGB, RGBA, GREY], ids=["rgb", "rgba", "grey"])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".float.tif", ".pnm"])
def test_high_depth_files_read_exactly(suffix, pixels):
    if suffix == ".pnm":
        pixels = pixels[..., :3] if pixels.ndim == 3 else pixels
    values = np.float32(pixels / 255) if "float" in suffix else pixels.astype(np.uint16) * 257
    if values.ndim == 3:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    cv2.imwrite(
        path := f"image{suffix}", values, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * ("tif" in suffix)
    )
    assert np.array_equal(read_image(path), RGB if pixels.ndim == 3 else np.dstack([GREY] * 3))
    assert describe_data_map(path) is None


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once_in_every_container(orientation):
    image = PIL.Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    expected = np.asarray(PIL.ImageOps.exif_transpose(image))
    for suffix in CONTAINERS:
        path = save_with_pillow(f"image{suffix}", RGB, exif=image.getexif().tobytes())
        assert psnr(read_image(path), expected) > 40, suffix
    for values in (RGB.astype(np.uint16) * 257, np.float32(RGB / 255)):
        tag = (0x0112, "H", 1, orientation, True)
        tifffile.imwrite("deep.tif", values, photometric="rgb", extratags=[tag])
        assert np.array_equal(read_image("deep.tif"), expected)
    assert len(find_pictures(Path())) == len(CONTAINERS) + 1


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_icc_profiles_are_converted_and_srgb_stays_exact(suffix):
    untagged = read_image(save_with_pillow(f"untagged{suffix}", RGB))
    srgb = read_image(save_with_pillow(f"srgb{suffix}", RGB, icc_profile=SRGB_PROFILE))
    swapped = read_image(save_with_pillow(f"swapped{suffix}", RGB, icc_profile=BGR_PROFILE))
    assert np.array_equal(srgb, untagged)
    assert np.abs(swapped[..., ::-1] - untagged.astype(int)).max() <= 1


def test_display_p3_code_points_are_converted_and_hdr_is_rejected():
    pixels = np.full((16, 16, 3), (200, 70, 60), np.uint8)

    def save_tagged_files(primaries, transfer):
        chunks = PIL.PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
        heic_tags = {"color_primaries": primaries, "transfer_characteristics": transfer}
        avif = save_with_pillow("image.avif", pixels)
        data = avif.read_bytes()
        offset = data.index(b"colrnclx") + 8
        avif.write_bytes(data[:offset] + bytes([0, primaries, 0, transfer]) + data[offset + 4 :])
        heic = save_with_pillow("image.heic", pixels, **heic_tags)
        return avif, heic, save_with_pillow("image.png", pixels, pnginfo=chunks)

    for path in save_tagged_files(12, 13):
        tolerance = 0 if path.suffix == ".png" else 3  # for the rounding of YCbCr
        assert read_image(path)[8, 8].tolist() == pytest.approx([217, 56, 51], abs=tolerance)
    for path in save_tagged_files(9, 16):
        with pytest.raises(PictureError, match="HDR"):
            read_image(path)


@pytest.mark.parametrize("options", [{"bigtiff": True}, {"byteorder": ">"}, {"tile": (32, 32)}])
def test_tiff_layouts_read_exactly(options):
    for values in (RGB, RGB.astype(np.uint16) * 257):
        tifffile.imwrite("image.tif", values, **options)
        assert np.array_equal(read_image("image.tif"), RGB)


def test_high_depth_min_is_white_tiff_is_rejected():
    tifffile.imwrite("image.tif", GREY.astype(np.uint16) * 257, photometric="miniswhite")
    with pytest.raises(PictureError, match="not supported"):
        read_image("image.tif")


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_a_zeroed_sector_is_reported(progressive):
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    PIL.Image.fromarray(noise).save(buffer := io.BytesIO(), "JPEG", progressive=progressive)
    data = buffer.getvalue()
    for offset in range(1000, len(data) - 1000, 500):
        Path("hole.jpg").write_bytes(data[:offset] + bytes(512) + data[offset + 512 :])
        with pytest.raises(PictureError, match="hole.jpg"):
            read_image("hole.jpg")


def test_jpeg_padding_and_trailers_are_ignored():
    data = encode_image(RGB, ".jpg")
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    damaged_exif = b"\xff\xe1" + struct.pack(">H", 16) + b"Exif\0\0" + b"nonsense"
    for variant in (
        data + b"motion photo",
        data[:-2] + bytes(900) + data[-2:],
        data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
        data[:2] + damaged_exif + data[2:],
    ):
        Path("image.jpg").write_bytes(variant)
        assert np.array_equal(read_image("image.jpg"), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", [*CONTAINERS, ".bmp", ".gif", ".ppm", ".jp2", ".tga"])
def test_truncated_files_are_reported(suffix):
    path = save_with_pillow(f"image{suffix}", RGB)
    data = path.read_bytes()
    for length in (5, 30, len(data) // 2, len(data) * 9 // 10):
        path.write_bytes(data[:length])
        with pytest.raises(PictureError, match=path.name):
            read_image(path)
        assert describe_data_map(path) is None


def test_depth_and_flow_are_data_maps():
    depth = np.linspace(500, 36000, 64 * 96).reshape(64, 96)
    cv2.imwrite("depth.png", depth.astype(np.uint16))
    cv2.imwrite("depth.pgm", depth.astype(np.uint16))
    cv2.imwrite("depth.tif", depth.astype(np.float32))
    cv2.imwrite("flow.png", np.dstack([depth > 900, depth, depth]).astype(np.uint16))
    assert all(path.name in describe_data_map(path) for path in Path().iterdir())


def test_a_run_captured_without_color_management_keeps_its_originals():
    Path("data").mkdir()
    save_with_pillow("data/old.png", RGB)
    recipe = write_file(
        Path("recipe.yaml"),
        "dataset: {use: folder, root: data}\nrig: null\npasses: [{name: wet, rain: lens}]",
    )
    rainrig_core.run(recipe, out="run", until="capture")
    # The run now holds the checksum that legacy decoding gives for this tagged file.
    save_with_pillow("data/old.png", RGB, icc_profile=BGR_PROFILE)

    assert rainrig_core.verify("run")["ok"]
    assert rainrig_core.run(recipe, out="run", until="capture").complete
    assert np.array_equal(rainrig_core.open_run("run")[0]["original"], RGB)
    save_with_pillow("data/old.png", 255 - RGB, icc_profile=BGR_PROFILE)
    assert not rainrig_core.verify("run")["ok"]


def test_filler_in_place_of_a_profile_is_ignored_and_a_truncated_profile_is_an_error():
    filler = save_with_pillow("filler.png", RGB, icc_profile=b"\xff" * 500)
    assert np.array_equal(read_image(filler), RGB)
    with pytest.raises(PictureError, match="profile is damaged"):
        read_image(save_with_pillow("truncated.png", RGB, icc_profile=BGR_PROFILE[:140]))
