"""Conversion from an embedded ICC profile or CICP code points to sRGB."""

import io
import itertools
from functools import lru_cache

import cv2
import numpy as np
import PIL.Image
from PIL import ImageCms

from rainrig_core.media.arrays import Image

_MODES_BY_COLOR_SPACE = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_COLOR_SPACE_FIELD, _SIGNATURE_FIELD = slice(16, 20), slice(36, 40)  # of the ICC header
# From linear RGB to linear sRGB, by ITU-T H.273 code point: BT.2020 and Display P3.
_MATRICES_BY_PRIMARIES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}


def convert_to_srgb(pixels: Image, icc_profile: bytes | None, mode: str = "RGB") -> Image:
    """Convert `pixels`, whose PIL mode is RGB or CMYK, to sRGB.

    A profile for another color space than that of the pixels is ignored, as in browsers.
    """
    transform = _build_transform(icc_profile) if icc_profile else None
    if transform and transform.input_mode == "L" and mode == "RGB":
        if (pixels != pixels[..., :1]).any():
            return pixels
        pixels, mode = pixels[..., 0], "L"
    if mode == "RGB" and (transform is None or transform.input_mode != "RGB"):
        return pixels
    size = pixels.shape[1], pixels.shape[0]
    image = PIL.Image.frombytes(mode, size, np.ascontiguousarray(pixels).data)
    if transform and transform.input_mode == mode:
        return np.array(transform.apply(image))
    return np.array(image.convert("RGB"))


def convert_cicp_to_srgb(pixels: Image, primaries: int, transfer: int) -> Image:
    """Convert wide-gamut `pixels` that are tagged with code points instead of an ICC profile."""
    if transfer in _HDR_TRANSFERS:
        raise ValueError(f"it is HDR ({_HDR_TRANSFERS[transfer]}). Tone-map it to SDR first")
    if primaries not in _MATRICES_BY_PRIMARIES:
        return pixels
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    linear_levels = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear = cv2.transform(linear_levels[pixels], np.array(_MATRICES_BY_PRIMARIES[primaries]))
    return np.asarray(np.rint(np.interp(linear, linear_levels, np.arange(256))), np.uint8)


@lru_cache(maxsize=16)
def _build_transform(icc_profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Return None for a profile that is sRGB to within rounding, so that pixels stay exact."""
    if icc_profile[_SIGNATURE_FIELD] != b"acsp":
        return None  # filler in place of a stripped profile, as in some COCO images
    try:
        mode = _MODES_BY_COLOR_SPACE[icc_profile[_COLOR_SPACE_FIELD]]
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(icc_profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # the one-pixel cache is not thread-safe
        )
    except (KeyError, OSError, ImageCms.PyCMSError) as error:
        raise ValueError("its ICC color profile is damaged or unsupported") from error
    if mode == "CMYK":
        return transform
    colors = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)
    probe = PIL.Image.fromarray(colors).convert(mode)
    difference = np.array(transform.apply(probe), int) - np.array(probe.convert("RGB"))
    return transform if np.abs(difference).max() > 1 else None
