"""Thread priorities, and the handling of unexpected exceptions in the daemon's loops."""

import gc
import logging
import os
import sys
import traceback
from importlib import import_module
from types import TracebackType

from apetrap.inference import OnnxModel
from apetrap.parallel import get_cpu_count

logger = logging.getLogger(__name__)

_WORKER_NICENESS = 5
_SWITCH_INTERVAL_S = 0.001
_MAX_CONSECUTIVE_ERRORS = 50
_MAX_LOGGED_ERRORS = 3


def configure_threads() -> None:
    """Call before opening the camera."""
    OnnxModel.thread_count = get_cpu_count()
    # The capture thread waits up to this long for the GIL after each of its OpenCV calls.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # This import holds the GIL, so on a worker thread it would stall capture. Loading does not.
    import_module("onnxruntime")
    # A full collection also holds the GIL; this excludes the imported modules' objects from it.
    gc.freeze()


def lower_thread_priority() -> None:
    """On Linux this affects only the calling thread and those that it creates."""
    os.nice(_WORKER_NICENESS)


class ErrorGuard:
    """A context manager that logs and suppresses an exception, so that a loop skips one item.

    After 50 consecutive exceptions it suppresses no more, so that systemd restarts the daemon.
    """

    def __init__(self, stage_name: str, expected: tuple[type[Exception], ...] = ()) -> None:
        """Exceptions of the `expected` types propagate."""
        self._stage_name, self._expected = stage_name, expected
        self._error_count = self._consecutive_count = 0
        self.fault: str | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if not isinstance(error, Exception) or isinstance(error, self._expected):
            self._consecutive_count = 0
            return False
        self._error_count += 1
        self._consecutive_count += 1
        if self._error_count <= _MAX_LOGGED_ERRORS:
            logger.warning("".join(traceback.format_exception(error)))
        self.fault = (
            f"unexpected errors in {self._stage_name}: {self._error_count};"
            f" the last was {type(error).__name__}: {error}"
        )
        return self._consecutive_count < _MAX_CONSECUTIVE_ERRORS
