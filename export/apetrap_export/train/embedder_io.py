"""Load an embedder from a checkpoint or ONNX, and save it as int8 ONNX."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch

from apetrap.errors import InputError
from apetrap.faces.alignment import align_crop
from apetrap.faces.face import Crop
from apetrap.identity.embedder import METADATA_KEY, EmbedderMetadata
from apetrap_export.train import onnx_export
from apetrap_export.train.embedder_network import SIDE_PX, EmbedderNetwork
from apetrap_export.train.loop import load_checkpoint

_INT8_TOLERANCE = 0.25


def load_from_checkpoint(path: Path) -> EmbedderNetwork:
    network, state = EmbedderNetwork(pretrained=False), load_checkpoint(path)["network"]
    if "embedder.positions" not in state:
        raise InputError(f"{path}: not an embedder's checkpoint")
    network.load_state_dict({name: state[f"embedder.{name}"] for name in network.state_dict()})
    return network.eval()


def load_from_onnx(model_bytes: bytes) -> EmbedderNetwork:
    """Dequantise the int8 weights, and freeze the head to preserve the embedding space."""
    graph = onnx.load_from_string(model_bytes).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for name in [name.removesuffix(".int8") for name in arrays if name.endswith(".int8")]:
        arrays[name] = arrays[f"{name}.int8"] * arrays[f"{name}.scales"]
    network = EmbedderNetwork(pretrained=False)
    # The exporter renames the matrices, but preserves their order.
    matrices = (
        node.input[1].removesuffix("_quantized")
        for node in graph.node
        if node.op_type == "MatMulInteger"
    )
    layers = (name for name, layer in network.named_modules() if isinstance(layer, torch.nn.Linear))
    for layer, matrix in zip(layers, matrices, strict=True):
        arrays[f"{layer}.weight"] = (arrays[f"{matrix}_quantized"] * arrays[f"{matrix}_scale"]).T
    arrays["head.0.num_batches_tracked"] = np.array(0)
    network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
    network.head.requires_grad_(False)
    return network.eval()


def save_embedder(
    network: EmbedderNetwork, metadata: EmbedderMetadata, test_crops: Sequence[Crop], path: Path
) -> None:
    images = [align_crop(crop, SIDE_PX) for crop in test_crops]
    rounded = _round_stochastically(network) if network.is_head_frozen else network
    model = onnx_export.trace_network(rounded, images[0])
    model = onnx_export.quantise_weights(onnx_export.quantise_matmuls(model))
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(metadata).decode()})
    onnx_export.verify_and_save(model, network, images, _INT8_TOLERANCE, path)


def _round_stochastically(network: EmbedderNetwork) -> EmbedderNetwork:
    """Most fine-tuning updates are under half an int8 step; rounding to nearest would undo them."""
    network, generator = deepcopy(network), torch.Generator().manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and layer.weight.requires_grad:
            weights = layer.weight.data
            step = weights.abs().amax(1, keepdim=True) / onnx_export.MATMUL_STEP_COUNT
            weights.div_(step).add_(torch.rand(weights.shape, generator=generator))
            weights.floor_().mul_(step)
    return network
