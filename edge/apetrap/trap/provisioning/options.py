"""The choices that define a trap. They are saved on its boot partition, for later updates."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec

from apetrap.errors import InputError
from apetrap.settings import read_settings
from apetrap.trap.inbox import find_update_file
from apetrap.trap.paths import INBOX_DIRECTORY, INSTALLER_DIRECTORY

OPTIONS_FILE = INSTALLER_DIRECTORY / "options.json"


@dataclass(frozen=True)
class ProvisioningOptions:
    board: str
    clock: str
    name: str
    data_device: str | None = None
    read_only_root: bool = False
    keep_unknown: bool = False
    radios_off: bool = False

    def __post_init__(self) -> None:
        if not (0 < len(self.name) <= 60 and self.name.isprintable()):
            raise InputError(f"--name: {self.name!r} is not 1 to 60 printable characters")
        device = self.data_device
        if device and not re.fullmatch(r"(LABEL=|UUID=|PARTUUID=|/dev/)[\w/-]+", device):
            raise InputError(f"--data-device: '{device}' is not like LABEL=apes or /dev/mmcblk0p3")
        if self.clock == "pi5" and self.board != "pi5":
            raise InputError(f"--clock pi5 needs --board pi5: a {self.board} has no built-in clock")

    def require_persistent_storage(self) -> None:
        """Not checked on construction, because the installer may yet create the partition."""
        if self.read_only_root and not self.data_device:
            raise InputError("--read-only-root needs --data-device, or a restart erases all tracks")


def read_saved_options(boot: Path) -> dict[str, Any]:
    """Return the fields of the last provisioning's options; none if there was none."""
    path = boot / OPTIONS_FILE
    if not path.is_file():
        return {}
    try:
        fields = asdict(msgspec.json.decode(path.read_bytes(), type=ProvisioningOptions))
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}; delete it and give every option again") from error
    # The user may have edited these two since.
    if settings_path := find_update_file(boot / INBOX_DIRECTORY.name, ".toml"):
        settings = read_settings(settings_path)
        fields |= {"name": settings.name, "keep_unknown": settings.card.keep_unknown}
    return fields
