"""`Rain` as a torchvision transform."""

from typing import Any

import numpy as np
import PIL.Image
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from rainrig_core import InputError, Rain

_KEY_COUNT = 2**53


class TorchvisionRain(v2.Transform):  # type: ignore[misc]
    """Renders drops onto the images and videos of a sample. Masks, boxes and keypoints are kept.

    As in other torchvision transforms, all images of one call get the same parameters.

    Args:
        p: The probability that a call adds rain.
        seed: If given, it decides the rain as it does for `Rain`. Otherwise torch's seed does.
        **options: The options of `Rain`.

    Raises:
        InputError: If `p` is not from 0 to 1, or an option is unknown or out of range.
    """

    def __init__(self, p: float = 1.0, seed: int | None = None, **options: Any) -> None:
        if not 0 <= p <= 1:
            raise InputError(f"p: expected a probability from 0 to 1, not {p!r}.")
        super().__init__()
        self.p, self.seed = p, seed
        self._rain = Rain(seed or 0, **options)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        """Return the values with which `transform` repeats a call."""
        if self.seed is None:
            key = int(torch.randint(_KEY_COUNT, ()))
        else:
            key = self._rain.sample_parameters((1, 1)).water_seed
        return {"key": key, "is_applied": key < self.p * _KEY_COUNT}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        """Return an image, or a tensor of them, with the rain of `params`."""
        if not params["is_applied"]:
            return inpt
        if isinstance(inpt, torch.Tensor) and inpt.ndim > 3:
            images = [self.transform(image, params) for image in inpt]
            return torch.stack(images).as_subclass(type(inpt))
        return self._rain(inpt, key=params["key"]).image

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        """Select the inputs that are typed as images, or else the first plain tensor or array."""
        is_selected = [False] * len(flat_inputs)
        for index, value in enumerate(flat_inputs):
            if isinstance(value, PIL.Image.Image):
                # Segmentation datasets return the mask as a second PIL image with one band.
                is_selected[index] = len(value.getbands()) > 1 or not any(is_selected)
            else:
                is_selected[index] = isinstance(value, tv_tensors.Image | tv_tensors.Video)
        for index, value in enumerate(flat_inputs):
            if _is_plain_array(value) and value.ndim > 1 and not any(is_selected):
                is_selected[index] = True
        return is_selected


def _is_plain_array(value: object) -> bool:
    is_array = isinstance(value, torch.Tensor | np.ndarray)
    return is_array and not isinstance(value, tv_tensors.TVTensor)
