"""Limit the daemon's memory: a Zero 2 W has 512 MB, and camera buffers take up to half."""

import ctypes
import platform

from apetrap.pipeline.models import Models

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure_allocator() -> None:
    """Call before starting a thread."""
    if _GLIBC:
        # Per-thread arenas would each grow to the peak allocation.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        # Allocate frames with mmap: heap fragmentation would add 30 MB.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 1_000_000)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 8_000_000)


def preload_models(models: Models) -> None:
    """Loading doubles a model's memory, so nothing else should run a network meanwhile."""
    for load_model in (models.detector.verifier.load_model, models.embedder.preload_model):
        load_model()
        if _GLIBC:
            _GLIBC.malloc_trim(0)
