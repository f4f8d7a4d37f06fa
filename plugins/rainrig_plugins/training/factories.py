"""Creating a derainer or segmenter plugin from a plain `nn.Module`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, PydanticUserError, TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from rainrig_core import Labels, TrainingJob, find_label_set
from rainrig_plugins.training.learner import Learner
from rainrig_plugins.training.models import TorchDerainer, TorchSegmenter

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from rainrig_plugins.training.adapters import AdapterOptions
    from rainrig_plugins.training.network import Network

type _Tile = Annotated[int, Field(ge=64)] | None
type _SizeMultiple = Annotated[int, Field(ge=1, le=1024)]

_DEFAULT_SIZE_MULTIPLE = 32
_CLASS_COUNT_PARAMETERS = ("num_classes", "n_classes", "classes", "class_count")
_ENTRY_KEYS = ("use", "name", "weights", "train", "device")


def create_torch_derainer(
    network: Callable[..., nn.Module],
    *,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    optimizer: Callable[..., Optimizer] | None = None,
) -> type[TorchDerainer]:
    """Create a derainer plugin that trains, stores and runs a plain PyTorch network.

    Args:
        network: An `nn.Module` class, or a function that returns a module. Its parameters become
            the plugin's options. The module maps float NCHW RGB images, from 0 to 1, to the same.
        loss: Takes the output and the clean images, both float32 NCHW, and returns a scalar.
            The default is the Charbonnier loss.
        optimizer: An optimizer class, a `functools.partial` of one, or a function of the module
            and optionally the recipe's learning rate. The default is AdamW.

    Returns:
        A class for the hook `rainrig_derainers` to offer.

    Raises:
        TypeError: `network` is an instance, or has a required parameter that cannot be an option.
    """
    return _create_plugin_class(_UserDerainer, network, loss, optimizer)


def create_torch_segmenter(
    network: Callable[..., nn.Module],
    *,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    optimizer: Callable[..., Optimizer] | None = None,
) -> type[TorchSegmenter]:
    """Create a segmenter plugin that trains, stores and runs a plain PyTorch network.

    Args:
        network: An `nn.Module` class, or a function that returns a module. A parameter named
            `num_classes`, `n_classes`, `classes` or `class_count` receives the size of the label
            set, and the others become the plugin's options. The module maps float NCHW RGB images,
            from 0 to 1, to NCHW logits of the same height and width.
        loss: Takes the float32 logits and int64 NHW class ids, with -100 for unlabelled pixels,
            and returns a scalar. The default is cross-entropy.
        optimizer: As for `create_torch_derainer`.

    Returns:
        A class for the hook `rainrig_segmenters` to offer.

    Raises:
        TypeError: `network` is an instance, or has a required parameter that cannot be an option.
    """
    return _create_plugin_class(_UserSegmenter, network, loss, optimizer)


class _UserModel(Learner):
    inference_options = ("tile",)
    _callables: ClassVar[Mapping[str, Any]]
    """The arguments of the factory, in a mapping so that they do not become methods."""
    _reserved_parameters: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        *,
        tile: _Tile = None,
        size_multiple: _SizeMultiple = _DEFAULT_SIZE_MULTIPLE,
        **network_options: Any,
    ) -> None:
        self._tile, self._size_multiple = tile, size_multiple
        self._network_options = network_options

    def lacks(self, options: Mapping[str, Any] | None) -> list[str]:
        self._run_trial_batch(options)
        return []

    def fit(self, job: TrainingJob) -> None:
        self._run_trial_batch(job.options)
        super().fit(job)

    def _run_trial_batch(self, options: Mapping[str, Any] | None) -> None:
        from rainrig_plugins.training.trainer import seed_torch
        from rainrig_plugins.training.trial_batch import run_trial_batch

        train_options = None if options is None else self.train_options(**options)
        with seed_torch(0, self._resolve_device()):
            run_trial_batch(self._create_network, train_options, type(self).__name__)

    def _create_module(self, **arguments: Any) -> nn.Module:
        from rainrig_plugins.training.trial_batch import report_user_errors

        with report_user_errors(f"Constructing {type(self).__name__} failed"):
            module: nn.Module = self._callables["network"](**self._network_options, **arguments)
        return module

    def _get_adapter_options(self) -> AdapterOptions:
        from rainrig_plugins.training.adapters import AdapterOptions

        loss, optimizer = self._callables["loss"], self._callables["optimizer"]
        return AdapterOptions(loss, optimizer, self._size_multiple, self._tile)


class _UserDerainer(_UserModel, TorchDerainer):
    def build(self) -> Network:
        from rainrig_plugins.training.adapters import DerainerAdapter

        return DerainerAdapter(self._create_module(), self._get_adapter_options())


class _UserSegmenter(_UserModel, TorchSegmenter):
    incidental = ("labels",)
    _reserved_parameters = _CLASS_COUNT_PARAMETERS

    def __init__(
        self,
        *,
        labels: Labels | None = None,
        tile: _Tile = None,
        size_multiple: _SizeMultiple = _DEFAULT_SIZE_MULTIPLE,
        **network_options: Any,
    ) -> None:
        super().__init__(tile=tile, size_multiple=size_multiple, **network_options)
        self.label_set = find_label_set(labels) if labels else None

    def build(self) -> Network:
        from rainrig_plugins.training.adapters import SegmenterAdapter

        parameters = inspect.signature(self._callables["network"]).parameters
        counts = {name: self.class_count for name in _CLASS_COUNT_PARAMETERS if name in parameters}
        module = self._create_module(**counts)
        return SegmenterAdapter(module, self.class_count, self._get_adapter_options())


def _create_plugin_class[Plugin: _UserModel](
    base: type[Plugin], network: Callable[..., Any], loss: object, optimizer: object
) -> type[Plugin]:
    if not isinstance(network, type) and hasattr(network, "state_dict"):
        name = type(network).__name__
        raise TypeError(f"`network` must be a class or a function: pass {name}, not {name}(...)")
    *own_parameters, _ = inspect.signature(base.__init__).parameters.values()
    taken_names = {*_ENTRY_KEYS, *(parameter.name for parameter in own_parameters)}
    parameters = [*own_parameters, *_list_options(network, taken_names, base._reserved_parameters)]

    def initialize(self: Plugin, **options: Any) -> None:
        base.__init__(self, **options)

    # A plugin's options are read from the signature and annotations of its constructor.
    vars(initialize)["__signature__"] = inspect.Signature(parameters)
    initialize.__annotations__ = {
        parameter.name: parameter.annotation
        for parameter in parameters
        if parameter.annotation is not parameter.empty
    }
    unwrapped = getattr(network, "func", network)
    name = getattr(unwrapped, "__name__", type(unwrapped).__name__)
    namespace = {
        "__init__": initialize,
        "__doc__": unwrapped.__doc__ or f"The PyTorch network {name}.",
        # Cache keys cover the source of a plugin's module, and of the modules that it imports.
        "__module__": sys._getframe(2).f_globals["__name__"],
        "_callables": {"network": network, "loss": loss, "optimizer": optimizer},
    }
    return type(name, (base,), namespace)


def _list_options(
    network: Callable[..., Any], taken_names: set[str], reserved_names: tuple[str, ...]
) -> list[inspect.Parameter]:
    """Return the parameters of `network` that a recipe can set. The others keep their defaults."""
    options = []
    for name, parameter in inspect.signature(network, eval_str=True).parameters.items():
        if name in reserved_names or parameter.kind in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            continue
        if name not in taken_names and _is_serializable(parameter):
            options.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"a recipe cannot set the network's required parameter `{name}`. Give it a "
                "default, or wrap the network in a function."
            )
    return options


def _is_serializable(parameter: inspect.Parameter) -> bool:
    """Return False for a parameter such as `activation=nn.ReLU`, which a model file cannot hold."""
    try:
        if parameter.annotation is not parameter.empty:
            TypeAdapter(parameter.annotation).json_schema()
        if parameter.default is not parameter.empty:
            to_json(parameter.default)
    except PydanticUserError, PydanticSerializationError:
        return False
    return True
