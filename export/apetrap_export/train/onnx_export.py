"""Export a trained network to ONNX, quantise it, and verify its outputs against torch's."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import QuantType, quantize_dynamic

from apetrap.arrays import Image
from apetrap.errors import InputError
from apetrap.inference import OnnxModel
from apetrap.storage.output import stage_file

logger = logging.getLogger(__name__)
MATMUL_STEP_COUNT = 64
"""Quantisation steps from zero to a row's largest weight, in `quantise_matmuls`."""
_OPSET = 20


def trace_network(
    network: torch.nn.Module, example: Image, dynamic_size: bool = False
) -> onnx.ModelProto:
    """Return the float model, with a batch size of 1."""
    dynamic_axes = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.from_numpy(example[None]),),
            input_names=["pixels"],
            opset_version=_OPSET,
            dynamic_shapes=(dynamic_axes,) if dynamic_size else None,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter attaches stack traces, with local paths, to every node.
    graph = model.graph
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        proto.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model


def quantise_matmuls(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert MatMul nodes to int8: a quarter of the size, and faster."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "int8.onnx")
        logging.disable(logging.WARNING)
        # 7-bit weights (reduce_range) cannot saturate on AVX2, so x86 and ARM results agree.
        options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
        quantize_dynamic(model, path, ["MatMul"], **options)
        logging.disable(logging.NOTSET)
        return onnx.load(path)


def quantise_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store large float tensors as int8, with nodes that dequantise them at load time."""
    graph = model.graph
    for tensor in list(graph.initializer):
        name, weights = tensor.name, to_array(tensor)
        if weights.dtype != np.float32 or weights.size < 20_000:
            continue
        scales = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True) / 127 + 1e-12
        quantised = from_array(np.round(weights / scales).astype(np.int8), f"{name}.int8")
        graph.initializer.remove(tensor)
        graph.initializer.extend([quantised, from_array(scales, f"{name}.scales")])
        cast = make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, make_node("Mul", [f"{name}.float", f"{name}.scales"], [name]))
        graph.node.insert(0, cast)
    return model


def verify_and_save(
    model: onnx.ModelProto,
    network: Callable[[torch.Tensor], torch.Tensor],
    images: list[Image],
    tolerance: float,
    path: Path,
) -> None:
    """Write `model` only if its relative L2 error on `images` is within `tolerance`."""
    model_bytes = model.SerializeToString()
    runtime_model = OnnxModel(model_bytes)
    with torch.no_grad():
        outputs = [network(torch.from_numpy(image[None].copy())).numpy() for image in images]
    expected = np.concatenate(outputs, axis=None)
    actual = np.concatenate([runtime_model(image[None]) for image in images], axis=None)
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not error <= tolerance:
        raise InputError(f"{path}: not written: export error {error:.2%} exceeds {tolerance:.2%}")
    with stage_file(path, "network") as staged:
        staged.write_bytes(model_bytes)
    logger.info(f"Wrote {path} ({len(model_bytes) / 1e6:.1f} MB), with export error {error:.2%}")
