"""Find the trap's data partition, or create it in the free space of a freshly imaged card."""

import json
import re
import subprocess
from pathlib import Path

from apetrap.errors import InputError
from apetrap.trap.board import run_command
from apetrap.trap.paths import BOOT_DIRECTORY, CARD_DIRECTORY, STATE_DIRECTORY
from apetrap.trap.provisioning.changes import read_text
from apetrap.trap.provisioning.system_files import read_kernel_parameters

_LABEL = "apetrap-data"
_MIN_SIZE_BYTES = 500_000_000
_ALIGNMENT_SECTORS = 8192  # an SD card's 4 MiB erase block


def prepare_data_partition(root: Path, requested_device: str | None) -> str | None:
    """Return the partition's name for fstab, or None if the tracks are to stay on the root.

    Never formats or hides existing data, and is safe to repeat after a power cut.
    """
    fstab_entry = re.search(rf"(?m)^([^#\s]+)\s+{STATE_DIRECTORY}\s", read_text(root / "etc/fstab"))
    if fstab_entry and requested_device in (None, fstab_entry[1]):
        return fstab_entry[1]
    if requested_device and requested_device != f"LABEL={_LABEL}":
        run_command("findfs", requested_device)  # raises if there is no such partition
        return requested_device
    if (root / CARD_DIRECTORY.relative_to("/")).exists():
        return None
    root_device = _find_root_device(root)
    if root_device is None:
        return None
    disk = root_device.with_name(re.sub(r"p?2$", "", root_device.name))
    device = root_device.with_name(root_device.name.removesuffix("2") + "3")
    table = json.loads(run_command("sfdisk", "--json", str(disk)))["partitiontable"]
    if len(table["partitions"]) == 2:
        end_sector = max(entry["start"] + entry["size"] for entry in table["partitions"])
        start_sector = -(-end_sector // _ALIGNMENT_SECTORS) * _ALIGNMENT_SECTORS
        if _get_size_bytes(disk) - start_sector * table["sectorsize"] < _MIN_SIZE_BYTES:
            return None
        _append_partition(disk, start_sector)
    tags = _probe_file_system(device)
    if "TYPE" not in tags:
        run_command("mkfs.ext4", "-q", "-m", "0", "-L", _LABEL, str(device))
    elif tags.get("LABEL") != _LABEL:
        return None
    return f"LABEL={_LABEL}"


def _find_root_device(root: Path) -> Path | None:
    """Return None unless the root is partition 2 of an MBR disk, as in Raspberry Pi OS."""
    for parameter in read_kernel_parameters(root / BOOT_DIRECTORY):
        if match := re.fullmatch(r"root=PARTUUID=([0-9a-f]{8}-02)", parameter):
            return (root / "dev/disk/by-partuuid" / match[1]).resolve(strict=True)
    return None


def _get_size_bytes(disk: Path) -> int:
    with disk.open("rb") as file:
        return file.seek(0, 2)


def _append_partition(disk: Path, start_sector: int) -> None:
    # Wiping matters on a re-imaged card, where the previous file system is still at this offset.
    run_command(
        *("sfdisk", "--append", "--no-reread", "--no-tell-kernel", "--wipe-partitions=always"),
        str(disk),
        stdin=f"start={start_sector}, type=83\n",
    )
    if disk.is_block_device():
        # The kernel cannot reread the whole table of a disk that is in use.
        run_command("partx", "--update", "--nr=3", str(disk))


def _probe_file_system(device: Path) -> dict[str, str]:
    command = ["blkid", "--probe", "--output=export", str(device)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.stderr or result.returncode not in (0, 2):  # 2 means that nothing was found
        raise InputError(f"{device}: cannot be identified ({result.stderr.strip()})")
    return dict(re.findall(r"(?m)^(\w+)=(.*)", result.stdout))
