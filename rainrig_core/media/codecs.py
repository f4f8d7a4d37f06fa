"""Reading and encoding image files."""

import io
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES as TIFF_SIGNATURES
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from rainrig_core.digests import compute_pixel_checksum
from rainrig_core.errors import DeviceError, PictureError
from rainrig_core.media import decoding
from rainrig_core.media.arrays import Array, Image
from rainrig_core.media.png import encode_png

MAX_PIXELS = 80_000_000

_READ_FLAGS_BY_FACTOR = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")
_DECODING_ERRORS = OSError, EOFError, SyntaxError, ValueError, RuntimeError, struct.error, cv2.error
_PNG_BIT_DEPTH_OFFSET = 24
_is_legacy_decoding = ContextVar("is_legacy_decoding", default=False)


def read_image(path: Path, least_side: int | None = None, *, apply_profile: bool = True) -> Image:
    """Read an image file as upright 8-bit sRGB, without alpha.

    Args:
        path: The image file.
        least_side: If given, a JPEG is downscaled while it is decoded, which is faster. Its shorter
            side stays at or above this value.
        apply_profile: Whether to convert 8-bit RGB and grey values by the file's ICC profile.

    Returns:
        A `uint8` array of shape (height, width, 3).

    Raises:
        PictureError: The file is missing, damaged or unsupported, or exceeds 80 million pixels.
    """
    with _translate_errors(path):
        data = Path(path).read_bytes()
        if _is_legacy_decoding.get():
            _parse_header(data)
            return decoding.decode_values(data, cv2.IMREAD_COLOR)
        if tags := _parse_high_depth_tiff_tags(data):
            return decoding.decode_high_depth_tiff(data, tags)
        header = _parse_header(data)
        if not apply_profile and header.mode != "CMYK":
            header.info.pop("icc_profile", None)
        if header.format in ("JPEG", "MPO"):
            max_shrink = min(header.size) // least_side if least_side else 1
            shrink = max(
                (factor for factor in _READ_FLAGS_BY_FACTOR if factor <= max_shrink), default=1
            )
            return decoding.decode_jpeg(data, header, shrink)
        if header.format in ("PNG", "WEBP", "BMP"):
            return decoding.decode_with_opencv(data, header)
        return decoding.decode_with_pillow(data, header)


@contextmanager
def use_legacy_decoding(is_enabled: bool = True) -> Iterator[None]:
    """Decode images and videos as the first stored runs did: by OpenCV, ignoring ICC."""
    token = _is_legacy_decoding.set(is_enabled)
    try:
        yield
    finally:
        _is_legacy_decoding.reset(token)


def is_legacy_decoding() -> bool:
    return _is_legacy_decoding.get()


def load_recorded_image(
    load: Callable[[], Image], recorded_checksums: Collection[str]
) -> tuple[Image, str, bool]:
    """Return `load()`, its checksum, and whether it took legacy decoding to match the record.

    A stored frame shows its source as it was decoded at capture, so those pixels are its original.
    """

    def load_legacy_match() -> tuple[Image, str, bool] | None:
        if recorded_checksums:
            with suppress(PictureError), use_legacy_decoding():
                if (checksum := compute_pixel_checksum(image := load())) in recorded_checksums:
                    return image, checksum, True
        return None

    try:
        checksum = compute_pixel_checksum(image := load())
    except PictureError:
        if legacy_match := load_legacy_match():
            return legacy_match
        raise
    current = image, checksum, False
    return current if checksum in recorded_checksums else load_legacy_match() or current


