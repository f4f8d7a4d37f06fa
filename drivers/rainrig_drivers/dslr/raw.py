"""Decodes RAW files."""

import io

import numpy as np
import rawpy

from rainrig_core import DeviceError, Photo


def decode_raw(data: bytes) -> Photo:
    """Decode with fixed parameters: no automatic brightness and no rotation."""
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            pixels = raw.postprocess(
                output_bps=16,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                use_camera_wb=True,
                output_color=rawpy.ColorSpace.raw,
                user_flip=0,
            )
    except rawpy.LibRawError as error:
        raise DeviceError(f"its RAW file can't be read: {error}") from error
    return Photo.from_pixels(np.asarray(pixels))
