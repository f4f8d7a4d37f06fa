"""Listing, reading and writing image files."""

from rainrig_core.media.arrays import Array, Image, Size, get_size, resize_image
from rainrig_core.media.codecs import decode_photo, encode_image, read_ids, read_image
from rainrig_core.media.conversion import convert_from_rgb, convert_to_rgb
from rainrig_core.media.files import find_pictures, write_atomically

__all__ = [
    "Array",
    "Image",
    "Size",
    "convert_from_rgb",
    "convert_to_rgb",
    "decode_photo",
    "encode_image",
    "find_pictures",
    "get_size",
    "read_ids",
    "read_image",
    "resize_image",
    "write_atomically",
]
