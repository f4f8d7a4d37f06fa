"""Verifies each shot from its own EXIF, because a setting may be read back from a cache."""

import math
import re
import struct
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags, Image

from rainrig_core import DeviceFault

_TAGS = {
    "iso": ExifTags.Base.ISOSpeedRatings,
    "aperture": ExifTags.Base.FNumber,
    "shutter": ExifTags.Base.ExposureTime,
}
_TOLERANCE = 0.1  # as a log ratio; a third of a stop is 0.115 in f-number
_UNDEFINED_PROGRAM, _MANUAL_PROGRAM = 0, 1
_AUTO_EXPOSURE, _AUTO_BRACKET = 0, 2
_TIFF_HEADERS = {b"II": b"II*\0", b"MM": b"MM\0*"}
# EXIF follows the first marker in JPEG files and in the previews of RAF and RW2, the second in CR3.
_EMBEDDED_EXIF = re.compile(rb"(?:Exif\0\0|CMT2)(?=II\*\0|MM\0\*)")


class ExposureVerifier:
    """Compares shots with the `requested` options, and with the first shot where there is none."""

    def __init__(self, requested: Mapping[str, float | None]) -> None:
        self._expected = {option: value for option, value in requested.items() if value}

    def verify_file(self, data: bytes) -> None:
        tags = read_exif_tags(data)
        program = tags.get(ExifTags.Base.ExposureProgram, _UNDEFINED_PROGRAM)
        mode = tags.get(ExifTags.Base.ExposureMode)
        if program != _MANUAL_PROGRAM and (program != _UNDEFINED_PROGRAM or mode == _AUTO_EXPOSURE):
            raise DeviceFault("The photo's EXIF shows automatic exposure. Turn the mode dial to M.")
        if mode == _AUTO_BRACKET:
            raise DeviceFault(
                "The photo's EXIF shows bracketing. Turn it off in the camera's menu."
            )
        for option, tag in _TAGS.items():
            if actual := _parse_positive_number(tags.get(tag)):
                expected = self._expected.setdefault(option, actual)
                if abs(math.log(actual / expected)) > _TOLERANCE:
                    raise DeviceFault(
                        f"The photo's EXIF shows {option} {actual:g}, not {expected:g}. Turn the "
                        "mode dial to M, and Auto ISO and bracketing off in the camera's menu."
                    )


def read_exif_tags(data: bytes) -> dict[int, Any]:
    """Return the EXIF tags of a JPEG or RAW file, or none if it has no readable EXIF."""
    is_tiff = data[:4] in _TIFF_HEADERS.values()
    if not is_tiff and (match := _EMBEDDED_EXIF.search(data)):
        data = data[match.end() :]
    exif = Image.Exif()
    try:
        exif.load(_TIFF_HEADERS[data[:2]] + data[4:])  # ORF is TIFF with another magic number
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except KeyError, OSError, SyntaxError, ValueError, struct.error:
        return {}


def _parse_positive_number(value: Any) -> float | None:
    """A manual lens reports an f-number of 0 or 0/0, and the ISO tag may hold several values."""
    try:
        number = float(value[0] if isinstance(value, tuple) else value)
    except IndexError, TypeError, ValueError:
        return None
    return number if number > 0 else None
