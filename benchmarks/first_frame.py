"""The time from the start of `apetrap run camera` to its first buffered frame."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from apetrap.commands.options import PATH

# The camera is a stub without latency; it imports nothing that the daemon does not.
_DAEMON_SCRIPT = """
import os, sys, time
from types import SimpleNamespace
from apetrap.cli import main
main.callback()
import numpy as np
from apetrap.inference import OnnxModel
from apetrap.pipeline.frame_buffer import FrameBuffer

shapes = {"main": (1080, 1920, 3), "lores": (270, 320)}

class Camera:
    camera_controls, sensor_resolution = {}, (4608, 2592)
    __getattr__ = lambda *_: lambda *_, **__: None
    camera_configuration = lambda _: {"main": {"size": (1920, 1080)}, "lores": {"size": (320, 180)}}
    capture_request = lambda _, wait: SimpleNamespace(
        get_metadata=lambda: {"SensorTimestamp": time.monotonic_ns()},
        make_array=lambda name: np.full(shapes[name], 128, np.uint8),
    )

sys.modules["picamera2"] = SimpleNamespace(Picamera2=lambda tuning: Camera())
OnnxModel.load = lambda _: os._exit(1)
FrameBuffer.put_entry = lambda *_: (print(time.monotonic(), flush=True), os._exit(0))
main()
"""


def measure_first_frame_s(bundle_path: Path) -> float:
    """Raise CalledProcessError if a network is loaded first."""
    with TemporaryDirectory() as directory:
        options = ("--card", directory, "--bundle", str(bundle_path))
        command = [sys.executable, "-c", _DAEMON_SCRIPT, "run", "camera", *options]
        start_s = time.monotonic()
        return (
            float(subprocess.check_output(command, env={"RUNTIME_DIRECTORY": directory})) - start_s
        )


@click.command(help=__doc__)
@click.argument("bundle_path", type=PATH)
def main(bundle_path: Path) -> None:
    times_s = [measure_first_frame_s(bundle_path) for _ in range(9)]
    print(f"median {median(times_s):.2f} s, from {min(times_s):.2f} to {max(times_s):.2f} s")


if __name__ == "__main__":
    main()
