"""The files that make Raspberry Pi OS a trap: those of the boot partition, and of the root."""

import re
from pathlib import Path

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from apetrap.errors import InputError
from apetrap.trap.inbox import find_update_file, list_update_files
from apetrap.trap.paths import BOOT_DIRECTORY, INBOX_DIRECTORY, STATE_DIRECTORY
from apetrap.trap.provisioning.changes import Changes, encode_text, filter_changes, read_text
from apetrap.trap.provisioning.options import OPTIONS_FILE, ProvisioningOptions
from apetrap.trap.provisioning.wheels import INSTALL_DIRECTORY

UNIT_DIRECTORY = Path("etc/systemd/system")
ROOT_OVERLAY = "overlayroot=tmpfs:recurse=0"  # recurse=0 keeps the data volume writable
SUSPENDED_ROOT_OVERLAY = "apetrap.suspended_overlay"
"""Replaces ROOT_OVERLAY for the boot that installs a release."""
_MEMORY_CGROUP = "cgroup_enable=memory"  # off in the device trees, which disables MemoryMax
_TRAP_PACKAGE = Path(__file__).parents[1]
# systemd/ and firmware_config/ are inside the package in a wheel, and at the top of a checkout.
_RESOURCES = _TRAP_PACKAGE if (_TRAP_PACKAGE / "systemd").is_dir() else _TRAP_PACKAGE.parents[2]
_FIRMWARE_CONFIG = _RESOURCES / "firmware_config"
_BLOCK_BEGIN, _BLOCK_END = "# apetrap: begin\n", "# apetrap: end\n"
_LAUNCHER = (
    f"#!/bin/sh\nPYTHONPATH=/{INSTALL_DIRECTORY.as_posix()}"
    ' exec /usr/bin/python3 -P -m apetrap "$@"\n'
)


def plan_boot_files(boot: Path, options: ProvisioningOptions, bundle_path: Path | None) -> Changes:
    """Return the state of the boot partition's files, except cmdline.txt. Works on any host."""
    inbox = boot / INBOX_DIRECTORY.name
    for name in ("config.txt", "cmdline.txt"):
        if not (boot / name).is_file():
            raise InputError(f"{boot}: has no {name}, so it is not a Pi's mounted boot partition")
    fragments = ["common", options.board, *["radios-off"] * options.radios_off]
    fragments += [options.clock] if options.clock in ("ds3231", "witty-pi-4") else []
    firmware = "".join(read_text(_FIRMWARE_CONFIG / f"{name}.txt") for name in fragments)
    settings_path = find_update_file(inbox, ".toml") or inbox / "settings.toml"
    states: Changes = {
        boot / "config.txt": _replace_block(boot / "config.txt", firmware),
        settings_path: _render_settings(settings_path, options),
        boot / OPTIONS_FILE: msgspec.json.format(msgspec.json.encode(options)),
    }
    if bundle_path:
        old_paths = {path.name.lower(): path for path in list_update_files(inbox, ".bundle")}
        states |= dict.fromkeys(old_paths.values())
        # On FAT, removing Site.bundle would also remove site.bundle.
        states[old_paths.get("site.bundle", inbox / "site.bundle")] = bundle_path.read_bytes()
    return states


