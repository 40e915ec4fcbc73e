"""Time and memory of a process or a function. Linux only."""

import gc
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# A child inherits its parent's ru_maxrss, so a minimal intermediate process starts the command.
_LAUNCHER_SCRIPT = """
import os, subprocess, sys, time
start_s = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start_s, sum(usage[:2]), usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class ResourceUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} s of CPU, {self.peak_mb:.0f} MB"


def measure_python(*arguments: str | Path) -> ResourceUsage:
    command = [sys.executable, "-S", "-c", _LAUNCHER_SCRIPT, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"python {' '.join(map(str, arguments))} failed:\n{result.stderr}")
    return ResourceUsage(*map(float, result.stdout.split()))


def measure_cli(*arguments: str | Path) -> ResourceUsage:
    return measure_python("-m", "apetrap", *arguments)


def measure_cpu_s(function: Callable[[], object], repeat_count: int = 3) -> float:
    return min(timeit.repeat(function, gc.enable, time.process_time, repeat_count, 1))


def measure_wall_s(function: Callable[..., object], *arguments: object) -> float:
    return timeit.timeit(lambda: function(*arguments), gc.enable, number=1)


def read_memory_mb(field: str) -> float:
    """Return a field of this process's status, such as VmRSS or its peak, VmHWM."""
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6
