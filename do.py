"""Run apetrap from a clone. This script installs uv, which installs the rest into .venv.

python3 do.py demo                    the whole job, on rendered material
python3 do.py test [OPTIONS]          the tests; OPTIONS go to pytest
python3 do.py wheels OS DIRECTORY     wheels for `apetrap provision`; OS is bookworm or trixie
python3 do.py uv ARGUMENTS            uv itself
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
UV_ENVIRONMENT = ROOT / ".venv-uv"
UV_SCRIPTS = UV_ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
UV = UV_SCRIPTS / ("uv.exe" if os.name == "nt" else "uv")
RUN_PYTHON = ["run", "--frozen", "--project", str(ROOT), "python"]
UV_ARGUMENTS = {
    "demo": [*RUN_PYTHON, "-m", "apetrap", "demo"],
    "test": ["--directory", str(ROOT), *RUN_PYTHON, "-m", "pytest"],
    "wheels": [*RUN_PYTHON, str(ROOT / "recipes" / "pi_wheels.py")],
    "uv": [],
}


def run_quietly(*command: "str | Path") -> bool:
    return subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode == 0


def install_uv() -> None:
    print(f"Installing into {ROOT / '.venv'}; this is needed once.", file=sys.stderr)
    if not run_quietly(sys.executable, "-m", "venv", UV_ENVIRONMENT):
        sys.exit(f"Cannot create {UV_ENVIRONMENT}. On Debian or Ubuntu, install python3-venv.")
    if not run_quietly(UV_SCRIPTS / "python", "-m", "pip", "install", "uv"):
        sys.exit("Cannot install uv with pip. The first run needs an internet connection.")


def require_python() -> None:
    if not (run_quietly(UV, "python", "find") or run_quietly(UV, "python", "install", "--no-bin")):
        version = (ROOT / ".python-version").read_text().strip()
        sys.exit(f"Install Python {version} from python.org: none was found or could be fetched.")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in UV_ARGUMENTS:
        sys.exit(__doc__)
    if not UV.exists():
        install_uv()
    require_python()
    sys.exit(subprocess.call([UV, *UV_ARGUMENTS[sys.argv[1]], *sys.argv[2:]]))


if __name__ == "__main__":
    main()