def plan_system(root: Path, options: ProvisioningOptions, bundle_path: Path | None) -> Changes:
    """Return the changes under `root`, whose boot partition is mounted at BOOT_DIRECTORY."""
    boot, units, device = root / BOOT_DIRECTORY, root / UNIT_DIRECTORY, options.data_device
    states = plan_boot_files(boot, options, bundle_path)
    require_packages(root, options)
    mount = f"{device} {STATE_DIRECTORY.as_posix()} ext4 defaults,noatime,nofail 0 2\n"
    states[root / "etc/fstab"] = _replace_block(root / "etc/fstab", mount if device else "")
    states[root / "usr/local/bin/apetrap"] = encode_text(_LAUNCHER)
    # The Witty Pi maker's daemon, if installed, reads the clock as local time.
    states[root / "etc/localtime"] = Path("/usr/share/zoneinfo/Etc/UTC")
    for path in filter(Path.is_file, (_FIRMWARE_CONFIG / "etc").rglob("*")):
        states[root / path.relative_to(_FIRMWARE_CONFIG)] = encode_text(read_text(path))
    for path in (_RESOURCES / "systemd").iterdir():
        states[units / path.name] = encode_text(read_text(path))
    for target, unit, is_enabled in (
        ("multi-user", "apetrap.service", True),
        ("multi-user", "apetrap-halt.path", True),
        ("multi-user", "apetrap-compile.service", True),
        ("multi-user", "apetrap-clock.service", options.clock == "witty-pi-4"),
        ("cloud-init", "apetrap-disable-cloud-init.service", True),
    ):
        states[units / f"{target}.target.wants" / unit] = Path("..", unit) if is_enabled else None
    serial_login = Path("/lib/systemd/system/serial-getty@.service")
    states[units / "getty.target.wants/serial-getty@ttyGS0.service"] = serial_login
    # Last, because with the overlay enabled a repeated attempt could not write to the root.
    managed = (_MEMORY_CGROUP, ROOT_OVERLAY, SUSPENDED_ROOT_OVERLAY)
    parameters = [name for name in read_kernel_parameters(boot) if name not in managed]
    parameters += [_MEMORY_CGROUP, *[ROOT_OVERLAY] * options.read_only_root]
    return filter_changes(states | plan_kernel_parameters(boot, parameters))


def read_kernel_parameters(boot: Path) -> list[str]:
    return read_text(boot / "cmdline.txt").split()


def plan_kernel_parameters(boot: Path, parameters: list[str]) -> Changes:
    return {boot / "cmdline.txt": encode_text(" ".join(parameters) + "\n")}


def require_packages(root: Path, options: ProvisioningOptions) -> None:
    package_paths = {"python3-picamera2": "usr/lib/python3/dist-packages/picamera2"}
    if options.read_only_root:
        package_paths["overlayroot"] = "etc/overlayroot.conf"
    if missing := [name for name, path in package_paths.items() if not (root / path).exists()]:
        raise InputError(
            f"{root}: packages are missing; with a network, run: apt install"
            f" --no-install-recommends {' '.join(missing)}"
            " (Raspberry Pi OS with desktop includes python3-picamera2; Lite does not)"
        )


def _render_settings(path: Path, options: ProvisioningOptions) -> bytes:
    """Set the keys that `options` determine, and keep the user's other keys and comments."""
    text = read_text(path) or read_text(_FIRMWARE_CONFIG / "settings.toml")
    updates = [("", "name", options.name), ("card", "keep_unknown", options.keep_unknown)]
    updates += [("card", "volume", STATE_DIRECTORY.as_posix())] if options.data_device else []
    updates += [("power", "alarm", options.clock)] if options.clock == "witty-pi-4" else []
    try:
        for table, key, value in updates:
            document = tomlkit.parse(text)
            if key not in (document.get(table, {}) if table else document):
                # Reuse the commented example: uncommenting it later would duplicate the key.
                document = tomlkit.parse(text.replace(f"\n# {key} =", f"\n{key} =", 1))
            (document.setdefault(table, {}) if table else document)[key] = value
            text = document.as_string()
        return text.encode()
    except (TOMLKitError, TypeError, UnicodeEncodeError) as error:
        raise InputError(f"{path}: invalid settings ({error}); correct or delete it") from error


def _replace_block(path: Path, block: str) -> bytes:
    text = re.sub(f"{_BLOCK_BEGIN}.*?{_BLOCK_END}", "", read_text(path), flags=re.DOTALL)
    text += "\n" if text and not text.endswith("\n") else ""
    return encode_text(text + (_BLOCK_BEGIN + block + _BLOCK_END if block else ""))
