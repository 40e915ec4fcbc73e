"""Prepare a card from any laptop: put an installer on its FAT partition, for the next boot."""

import logging
import shutil
import zipfile
from pathlib import Path
from typing import Any

from apetrap.errors import InputError, attribute_errors_to
from apetrap.trap.paths import BOOT_DIRECTORY, INBOX_DIRECTORY, INSTALLER_DIRECTORY
from apetrap.trap.provisioning import system_files
from apetrap.trap.provisioning.changes import Changes, encode_text, filter_changes, read_text
from apetrap.trap.provisioning.options import ProvisioningOptions, read_saved_options
from apetrap.trap.provisioning.system_files import ROOT_OVERLAY, SUSPENDED_ROOT_OVERLAY

logger = logging.getLogger(__name__)

RESULT_FILE = Path(INBOX_DIRECTORY.name, "install-result.txt")
_PENDING_RESULT = (
    "PENDING: the installation has not finished. Start the Pi with this card, and wait.\n"
)
_SCRIPT_FILE = INSTALLER_DIRECTORY / "install.sh"
_SCRIPT_IN_WHEEL = "apetrap/trap/firmware_config/install.sh"
_INSTALLER_PARAMETERS = [
    f"systemd.run=/{(BOOT_DIRECTORY / _SCRIPT_FILE).as_posix()}",
    "systemd.run_success_action=reboot",
    "systemd.run_failure_action=poweroff",  # the script is missing; a reboot would loop
    "systemd.unit=kernel-command-line.target",
]
# These make Trixie and Bookworm grow the root over the space for the data partition.
_RESIZE_PARAMETERS = ("resize", "init=/usr/lib/raspberrypi-sys-mods/firstboot")
_RESERVE_BYTES = 2_000_000


def read_default_options(boot: Path) -> dict[str, Any]:
    """Return the card's current options. Release 0.3.0 saved none, so cmdline.txt is read too."""
    is_root_read_only = ROOT_OVERLAY in system_files.read_kernel_parameters(boot)
    return {"read_only_root": is_root_read_only} | read_saved_options(boot)


def plan_installer(
    boot: Path, options: ProvisioningOptions, bundle_path: Path | None, wheels: list[Path]
) -> Changes:
    states: Changes = dict.fromkeys((boot / INSTALLER_DIRECTORY).glob("*.whl"))
    states |= system_files.plan_boot_files(boot, options, bundle_path)
    states |= {boot / INSTALLER_DIRECTORY / wheel.name: wheel.read_bytes() for wheel in wheels}
    states[boot / _SCRIPT_FILE] = _read_script(wheels)
    states[boot / RESULT_FILE] = encode_text(_PENDING_RESULT)
    # Raspberry Pi Imager's own systemd.run command is removed too; the installer runs it.
    parameters = [
        SUSPENDED_ROOT_OVERLAY if name == ROOT_OVERLAY else name
        for name in system_files.read_kernel_parameters(boot)
        if not (name in _RESIZE_PARAMETERS or name.startswith(("systemd.run", "systemd.unit=")))
    ]
    # Last, so that an interrupted copy starts no installation.
    states |= system_files.plan_kernel_parameters(boot, parameters + _INSTALLER_PARAMETERS)
    changes = filter_changes(states)
    _require_free_space(boot, changes)
    if read_text(boot / "issue.txt").rstrip().endswith("stage2"):
        logger.warning(
            f"{boot}: is Raspberry Pi OS Lite; the installation fails unless python3-picamera2"
            " has been added. The version with desktop includes it."
        )
    return changes


def _read_script(wheels: list[Path]) -> bytes:
    """The script comes from the wheel, so that it matches the release that it installs."""
    wheel = next(wheel for wheel in wheels if wheel.name.startswith("apetrap-"))
    with attribute_errors_to(wheel), zipfile.ZipFile(wheel) as archive:
        if _SCRIPT_IN_WHEEL not in archive.namelist():
            raise InputError(f"{wheel}: has no installer; run `python do.py wheels` again")
        return archive.read(_SCRIPT_IN_WHEEL).replace(b"\r\n", b"\n")  # a Windows checkout


def _require_free_space(boot: Path, changes: Changes) -> None:
    used_bytes = peak_bytes = 0
    for path, state in changes.items():
        used_bytes += len(state) if isinstance(state, bytes) else 0
        peak_bytes = max(peak_bytes, used_bytes)  # an atomic write keeps the old file until the end
        used_bytes -= path.stat().st_size if path.exists() else 0
    required_bytes, free_bytes = peak_bytes + _RESERVE_BYTES, shutil.disk_usage(boot).free
    if required_bytes > free_bytes:
        raise InputError(
            f"{boot}: has {free_bytes / 1e6:.0f} MB free, but {required_bytes / 1e6:.0f} MB"
            " are needed; nothing was changed"
        )
