"""Faster float32 inference on a CPU, by fusing each convolution with the operations after it.

Unfused, the batch norm, the residual sum and the ReLU each take a pass over memory, and together
cost half as much as the convolution. The rewrite follows the traced data flow, not layer names, and
a block is replaced only if it reproduces the original's output.
"""

import inspect
import operator
from contextlib import suppress

import torch
from torch import Tensor, fx, nn

from rainrig_plugins.detect.fused_convolution import FusedConvolution

_PROBE_SIZE = (64, 96)
_TOLERANCE = 1e-4  # of the largest output value; float32 rounding reaches about 1e-5


def fuse_convolutions(model: nn.Module) -> None:
    """Rewrite the convolutional blocks of `model`, which is on the CPU and in eval mode."""
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    for block in model.children():
        if fused_block := _try_fusing_block(block):
            _replace_forward(block, fused_block)
        else:
            fuse_convolutions(block)


def _replace_forward(block: nn.Module, fused_block: fx.GraphModule) -> None:
    """transformers may add hooks later, to collect feature maps. They need the original layers."""
    original_forward, layers = block.forward, list(block.modules())[1:]

    def forward(*args: Tensor, **kwargs: Tensor) -> object:
        has_hooks = any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
        return (original_forward if has_hooks else fused_block)(*args, *kwargs.values())

    block.forward = forward


@torch.no_grad()
def _try_fusing_block(block: nn.Module) -> fx.GraphModule | None:
    """Return an equivalent of `block`, or None if it is not a traceable function of one image."""
    convolutions = list(filter(FusedConvolution.supports_module, block.modules()))
    # Tracing would fix the branches that depend on further arguments.
    if not convolutions or len(inspect.signature(block.forward).parameters) != 1:
        return None
    shape = (1, convolutions[0].in_channels, *_PROBE_SIZE)
    probe = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with suppress(Exception):  # tracing runs arbitrary code on proxies, which may raise anything
        fused_block = fx.GraphModule(block, _Tracer().trace(block))
        if _rewrite_graph(fused_block):
            expected, actual = block(probe.clone()), fused_block(probe)
            if _is_equivalent(actual, expected):
                return fused_block
    return None


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        if isinstance(module, nn.Identity):
            return False  # so that it leaves no node
        return _is_batch_norm(module) or super().is_leaf_module(module, name)


def _is_batch_norm(module: nn.Module | None) -> bool:
    """Each architecture of transformers has a class of its own for frozen batch norms."""
    return getattr(module, "running_var", None) is not None and not any(module.children())  # type: ignore[union-attr]


def _rewrite_graph(block: fx.GraphModule) -> bool:
    """Replace each convolution, with its norm, sum and ReLU. Return whether there was one."""
    graph, fused_nodes = block.graph, set[fx.Node]()

    def get_module(node: fx.Node | None) -> nn.Module | None:
        return block.get_submodule(str(node.target)) if node and node.op == "call_module" else None

    for node in list(graph.nodes):
        if not FusedConvolution.supports_module(convolution := get_module(node)):
            continue
        chain, inputs, norm = [node], [*node.args], None
        if (user := _get_only_user(node)) and _is_batch_norm(get_module(user)):
            chain.append(user)
            norm = get_module(user)
        if (user := _get_only_user(chain[-1])) and (residual := _get_addend(user, chain[-1])):
            chain.append(user)
            inputs.append(residual)
        user = _get_only_user(chain[-1])
        if has_relu := type(get_module(user)) is nn.ReLU:
            assert user is not None
            chain.append(user)
        name = f"fused_{node.name}"
        block.add_submodule(name, FusedConvolution(convolution, norm, has_relu))
        with graph.inserting_after(chain[-1]):
            fused_node = graph.call_module(name, tuple(inputs))
        chain[-1].replace_all_uses_with(fused_node)
        for replaced_node in reversed(chain):
            graph.erase_node(replaced_node)
        fused_nodes.add(fused_node)
    for node in fused_nodes:
        if _is_residual_disposable(node, fused_nodes):
            node.update_kwarg("in_place", True)
    block.recompile()
    return bool(fused_nodes)


def _get_only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _get_addend(user: fx.Node, node: fx.Node) -> fx.Node | None:
    """Return the tensor that `user` adds to `node`, if it is a sum of two tensors."""
    is_sum = user.target in (operator.add, operator.iadd)
    return next((addend for addend in user.all_input_nodes if is_sum and addend is not node), None)


def _is_residual_disposable(node: fx.Node, fused_nodes: set[fx.Node]) -> bool:
    """Return whether the sum may overwrite the residual of `node`: nothing reads it later."""
    residuals = node.all_input_nodes[1:]  # empty too if the residual is the convolution's input
    return any(
        residual in fused_nodes
        and all(user in fused_nodes and user <= node for user in residual.users)
        for residual in residuals
    )


def _is_equivalent(actual: object, expected: object) -> bool:
    if isinstance(actual, Tensor) and isinstance(expected, Tensor):
        return actual.shape == expected.shape and bool(
            (actual - expected).abs().max() <= _TOLERANCE * expected.abs().max()
        )
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return type(actual) is type(expected) and all(
            map(_is_equivalent, actual, expected, strict=True)
        )
    return False
