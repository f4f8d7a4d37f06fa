"""Exporting a network to ONNX."""

import logging
import warnings
from importlib.util import find_spec

import torch

from rainrig_core import InputError, describe_missing_package
from rainrig_plugins.training.network import Network


def export_network(network: Network) -> bytes:
    """Return the serialized ONNX graph of `network`, with dynamic batch size, height and width."""
    if not find_spec("onnxscript"):
        raise InputError(describe_missing_package("onnxscript", "onnx"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    dynamic = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"):  # they concern only torch's internals
        program = torch.onnx.export(
            network.eval(),
            (torch.rand(2, 3, 135, 150, device=network.device),),
            input_names=["pictures"],
            output_names=["output"],
            dynamic_shapes=({0: dynamic, 2: dynamic, 3: dynamic},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