def describe_data_map(path: Path) -> str | None:
    """Detect whether an image file contains measurements, such as depth.

    A data map has one channel of more than 8 significant bits, or is optical flow in KITTI's
    format. Only files of more than 8 bits are decoded.

    Args:
        path: The image file.

    Returns:
        A message that describes the data map, or None if the file may be a photograph or is
        unreadable.
    """
    with suppress(PictureError), _translate_errors(path), Path(path).open("rb") as file:
        prefix = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
        if prefix.startswith(b"\x89PNG"):
            is_high_depth = prefix[_PNG_BIT_DEPTH_OFFSET:] == bytes([16])
        else:
            is_high_depth = prefix.startswith((*TIFF_SIGNATURES, b"P5", b"P2"))
        if not is_high_depth:
            return None
        data = prefix + file.read()
        if not _parse_high_depth_tiff_tags(data):
            header = _parse_header(data)
            if header.format != "PNG" and header.mode != "I":
                return None
        values = decoding.decode_values(data, cv2.IMREAD_UNCHANGED)
        if values.ndim == 3 or values.dtype == np.uint8:
            is_flow = values.dtype == np.uint16 and values[..., 2].max() == 1 < values.max()
            return f"{path} is an optical flow map, not a photograph." if is_flow else None
        levels = values * 255 if values.dtype.kind == "f" else values / 257
        if not np.allclose(levels, np.rint(levels).clip(0, 255), rtol=0, atol=1e-3):
            return (
                f"{path} has one channel of {values.dtype} values, like a depth map. "
                "If it is a photograph, convert it to 8 bits or to RGB."
            )
    return None


def read_ids(path: Path) -> Array:
    """Read a mask of class ids. A palette gives its indices, not its colours."""
    with open_image(path) as (_, image):
        PIL.ImageOps.exif_transpose(image, in_place=True)
        values = np.asarray(image)
    if values.ndim == 2:
        return values
    if values.shape[2] >= 3 and (values[..., 1:3] != values[..., :1]).any():
        raise PictureError(f"{path} holds colours, where class ids were expected.")
    return values[..., 0]


def decode_photo(data: bytes, shrink: int = 1) -> Array:
    """Decode a camera's file as RGB, in sensor orientation. A JPEG shrinks while it decodes."""
    flags = _READ_FLAGS_BY_FACTOR[shrink] | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if pixels is None:
        raise DeviceError("The camera's file can't be decoded.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def encode_image(image: Array, suffix: str = ".png", quality: int = 90) -> bytes:
    """Encode RGB or a mask. `quality` is for JPEG."""
    if suffix == ".png":
        return encode_png(image)
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix in (".jpg", ".jpeg") else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


@contextmanager
def open_image(path: Path) -> Iterator[tuple[bytes, PIL.Image.Image]]:
    """Yield a file's bytes and its undecoded PIL image. Decoding errors become `PictureError`."""
    with _translate_errors(path):
        data = Path(path).read_bytes()
        with _parse_header(data) as header:
            yield data, header


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PIL.Image.DecompressionBombError:
        raise PictureError(f"{path} is past the limit of {MAX_PIXELS:,} pixels.") from None
    except PIL.UnidentifiedImageError:
        raise PictureError(
            f"Can't read {path}: it is not an image in a supported format."
        ) from None
    except _DECODING_ERRORS as error:
        reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        raise PictureError(f"Can't read {path}: {reason}.") from error


def _parse_header(data: bytes) -> PIL.Image.Image:
    formats: tuple[str, ...] = _FORMATS
    if data[4:8] == b"ftyp":
        _register_heif_opener()
        formats = ("AVIF", "HEIF")
    header = PIL.Image.open(io.BytesIO(data), formats=formats)
    _check_pixel_count(*header.size)
    return header


def _parse_high_depth_tiff_tags(data: bytes) -> ImageFileDirectory_v2 | None:
    """Return the tags of a TIFF with more than 8 bits per sample, and None for any other file."""
    if not data.startswith(tuple(TIFF_SIGNATURES)):
        return None
    tags = ImageFileDirectory_v2(data[: 16 if data.startswith(b"II+") else 8])  # BigTIFF or TIFF
    stream = io.BytesIO(data)
    stream.seek(tags.next)
    tags.load(stream)
    _check_pixel_count(tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0))
    return tags if np.max(tags.get(Tag.BitsPerSample, 1)) > 8 else None


def _check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PIL.Image.DecompressionBombError


@cache
def _register_heif_opener() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
