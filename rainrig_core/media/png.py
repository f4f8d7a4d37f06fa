"""The PNG codec for stored frames. Encoding with ISA-L takes half the time of OpenCV."""

import struct

import numpy as np
from isal import isal_zlib

from rainrig_core.media.arrays import Array, Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_HEADER_OFFSET, _PIXELS_OFFSET, _TRAILER_LENGTH = 16, 41, 16  # bytes
_GREY, _RGB = 0, 2
_UP_FILTER = 2


def encode_png(image: Array) -> bytes:
    """Encode an RGB or grey `image` of 8 or 16 bits."""
    height, width = image.shape[:2]
    rows = (
        np.ascontiguousarray(image, image.dtype.newbyteorder(">"))
        .reshape(height, -1)
        .view(np.uint8)
    )
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    colour_type = _RGB if image.ndim == 3 else _GREY
    header = _HEADER.pack(width, height, 8 * image.itemsize, colour_type, 0, 0, 0)
    parts = [_SIGNATURE]
    for name, data in (
        (b"IHDR", header),
        (b"IDAT", isal_zlib.compress(filtered.data, 1)),
        (b"IEND", b""),
    ):
        crc = isal_zlib.crc32(data, isal_zlib.crc32(name))
        parts += [struct.pack(">I", len(data)), name, data, struct.pack(">I", crc)]
    return b"".join(parts)


def decode_own_png(data: bytes) -> Image:
    """Decode an 8-bit file from `encode_png`. The caller must have verified its checksum.

    OpenCV 5.1 takes 1.5 times as long (43 ms against 28 ms of CPU time for a 2048x1024 photograph),
    and training decodes every stored frame in every epoch.
    """
    width, height, _, colour_type, *_ = _HEADER.unpack_from(data, _HEADER_OFFSET)
    image = np.empty((height, width, 3) if colour_type == _RGB else (height, width), np.uint8)
    inflated = isal_zlib.decompress(
        memoryview(data)[_PIXELS_OFFSET:-_TRAILER_LENGTH], bufsize=image.size + height
    )
    previous_row = np.zeros(image.size // height, np.uint8)
    deltas = np.frombuffer(inflated, np.uint8).reshape(height, -1)[:, 1:]
    # `cumsum` would iterate column by column, which takes ten times as long.
    for row, delta in zip(image.reshape(height, -1), deltas, strict=True):
        previous_row = np.add(previous_row, delta, row)
    return image
