"""An ONNX Runtime wrapper, configured for low CPU time and memory."""

import threading
from pathlib import Path
from typing import Any

from apetrap.arrays import Floats

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


class OnnxModel:
    """A model with one input. It loads lazily, because most clips need only some models."""

    thread_count = 1
    """Per session created from now on. One minimises CPU time; a trap needs low latency too."""

    def __init__(self, model: Path | bytes) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._session: Any = None

    def load(self) -> Any:
        """Return the inference session, creating it on the first call."""
        with self._lock:
            self._session = self._session or self._create_session()
        return self._session

    @property
    def input_shape(self) -> list[Any]:
        return list(self.load().get_inputs()[0].shape)

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.load().get_modelmeta().custom_metadata_map)

    def __call__(self, batch: Floats) -> Floats:
        """Return the model's last output."""
        session = self.load()
        output: Floats = session.run(None, {session.get_inputs()[0].name: batch})[-1]
        return output

    def _create_session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.thread_count
        # Idle threads must sleep, so that a trap uses one core between visits.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        # The arena would retain the memory allocated for the largest input.
        options.enable_cpu_mem_arena = False
        session = onnxruntime.InferenceSession(self._model, options, ["CPUExecutionProvider"])
        # Free the model's bytes, which the session retains only for provider fallback.
        session.disable_fallback()
        self._model = session._model_bytes = b""
        return session
