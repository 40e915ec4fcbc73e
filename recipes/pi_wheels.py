import subprocess
import sys
from pathlib import Path

import click

from apetrap.commands.options import PATH
from apetrap.trap.provisioning.wheels import PYTHON_VERSIONS

ROOT = Path(__file__).resolve().parents[1]
WHEEL_PLATFORMS = tuple(f"manylinux{tag}_aarch64" for tag in ("2014", "_2_17", "_2_27", "_2_28"))


@click.command()
@click.argument("release", type=click.Choice(list(PYTHON_VERSIONS)))
@click.argument("directory", type=PATH)
def main(release: str, directory: Path) -> None:
    """Write apetrap's wheel and its locked dependencies to DIRECTORY, for `apetrap provision`."""
    run_pip("wheel", "--no-deps", f"--wheel-dir={directory}", str(ROOT))
    run_pip(
        *("download", "--no-deps", "--only-binary=:all:", f"--dest={directory}"),
        *(f"--platform={platform}" for platform in WHEEL_PLATFORMS),
        f"--python-version={PYTHON_VERSIONS[release]}",
        f"--requirement={ROOT / 'locks' / release}.txt",
    )


def run_pip(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments]
    if exit_code := subprocess.call(command):
        sys.exit(exit_code)


if __name__ == "__main__":
    main()
