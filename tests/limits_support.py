"""Helpers for checking that oversized input is rejected before it is loaded."""

import subprocess
import sys

import pytest

_MEMORY_LIMIT_BYTES = 600_000_000


def run_with_memory_limit(*arguments):
    """Run `apetrap`, assert that it fails without a traceback, and return its stderr."""
    resource = pytest.importorskip("resource")
    result = subprocess.run(
        [sys.executable, "-m", "apetrap", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT_BYTES,) * 2),
        check=False,
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    return result.stderr


def create_1_gb_sparse_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(10**9)
    return path
