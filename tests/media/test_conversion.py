"""Every in-memory image format gives the result of `uint8` RGB, or a clear error."""

import cv2
import numpy as np
import PIL.Image
import pytest
import torch

from rainrig_core import Derainer, InputError, Rain, Segmenter
from rainrig_core.media import convert_from_rgb, convert_to_rgb

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
RGBA = np.dstack([RGB, RGB[..., 0]])
CHW_TENSOR = torch.from_numpy(RGB).permute(2, 0, 1)
FORMATS = {
    "uint16": RGB.astype(np.uint16) * 257,
    "big-endian": (RGB.astype(np.uint16) * 257).astype(">u2"),
    "int64": RGB.astype(np.int64),
    "float16": (RGB / 255).astype(np.float16),
    "float64": RGB / 255,
    "chw": RGB.transpose(2, 0, 1),
    "rgba": RGBA,
    "batch of one": RGB[None],
    "negative strides": RGB[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "read-only": np.broadcast_to(RGB, RGB.shape),
    "pil": PIL.Image.fromarray(RGB),
    "pil rgba": PIL.Image.fromarray(RGBA),
    "tensor": CHW_TENSOR,
    "hwc tensor": torch.from_numpy(RGB),
    "bfloat16": (CHW_TENSOR / 255).bfloat16(),
    "tensor with grad": (CHW_TENSOR[None] / 255).requires_grad_(),
}


class Inverter(Derainer):
    def derain(self, image):
        assert (image.flags.c_contiguous, image.flags.writeable) == (True, True)
        return 255 - image


class RedThreshold(Segmenter):
    def segment(self, image):
        return image[..., 0] // 128


@pytest.mark.parametrize("image", FORMATS.values(), ids=FORMATS)
def test_models_give_the_uint8_result_in_the_format_of_the_input(image):
    result = Inverter().derain(image)
    assert type(result) is type(image)
    for attribute in ("dtype", "shape", "mode" * isinstance(image, PIL.Image.Image)):
        assert getattr(result, attribute, None) == getattr(image, attribute, None)
    assert np.array_equal(convert_to_rgb(result), 255 - RGB)
    assert np.array_equal(RedThreshold().segment(image), RGB[..., 0] // 128)
    assert np.array_equal(convert_to_rgb(image), RGB)


@pytest.mark.parametrize("mode", PIL.Image.MODES)
def test_every_pil_mode_round_trips(mode):
    image = PIL.Image.new(mode, (8, 6))
    pixels = convert_to_rgb(image)
    assert np.array_equal(convert_to_rgb(convert_from_rgb(255 - pixels, image)), 255 - pixels)


def test_alpha_and_unedited_float_values_are_preserved():
    image = np.random.default_rng(0).random((24, 32, 4))
    rainy, mask = Rain(coverage=0.3)(image)
    assert np.array_equal(rainy[mask == 0], image[mask == 0])
    assert np.array_equal(rainy[..., 3], image[..., 3])
    assert not np.array_equal(rainy, image)


@pytest.mark.parametrize("interpolation", [cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
def test_resize_overshoot_is_clipped(interpolation):
    image = cv2.resize(np.float32(RGB > 127), (100, 70), interpolation=interpolation)
    assert image.max() > 1.2
    assert np.array_equal(convert_to_rgb(image), np.rint(image.clip(0, 1) * 255))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (RGB * 1.0, "from 0 to 255"),
        (RGB / 127.5 - 1, "from -1 to 1"),
        (np.sort(RGB, axis=1) / 255 - 0.4, "from -0.4 to 0.6"),
        (RGB * np.nan, "NaN"),
        (RGB.astype(np.uint16), "bit depth is ambiguous"),
        (RGB.astype(np.uint16) * 16, "bit depth is ambiguous"),
        (RGB.astype(np.int32) * 257, "Expected 0 to 255"),
        (RGB.astype(complex), "complex128"),
        (np.stack([RGB, RGB]), "batch"),
        (RGB[:0], "shape"),
        ("photo.jpg", "read_image"),
    ],
)
def test_ambiguous_input_is_rejected(image, message):
    with pytest.raises(InputError, match=message):
        Inverter().derain(image)


def test_rain_follows_the_torch_seed_only_inside_a_data_loader():
    rain = Rain(1, coverage=0.3)

    def load_masks(torch_seed):
        torch.manual_seed(torch_seed)
        loader = torch.utils.data.DataLoader([RGB] * 2, collate_fn=lambda batch: rain(batch[0]))
        return [result.mask.tobytes() for _ in range(2) for result in loader]

    expected = Rain(1)(RGB).image
    assert load_masks(0) == load_masks(0)
    assert len({*load_masks(0), *load_masks(1)}) == 8
    assert np.array_equal(Rain(1)(RGB).image, expected)
