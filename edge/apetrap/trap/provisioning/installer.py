"""Finish an installation on the Pi. install.sh runs this from the staged release, as root."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from apetrap import __version__
from apetrap.errors import InputError
from apetrap.settings import Settings, read_settings
from apetrap.trap.board import Board, run_command
from apetrap.trap.diagnostics import run_checks
from apetrap.trap.inbox import find_update_file
from apetrap.trap.paths import BOOT_DIRECTORY, CARD_DIRECTORY, INBOX_DIRECTORY
from apetrap.trap.provisioning import system_files, wheels
from apetrap.trap.provisioning.changes import Changes, apply_changes
from apetrap.trap.provisioning.data_partition import prepare_data_partition
from apetrap.trap.provisioning.options import ProvisioningOptions, read_saved_options

_DEFAULT_TARGET = Path("/lib/systemd/system/multi-user.target")  # a desktop would fill the memory


def install_staged_release(root: Path) -> Iterator[str]:
    """Yield the lines of the result file. A failed check leaves the previous release in place."""
    boot = root / BOOT_DIRECTORY
    options = ProvisioningOptions(**read_saved_options(boot))
    yield f"Release: apetrap {__version__}, on {wheels.read_release(root).title()}"
    yield f"Trap: {options.name} (board {options.board}, clock {options.clock})"
    _run_imager_script(boot)
    system_files.require_packages(root, options)
    inbox = boot / INBOX_DIRECTORY.name
    settings = read_settings(find_update_file(inbox, ".toml"))
    yield from _check_release(root, inbox, settings)
    wheels.compile_staged_release(root)

    options = replace(options, data_device=prepare_data_partition(root, options.data_device))
    options.require_persistent_storage()
    if settings.card.volume and not options.data_device:
        raise InputError("there is no data partition, so remove `volume` from settings.toml")
    changes: Changes = {root / system_files.UNIT_DIRECTORY / "default.target": _DEFAULT_TARGET}
    changes |= system_files.plan_system(root, options, None)
    wheels.activate_staged_release(root)
    apply_changes(changes)
    if options.data_device:
        yield f"Tracks: on the data partition, {options.data_device}"
    else:
        free_gb = shutil.disk_usage(root).free / 1e9
        yield f"Tracks: on the system partition, with {free_gb:.1f} GB free"


def _run_imager_script(boot: Path) -> None:
    """Apply Raspberry Pi Imager's customisation, such as the login, if cloud-init does not."""
    script_path = boot / "firstrun.sh"
    if script_path.exists():
        # The script may remove the systemd.run parameter, which is needed after a power cut.
        parameters = system_files.read_kernel_parameters(boot)
        run_command("bash", str(script_path))
        apply_changes({script_path: None} | system_files.plan_kernel_parameters(boot, parameters))


def _check_release(root: Path, inbox: Path, settings: Settings) -> Iterator[str]:
    """Run the checks of `doctor` that do not depend on the installed services."""
    bundle_path, names = find_update_file(inbox, ".bundle"), {"camera", "networks", "bundle"}
    checks = run_checks(Board(root), settings, CARD_DIRECTORY, bundle_path, inbox / "view.jpg")
    while names:
        name, passed, detail = next(checks)
        names.discard(name)
        if name == "networks" and not passed:
            raise InputError(f"networks: {detail}")
        yield f"{'ok' if passed else 'FAIL':<5} {name:<9} {detail}"
