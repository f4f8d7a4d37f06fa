"""The result of a camera exposure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from rainrig_core.media import Array, decode_photo, encode_image
from rainrig_core.media.demosaicing import demosaic_image

BAYER_PATTERNS = ("RGGB", "GRBG", "GBRG", "BGGR")
"""Ordered by the index of the red pixel in the top left 2x2 block."""


@dataclass(frozen=True, eq=False)
class Photo:
    """One exposure. Create it with `from_pixels`, `from_bayer`, `from_bytes` or `pending`."""

    _content: Array | bytes | Callable[[], Photo] = field(repr=False)
    suffix: str = ".png"
    companions: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def from_pixels(cls, pixels: Array, *, bit_depth: int | None = None) -> Photo:
        """Create a photo from a copy of an array.

        Args:
            pixels: An RGB or mono array of `uint8` or `uint16`.
            bit_depth: The number of low bits that hold the values, such as 12. They are scaled to
                the range of the dtype. By default they already fill it.

        Returns:
            The photo.

        Raises:
            ValueError: `pixels` has another dtype or channel count, or exceeds `bit_depth`.
        """
        shape, pixels = np.shape(pixels), np.atleast_3d(pixels)
        if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2:] not in ((1,), (3,)):
            raise ValueError(
                f"`pixels` must be RGB or mono uint8 or uint16, not {pixels.dtype} {shape}."
            )
        if bit_depth is not None:
            pixels = _scale_to_full_range(pixels, bit_depth)
        # Drivers reuse their buffers, and the photo is read after the next shot has begun.
        return cls(np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels.copy())

    @classmethod
    def from_bayer(cls, mosaic: Array, pattern: str, *, bit_depth: int | None = None) -> Photo:
        """Create a colour photo by demosaicing a raw Bayer frame.

        Args:
            mosaic: A height by width array of `uint8` or `uint16`, one value for each pixel.
            pattern: The colours of the top left 2x2 pixels, row by row: `RGGB`, `GRBG`, `GBRG` or
                `BGGR`.
            bit_depth: As in `from_pixels`.

        Returns:
            The photo.

        Raises:
            ValueError: `pattern` is unknown, or `mosaic` has another dtype or shape, or exceeds
                `bit_depth`.
        """
        if pattern not in BAYER_PATTERNS:
            raise ValueError(
                f"`pattern` must be one of {', '.join(BAYER_PATTERNS)}, not {pattern!r}."
            )
        if mosaic.dtype not in (np.uint8, np.uint16) or mosaic.ndim != 2:
            raise ValueError(
                f"`mosaic` must be 2-D uint8 or uint16, not {mosaic.dtype} {mosaic.shape}."
            )
        if bit_depth is not None:
            mosaic = _scale_to_full_range(mosaic, bit_depth)
        return cls(demosaic_image(mosaic, pattern))

    @classmethod
    def from_bytes(cls, data: bytes, suffix: str) -> Photo:
        """Create a photo from an encoded image file, such as the camera's JPEG.

        Args:
            data: The contents of the file.
            suffix: The file suffix, such as `.jpg`.

        Returns:
            The photo, which is decoded on demand.
        """
        return cls(bytes(data), suffix.lower())

    @classmethod
    def pending(cls, fetch: Callable[[], Photo]) -> Photo:
        """Create a photo that is downloaded later, concurrently with the next exposure.

        Args:
            fetch: A function that downloads and returns the photo.

        Returns:
            The pending photo.
        """
        return cls(fetch)

    def with_files(self, files: Mapping[str, bytes]) -> Photo:
        """Attach additional camera files, such as a RAW file. They are stored but not decoded.

        Args:
            files: The contents of each file, by suffix.

        Returns:
            A copy of the photo with these files.
        """
        return replace(self, companions=dict(files))

    def fetch_photo(self) -> Photo:
        """Download the photo if it is pending.

        Returns:
            The downloaded photo, or this photo if it is not pending.

        Raises:
            DeviceError: The download failed.
        """
        return self._content().fetch_photo() if callable(self._content) else self

    def decode_pixels(self, shrink: int = 1) -> Array:
        """Decode the photo, downloading it first if it is pending.

        Args:
            shrink: The downscaling factor: 1, 2, 4 or 8.

        Returns:
            An RGB array of `uint8` or `uint16`, in sensor orientation.

        Raises:
            DeviceError: The camera's file cannot be decoded.
        """
        content = self._content
        if callable(content):
            return self.fetch_photo().decode_pixels(shrink)
        if isinstance(content, bytes):
            if self.suffix in (".jpg", ".jpeg"):
                return decode_photo(content, shrink)
            content = decode_photo(content)
        if shrink == 1:
            return content
        return cv2.resize(content, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)

    def get_file_bytes(self) -> bytes:
        """Return the photo as an encoded file in the format of `suffix`.

        Returns:
            The camera's file, or a PNG if the photo was created from pixels.
        """
        return (
            self._content
            if isinstance(self._content, bytes)
            else encode_image(self.decode_pixels())
        )


def _scale_to_full_range(pixels: Array, bit_depth: int) -> Array:
    limits, max_value = np.iinfo(pixels.dtype), 2**bit_depth - 1
    if not 8 <= bit_depth <= limits.bits:
        raise ValueError(
            f"`bit_depth={bit_depth}` must be at least 8, and at most the {limits.bits} bits "
            f"of {pixels.dtype}."
        )
    if pixels.max() > max_value:
        raise ValueError(
            f"The pixel value {pixels.max()} exceeds `bit_depth={bit_depth}`. If the values are "
            "in the high bits of each word, omit `bit_depth`."
        )
    # Repeating the high bits in the low ones maps `max_value` to the dtype's maximum.
    shift = limits.bits - bit_depth
    return np.asarray(pixels << shift | pixels >> (bit_depth - shift))
