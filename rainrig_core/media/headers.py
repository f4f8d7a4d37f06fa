"""Reading an image's size without decoding its pixels."""

from pathlib import Path
from typing import NamedTuple

from rainrig_core.media.arrays import Size
from rainrig_core.media.codecs import open_image
from rainrig_core.media.decoding import read_orientation


class ImageHeader(NamedTuple):
    size: Size
    """The width and height of the upright image."""
    orientation: int
    """The EXIF orientation, from 1 (stored upright) to 8."""


def read_image_header(path: Path) -> ImageHeader:
    """Read the size that `read_image` would return, without decoding the pixels.

    Args:
        path: The image file.

    Returns:
        A named tuple of `size`, the upright width and height, and `orientation`, the EXIF
        orientation from 1 to 8.

    Raises:
        PictureError: The file is missing or unsupported.
    """
    with open_image(path) as (data, header):
        orientation = read_orientation(data, header)
        # Pillow already reports the upright size of a TIFF.
        is_transposed = orientation >= 5 and header.format != "TIFF"
        return ImageHeader(header.size[::-1] if is_transposed else header.size, orientation)
