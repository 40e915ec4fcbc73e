"""Install the trap's wheels by unpacking them, which needs neither pip nor the Pi's Python.

This module imports no compiled package: on the Pi, it runs before those are known to be usable.
"""

import logging
import os
import re
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

from apetrap.errors import InputError, attribute_errors_to

logger = logging.getLogger(__name__)

PYTHON_VERSIONS = {"bookworm": "3.11", "trixie": "3.13"}
INSTALL_DIRECTORY = Path("opt/apetrap")
STAGING_DIRECTORY = Path("opt/apetrap.new")
"""A release is unpacked here first, so that a failure keeps the previous one."""
_COMPILED_MARKER_FILE = ".compiled"  # apetrap-compile.service tests for it
_UNUSED_MODULES = "/(tests|distutils|f2py|onnxruntime/(quantization|tools|transformers))/"


def find_wheels(directory: Path) -> list[Path]:
    wheels = sorted(directory.glob("[!.]*.whl"))  # macOS adds ._NAME files on FAT
    name_counts = Counter(wheel.name.partition("-")[0] for wheel in wheels)
    if "apetrap" not in name_counts:
        raise InputError(f"{directory}: has no apetrap wheel; run `python do.py wheels`")
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise InputError(
            f"{directory}: has several wheels of {', '.join(duplicates)};"
            " run `python do.py wheels` with an empty directory"
        )
    return wheels


def read_release(root: Path) -> str:
    path = root / "etc/os-release"
    match = re.search(r'(?m)^VERSION_CODENAME="?(\w+)', path.read_text() if path.is_file() else "")
    if not match or match[1] not in PYTHON_VERSIONS:
        raise InputError(f"{root}: is not Raspberry Pi OS Bookworm or Trixie")
    if any(root.glob("usr/lib/python3.*/lib-dynload/*-arm-linux-gnueabihf.so")):
        raise InputError(f"{root}: is a 32-bit system; use the 64-bit Raspberry Pi OS")
    return match[1]


def require_compatible_wheels(wheels: list[Path], release: str) -> None:
    abi_tags = ("none", "abi3", "cp" + PYTHON_VERSIONS[release].replace(".", ""))
    for wheel in wheels:
        *_, abi_tag, platform_tag = ["", *wheel.stem.split("-")]
        if abi_tag not in abi_tags or not platform_tag.endswith(("any", "aarch64")):
            raise InputError(
                f"{wheel.name}: is not for this system, 64-bit {release.title()};"
                f" run `python do.py wheels {release}` with an empty directory"
            )


def install_wheels(wheels: list[Path], root: Path, is_root_read_only: bool) -> None:
    shutil.rmtree(root / STAGING_DIRECTORY, ignore_errors=True)
    for wheel in wheels:
        with attribute_errors_to(wheel), zipfile.ZipFile(wheel) as archive:
            archive.extractall(root / STAGING_DIRECTORY)
    if not compile_staged_release(root) and is_root_read_only:
        logger.warning(
            f"python{PYTHON_VERSIONS[read_release(root)]} is not installed here, so the trap will"
            " compile its modules at every start. Use --boot to avoid that."
        )
    activate_staged_release(root)


def compile_staged_release(root: Path) -> bool:
    """Write bytecode, which the sandboxed service cannot. Return False without the Pi's Python."""
    python = shutil.which(f"python{PYTHON_VERSIONS[read_release(root)]}")
    if python is None:
        return False
    # The laptop's packages use newer syntax, so the exit status is not meaningful.
    command = [python, "-I", "-m", "compileall", "-qq", "-x", _UNUSED_MODULES, "."]
    subprocess.run(command, cwd=root / STAGING_DIRECTORY, check=False)
    (root / STAGING_DIRECTORY / _COMPILED_MARKER_FILE).touch()
    return True


def activate_staged_release(root: Path) -> None:
    os.sync()
    shutil.rmtree(root / INSTALL_DIRECTORY, ignore_errors=True)
    (root / STAGING_DIRECTORY).rename(root / INSTALL_DIRECTORY)
    os.sync()
