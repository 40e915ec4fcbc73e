"""Measurements for docs/figures.md. Run each as `python -m benchmarks.NAME`."""

import os
from pathlib import Path

DATA = Path(os.environ.get("APETRAP_DATA") or Path(__file__).parents[2] / "shared" / "data")
