"""The interface between the training loop and a torch network."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rainrig_core import Image
from rainrig_plugins.training import devices
from rainrig_plugins.training.state_dicts import convert_to_arrays, load_state_dict, read_state_dict
from rainrig_plugins.training.tiling import Tiling

# Compilation takes about this long, so it starts once one image size has cost as much.
ADAM_BETAS = (0.9, 0.99)

_WARMUP_FRACTION = 0.05
_COMPILE_AFTER_S = 60


class Network(nn.Module, ABC):
    """`forward` takes float NCHW RGB images of any size, with values from 0 to 1."""

    score_name = "score"
    """The name of the metric that `compute_score` returns."""
    tiling: Tiling | None = Tiling()
    """How large images are split for prediction, or None to predict them whole."""
    input_size: int | None = None
    """If set, each training image is resized to a square of this side instead of being cropped."""
    is_static = False
    """True if every training step launches the same kernels and never waits for the device.
    Such a step is replayed as a CUDA graph, which does not run its Python code."""
    allows_channels_last = True
    """False for a network that may call `view` on its activations."""
    predicts_in_mixed_precision = True
    """False to predict in float32 even where the hardware has bfloat16."""
    out_of_memory_hint = "Use a device with more memory, such as `--device cpu`."
    device = torch.device("cpu")
    """Set by `move_to_device`."""

    def __init__(self) -> None:
        super().__init__()
        self._seconds_by_shape: dict[tuple[int, ...], float] = defaultdict(float)
        self._compiled_predict: Callable[[Tensor], Tensor] | None = None
        self._use_compiler = True

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the scalar loss of `output`. `target` is uint8: NHWC images, or class ids."""
        raise NotImplementedError

    @abstractmethod
    def postprocess(self, output: Tensor) -> Tensor:
        """Convert a batch of outputs to uint8 NHWC images or class ids."""

    @abstractmethod
    def compute_score(self, pairs: Iterable[tuple[Image, Image]]) -> float:
        """Return the score of (prediction, target) pairs. Higher is better."""

    def create_objective(self, options: Any) -> Objective:
        """Return the `Objective` for the `train` keys in `options`; by default it uses `loss`."""
        return Objective(self)

    def preprocess(self, images: Tensor) -> Tensor:
        """Convert a uint8 NHWC batch to the input of `forward`."""
        inputs = convert_to_float(images)
        return inputs if self._uses_channels_last() else inputs.contiguous()

    def move_to_device(self, device: torch.device) -> Self:
        """Move the network to `device`, and return it."""
        self.device = device
        return self.move_module(self)

    def move_module[Module: nn.Module](self, module: Module) -> Module:
        """Move `module` to this network's device and memory format, and return it."""
        if self._uses_channels_last():
            module.to(memory_format=torch.channels_last)
        return module.to(self.device)

    def predict(self, image: Image) -> Image:
        """Return the uint8 output for one image. Raises `RainRigError` if memory runs out."""
        self.eval()
        if self.tiling:
            return self.tiling.apply(self._predict_untiled, image)
        return self._predict_untiled(image)

    def get_weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the arrays that a model file stores."""
        return convert_to_arrays(self.state_dict())

    def set_weights(self, state_dict: Mapping[str, Tensor], source: object = "") -> None:
        """Load `state_dict`. Raises `InputError`, which names `source`, if it does not match."""
        load_state_dict(self, state_dict, source)

    def load_weights(self, path: Path) -> None:
        """Load a model file, a checkpoint or a plain state dict."""
        self.set_weights(read_state_dict(path), path)

    def _uses_channels_last(self) -> bool:
        return self.allows_channels_last and devices.supports_channels_last(self.device)

    def _predict_untiled(self, image: Image) -> Image:
        start_time = time.monotonic()
        message = (
            f"The network ran out of memory on {self.device} for an input of "
            f"{image.shape[1]}x{image.shape[0]} pixels. {self.out_of_memory_hint}"
        )
        with (
            devices.report_out_of_memory(message),
            devices.use_device(self.device),
            torch.inference_mode(),
        ):
            batch = torch.from_numpy(image.copy())[None].to(self.device)
            is_frequent = self._seconds_by_shape[image.shape] > _COMPILE_AFTER_S
            if is_frequent and self._use_compiler and devices.supports_compilation(self.device):
                output = self._predict_compiled(batch)
            else:
                output = self._predict_batch(batch)
            prediction: Image = output[0].cpu().numpy()
        self._seconds_by_shape[image.shape] += time.monotonic() - start_time
        return prediction

    def _predict_compiled(self, batch: Tensor) -> Tensor:
        try:
            if self._compiled_predict is None:
                self._compiled_predict = torch.compile(self._compute_prediction, dynamic=False)
            return self._predict_batch(batch, self._compiled_predict)
        except Exception as error:
            self._use_compiler = False
            devices.warn_of_eager_fallback("torch.compile", error)
            return self._predict_batch(batch)

    def _predict_batch(
        self, batch: Tensor, compute: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        compute = compute or self._compute_prediction
        if not self.predicts_in_mixed_precision:
            return compute(batch)
        with devices.use_mixed_precision(self.device):
            return compute(batch)

    def _compute_prediction(self, batch: Tensor) -> Tensor:
        return self.postprocess(self(self.preprocess(batch)))


class Objective(nn.Module):
    """Holds `network` and any modules that only training needs, such as a discriminator."""

    max_grad_norm = 1.0
    """The gradient norm is clipped to this value."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Return named scalar loss terms, whose sum is minimized."""
        return {"loss": self.network.loss(self.network(images), targets)}

    def initialize_weights(self, *, from_scratch: bool) -> None:
        """Load any pretrained weights. `from_scratch` is False for a loaded network."""

    def create_optimizers(self, learning_rate: float) -> list[Optimizer]:
        """Return the optimizers, with each parameter group at its peak learning rate."""
        return [torch.optim.AdamW(self.parameters(), learning_rate, ADAM_BETAS, fused=True)]

    def get_lr_multiplier(self, progress: float) -> float:
        """Return the fraction of the peak learning rate at `progress`, which runs from 0 to 1."""
        return min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))


class ImageNetNormalization(nn.Module):
    """Normalizes images from 0 to 1 for a network that was pretrained on ImageNet."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", (0.485, 0.456, 0.406)), ("std", (0.229, 0.224, 0.225))):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def convert_to_float(images: Tensor) -> Tensor:
    """Convert a uint8 NHWC batch to float NCHW from 0 to 1."""
    return images.permute(0, 3, 1, 2).float() / 255


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Pad at the right and bottom to a multiple of `multiple`, and to at least twice that.

    Normalization layers need more than one value at the deepest level.
    """
    bottom, right = (max(-side % multiple, 2 * multiple - side) for side in images.shape[-2:])
    if not torch.compiler.is_exporting() and bottom == right == 0:
        return images
    return nn.functional.pad(images, (0, right, 0, bottom), "replicate")
