"""Convert scikit-learn models to ONNX, so that inference needs no scikit-learn."""

import warnings
from typing import Any

import numpy as np
from skl2onnx import to_onnx

from apetrap.arrays import Floats


def convert_to_onnx(model: Any, examples: Floats) -> bytes:
    # skl2onnx reads SVC attributes that scikit-learn has deprecated.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        graph = to_onnx(
            model,
            examples[:1].astype(np.float32),
            "model",
            options={"zipmap": False},
            target_opset={"": 17, "ai.onnx.ml": 3},
        )
    model_bytes: bytes = graph.SerializeToString()
    return model_bytes
