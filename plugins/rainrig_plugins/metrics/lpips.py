"""LPIPS (Zhang et al., 2018), computed by TorchMetrics."""

from collections import OrderedDict
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rainrig_core import Image, InputError, Metric, PictureError
from rainrig_plugins.training.pretrained import check_pretrained_weights, load_pretrained_weights

if TYPE_CHECKING:
    from torch import nn

_VGG_WEIGHTS = "vgg16.tv_in1k"
_MIN_SIDE_PX = 32


class Lpips(Metric):
    """The learned perceptual distance LPIPS, version 0.1. Lower is better."""

    higher_is_better = False

    def __init__(
        self, net: Literal["vgg", "alex", "squeeze"] = "vgg", net_file: Path | None = None
    ) -> None:
        """`net_file` has the backbone's ImageNet weights, with the keys of torchvision's model."""
        self._net, self._net_file = net, net_file

    def list_missing_requirements(self) -> list[str]:
        if self._net == "vgg" or self._net_file:
            return check_pretrained_weights(_VGG_WEIGHTS, self._net_file, "net")
        try:
            _ = self._network  # torchvision can only be asked by downloading
        except InputError as error:
            return [str(error)]
        return []

    def compute_score(self, image: Image, reference: Image) -> float:
        import torch

        height, width = image.shape[:2]
        if min(height, width) < _MIN_SIDE_PX:
            raise PictureError(
                f"LPIPS needs at least {_MIN_SIDE_PX}x{_MIN_SIDE_PX} pixels, not {width}x{height}."
            )
        device = next(self._network.parameters()).device
        batches = (
            torch.tensor(array.copy(), device=device)[None].permute(0, 3, 1, 2) / 255
            for array in (image, reference)
        )
        with torch.inference_mode():
            return float(self._network(*batches, normalize=True))

    @cached_property
    def _network(self) -> nn.Module:
        import torch
        from torch import nn

        # The public class can take neither the backbone nor the linear layers from elsewhere.
        from torchmetrics.functional.image.lpips import _LPIPS

        from rainrig_plugins.training.devices import resolve_device

        loads_backbone = self._net == "vgg" or self._net_file is not None
        try:
            network = _LPIPS(pretrained=False, net=self._net, pnet_rand=loads_backbone)
        except OSError as error:
            raise InputError(
                f"torchvision's weights for `net: {self._net}` can't be downloaded ({error}). "
                "Give them as `net_file`, or use `net: vgg`."
            ) from error
        # This file is in a format that torch reads only as a pickle, so `pretrained=True` fails.
        # It is part of the installed package, and as trusted as its code.
        path = files("torchmetrics") / f"functional/image/lpips_models/{self._net}.pth"
        with path.open("rb") as file:
            linear_weights = torch.load(file, map_location="cpu", weights_only=False)
        for index, layer in enumerate(network.lins):
            layer.load_state_dict({"model.1.weight": linear_weights[f"lin{index}.model.1.weight"]})
        if loads_backbone:
            # The backbone's slices keep the indices of torchvision's `features`.
            layers = OrderedDict(
                (name.rpartition(".")[2], layer)
                for name, layer in network.net.named_modules()
                if name.count(".") == (2 if self._net == "squeeze" else 1)
            )
            features = nn.ModuleDict({"features": nn.Sequential(layers)})
            name = _VGG_WEIGHTS if self._net == "vgg" else self._net
            load_pretrained_weights(features, name, self._net_file)
        return network.to(resolve_device(self.device))
