"""Conversion between the images that callers pass and the internal `uint8` RGB array."""

import sys
from typing import Any

import cv2
import numpy as np
import PIL.Image

from rainrig_core.errors import PictureError
from rainrig_core.media.arrays import Array, Image, get_size

_CHANNEL_COUNTS = (1, 3, 4)
# Bicubic and Lanczos resizing overshoot [0, 1] near edges. Normalisation shifts whole regions.
_MAX_PIXEL_OVERSHOOT = 0.9
_MAX_BLOCK_OVERSHOOT = 0.05
_MAX_BLOCKS_PER_SIDE, _MIN_BLOCK_SIDE = 8, 16
_MAX_12_BIT_VALUE = 4095
_ARRAY_MODES = ("L", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_UNPREMULTIPLIED_MODES = {"La": "LA", "RGBa": "RGBA"}


def convert_to_rgb(image: Any, name: str = "image") -> Image:
    """Return a NumPy array, PIL image or torch tensor as contiguous `uint8` RGB, without alpha.

    Raise `PictureError`, which mentions `name`, if its layout or value range is ambiguous.
    """
    channels = _view_as_hwc(_convert_to_array(image, name), _is_tensor(image), name)
    pixels = _quantize_to_uint8(channels[..., :3], name)
    if pixels.shape[2] == 1:
        return pixels.repeat(3, axis=2)
    return np.require(pixels, requirements=["C", "W"])


def convert_from_rgb(pixels: Image, original: Any) -> Any:
    """Return `pixels`, an edit of `convert_to_rgb(original)`, in the format of `original`.

    The container, dtype, layout and alpha are those of `original`, and unedited pixels keep their
    exact values. Formats that can't hold the edit (`bool`, palettes) become `uint8`.
    """
    if is_rgb_array(original):
        return pixels
    source = _convert_to_array(original, "image")
    result = np.array(source, np.uint8 if source.dtype == np.int8 else None, order="C")
    colors = _view_as_hwc(result, _is_tensor(original), "image")[..., :3]
    if colors.shape[2] == 1:
        pixels = np.rint(pixels.mean(axis=2, keepdims=True)).astype(np.uint8)
    is_edited = pixels != _quantize_to_uint8(colors, "image")
    if colors.dtype.kind == "f":
        np.copyto(colors, pixels.astype(colors.dtype) / 255, where=is_edited)
    else:
        scale = 257 if _is_uint16(colors) else 1
        np.copyto(colors, pixels.astype(colors.dtype) * scale, where=is_edited)

    if isinstance(original, PIL.Image.Image):
        restored = PIL.Image.fromarray(result)
        if restored.mode == original.mode:
            restored.info.update(original.info)  # the ICC profile and the orientation still apply
        return restored
    if _is_tensor(original):
        dtype = original.dtype if original.is_floating_point() else None
        tensor = sys.modules["torch"].from_numpy(result).to(original.device, dtype)
        return tensor.as_subclass(type(original))
    return result


def is_rgb_array(image: object) -> bool:
    """Return whether `image` is a NumPy `uint8` array of shape (height, width, 3)."""
    return isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)


def _is_tensor(image: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(image, torch.Tensor)


def _is_uint16(array: Array) -> bool:
    return array.dtype.kind == "u" and array.itemsize == 2  # in either byte order


def _convert_to_array(image: Any, name: str) -> Array:
    if isinstance(image, PIL.Image.Image):
        if image.mode in _UNPREMULTIPLIED_MODES:
            image = image.convert(_UNPREMULTIPLIED_MODES[image.mode])
        if image.mode not in _ARRAY_MODES:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    elif _is_tensor(image):
        if image.is_floating_point() and image.element_size() < 4:
            image = image.float()  # NumPy has no bfloat16
        image = image.numpy(force=True)
    elif not hasattr(image, "__array__"):
        raise PictureError(
            f"{name} must be a NumPy array, a PIL image or a torch tensor, "
            f"not {type(image).__name__}. Load a file with read_image(path)."
        )
    array = np.asarray(image)
    return np.where(array, np.uint8(255), np.uint8(0)) if array.dtype == bool else array


def _view_as_hwc(array: Array, prefer_chw: bool, name: str) -> Array:
    """Return a (height, width, channels) view. `prefer_chw` decides where both layouts fit."""
    view = array[0] if array.ndim == 4 and len(array) == 1 else array
    if view.ndim == 4:
        raise PictureError(f"{name} is a batch of shape {array.shape}. Pass one image at a time.")
    if view.size and view.ndim == 2:
        return view[..., None]
    if view.size and view.ndim == 3:
        is_chw, is_hwc = view.shape[0] in _CHANNEL_COUNTS, view.shape[2] in _CHANNEL_COUNTS
        if is_chw and (prefer_chw or not is_hwc):
            return view.transpose(1, 2, 0)
        if is_hwc:
            return view
    raise PictureError(
        f"{name} has shape {array.shape}. Expected a grey, RGB or RGBA image, as HW, HWC or CHW."
    )


def _quantize_to_uint8(array: Array, name: str) -> Image:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "fiu":
        raise PictureError(f"{name} has dtype {array.dtype}. Expected integers or floats.")
    low, high = array.min(), array.max()
    description = f"{name} has {array.dtype.name} values from {low:g} to {high:g}"
    if array.dtype.kind == "f":
        if not np.isfinite([low, high]).all():
            raise PictureError(f"{name} contains NaN or infinite values.")
        if (low < 0 or high > 1) and not _is_resize_overshoot(array):
            raise PictureError(f"{description}. Expected uint8, or floats from 0 to 1.")
        return np.asarray(np.rint(array.clip(0, 1) * np.float32(255)), np.uint8)
    if _is_uint16(array):
        if high <= _MAX_12_BIT_VALUE and (array % 257).any():
            raise PictureError(
                f"{description}, so its bit depth is ambiguous. "
                "Scale it so that white is 65535, or convert it to uint8."
            )
        return np.asarray(np.rint(array / np.float32(257)), np.uint8)
    if low < 0 or high > 255:
        raise PictureError(f"{description}. Expected 0 to 255, or uint16 for 16 bits.")
    return array.astype(np.uint8)


def _is_resize_overshoot(array: Array) -> bool:
    """Return whether the values outside [0, 1] are small, and cancel out in block means."""
    if np.abs(array - 0.5).max() > 0.5 + _MAX_PIXEL_OVERSHOOT:
        return False
    grid_size = np.clip(np.array(get_size(array)) // _MIN_BLOCK_SIDE, 1, _MAX_BLOCKS_PER_SIDE)
    block_means = cv2.resize(
        np.ascontiguousarray(array, np.float32), grid_size.tolist(), interpolation=cv2.INTER_AREA
    )
    return bool(np.abs(block_means - 0.5).max() <= 0.5 + _MAX_BLOCK_OVERSHOOT)
