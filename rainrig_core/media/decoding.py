"""One decoder per file format. Each returns upright 8-bit sRGB."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import simplejpeg
from PIL.ExifTags import Base as Tag

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Array, Image
from rainrig_core.media.color_profiles import convert_cicp_to_srgb, convert_to_srgb
from rainrig_core.media.conversion import convert_to_rgb

_CORRUPTION_MESSAGE = re.compile(r"Corrupt JPEG|Premature end|Inconsistent progression|marker")
_PADDING_MESSAGE = re.compile(r"(\d+) extraneous bytes before marker")
_MAX_PADDING_BYTES = 32
# A progressive scan of AC coefficients: its header, then everything up to the next marker.
_AC_SCAN = re.compile(
    rb"\xff\xda\x00\x08\x01..[^\x00](?:[^\xff]++|\xff[\x00\xd0-\xd7])*+", re.DOTALL
)
_ZEROED_BLOCK = bytes(256)
# The CICP code points of PNG and AVIF: color primaries, then transfer characteristics.
_CICP_PATTERNS = {
    "PNG": re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL),
    "AVIF": re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL),
}
_MAX_CICP_OFFSET = 65_536


def decode_jpeg(data: bytes, header: PIL.Image.Image, shrink: int) -> Image:
    """Decode at 1/`shrink` scale. Pillow and OpenCV would conceal missing or corrupt data."""
    # libjpeg resynchronizes silently after zeros in an AC scan. Encoders use run lengths there.
    if header.info.get("progressive") and any(
        _ZEROED_BLOCK in scan for scan in _AC_SCAN.findall(data)
    ):
        raise ValueError("the file is damaged (part of it is zeroed)")
    width, height = (-(-side // shrink) for side in header.size)
    try:
        pixels = simplejpeg.decode_jpeg(data, min_width=width, min_height=height, strict=True)
    except ValueError as error:
        if _indicates_corruption(str(error), data):
            raise ValueError(f"the file is damaged or truncated ({error})") from error
        return decode_with_pillow(data, header)
    if header.mode == "CMYK":
        return decode_with_pillow(data, header)
    return convert_to_srgb(_rotate_upright(pixels, data, header), header.info.get("icc_profile"))


def decode_with_opencv(data: bytes, header: PIL.Image.Image) -> Image:
    """For PNG, WebP and BMP, where OpenCV is faster than Pillow or keeps more bits."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = _convert_to_8_bits(decode_values(data, flags))
    return _apply_color_metadata(_rotate_upright(pixels, data, header), data, header)


def decode_high_depth_tiff(data: bytes, tags: Mapping[int, Any]) -> Image:
    """Pillow truncates 16-bit color and can't open float color. OpenCV applies the orientation."""
    is_planar = tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.SamplesPerPixel, 1) > 1
    unsupported_features = {
        "separate color planes": is_planar,
        "colors other than grey or RGB": tags.get(Tag.PhotometricInterpretation) not in (1, 2),
        "premultiplied alpha": tags.get(Tag.ExtraSamples) == (1,),
        "half floats": 3 in tags.get(Tag.SampleFormat, ()) and 16 in tags[Tag.BitsPerSample],
    }
    for feature, is_present in unsupported_features.items():
        if is_present:
            raise ValueError(f"a TIFF of more than 8 bits with {feature} is not supported")
    pixels = _convert_to_8_bits(decode_values(data, cv2.IMREAD_UNCHANGED))
    return convert_to_srgb(pixels, tags.get(Tag.InterColorProfile))


def decode_with_pillow(data: bytes, image: PIL.Image.Image) -> Image:
    PIL.ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "CMYK":
        return convert_to_srgb(np.asarray(image), image.info.get("icc_profile"), "CMYK")
    if image.format == "PPM" and image.mode == "I":  # Pillow scales these to 16 bits
        image = image.convert("I;16")
    pixels = _convert_to_8_bits(image)
    return pixels if image.mode == "LAB" else _apply_color_metadata(pixels, data, image)


def decode_values(data: bytes, flags: int) -> Array:
    """Return grey or RGB values at the bit depth that `flags` selects."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("the file is damaged or truncated")
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    return pixels[..., 2::-1]


def _apply_color_metadata(pixels: Image, data: bytes, header: PIL.Image.Image) -> Image:
    if icc_profile := header.info.get("icc_profile"):
        return convert_to_srgb(pixels, icc_profile)
    if nclx := header.info.get("nclx_profile"):
        return convert_cicp_to_srgb(
            pixels, nclx["color_primaries"], nclx["transfer_characteristics"]
        )
    pattern = _CICP_PATTERNS.get(str(header.format))
    if pattern and (match := pattern.search(data, endpos=_MAX_CICP_OFFSET)):
        return convert_cicp_to_srgb(pixels, ord(match[1]), ord(match[2]))
    return pixels


def _convert_to_8_bits(image: Array | PIL.Image.Image) -> Image:
    try:
        return convert_to_rgb(image, "it")
    except PictureError as error:
        raise ValueError(error) from error  # the caller adds the path


def _indicates_corruption(message: str, data: bytes) -> bool:
    """Tell libjpeg's reports of lost data from those of harmless quirks, such as padding."""
    if match := _PADDING_MESSAGE.search(message):
        byte_count = int(match[1])
        return byte_count > _MAX_PADDING_BYTES and bytes(byte_count) + b"\xff\xd9" not in data
    return _CORRUPTION_MESSAGE.search(message) is not None


def read_orientation(data: bytes, header: PIL.Image.Image) -> int:
    """Return the EXIF orientation, or 1 if there is no valid one."""
    if header.format == "PNG" and "exif" not in header.info and b"eXIf" in data:
        header.load()  # the chunk may follow the pixels
    orientation = 1
    with suppress(SyntaxError, ValueError):  # damaged EXIF data leaves the pixels usable
        # The base class's method, because PNG's would decode the pixels a second time.
        orientation = PIL.Image.Image.getexif(header).get(Tag.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _rotate_upright(pixels: Image, data: bytes, header: PIL.Image.Image) -> Image:
    orientation = read_orientation(data, header)
    if orientation in (5, 6, 7, 8):
        pixels = np.asarray(cv2.transpose(pixels))
    flip_code = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip_code is None else np.asarray(cv2.flip(pixels, flip_code))
