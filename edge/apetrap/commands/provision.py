"""`apetrap provision`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from apetrap.commands.options import PATH

logger = logging.getLogger(__name__)

_KEEP_UNKNOWN_PROMPT = (
    "Keep the faces of apes that match nobody in the bundle? Without them, newcomers"
    " leave only a count, and cannot be named at camp"
)
_RADIOS_OFF_PROMPT = (
    "Turn Wi-Fi and Bluetooth off from the next start? If you are logged in over Wi-Fi,"
    " the only way back in will be a USB cable"
)


def _load_defaults(context: click.Context, _: click.Parameter, boot: Path | None) -> Path | None:
    if boot:
        from apetrap.trap.provisioning.boot_partition import read_default_options

        context.default_map = read_default_options(boot)
    return boot


@click.command()
@click.option(
    "--boot",
    type=PATH,
    is_eager=True,
    callback=_load_defaults,
    help="The card's boot partition, on any laptop. Options default to the card's previous ones.",
)
@click.option("--root", type=PATH, help="Instead of --boot: a mounted image. By default, /.")
@click.option("--board", required=True, type=click.Choice(["zero2w", "pi4", "pi5"]))
@click.option("--name", required=True, help="The trap's name. It is stored in every record.")
@click.option(
    "--wheels", "wheel_directory", required=True, type=PATH, help="From `python do.py wheels`."
)
@click.option("--bundle", "bundle_path", type=PATH)
@click.option("--clock", required=True, type=click.Choice(["ds3231", "witty-pi-4", "pi5", "none"]))
@click.option("--keep-unknown/--drop-unknown", default=None, help="Asked if not given.")
@click.option("--radios-off/--radios-on", default=None, help="Asked if not given.")
@click.option(
    "--data-device",
    metavar="LABEL=NAME",
    help="An existing ext4 partition for the tracks. With --boot, one is created by default.",
)
@click.option(
    "--read-only-root/--writable-root", help="Power cuts cannot damage a read-only system."
)
@click.option("--dry-run", is_flag=True, help="Only list what would change.")
def provision(
    boot: Path | None,
    root: Path | None,
    wheel_directory: Path,
    bundle_path: Path | None,
    keep_unknown: bool | None,
    radios_off: bool | None,
    dry_run: bool,
    **fields: Any,
) -> None:
    """Install or update a trap on Raspberry Pi OS, offline. Safe to repeat."""
    from apetrap.identity.bundle import read_bundle
    from apetrap.trap.provisioning import boot_partition, system_files, wheels
    from apetrap.trap.provisioning.changes import apply_changes
    from apetrap.trap.provisioning.options import ProvisioningOptions

    if boot and root:
        raise click.UsageError("Give --boot or --root, not both.")
    root, options = root or Path("/"), ProvisioningOptions(**fields)
    if bundle_path:
        read_bundle(bundle_path)  # fail before prompting
    wheel_paths = wheels.find_wheels(wheel_directory)
    if not boot:
        options.require_persistent_storage()
        wheels.require_compatible_wheels(wheel_paths, wheels.read_release(root))
    if keep_unknown is None:
        keep_unknown = click.confirm(_KEEP_UNKNOWN_PROMPT, default=True, err=True)
    if radios_off is None:
        radios_off = click.confirm(_RADIOS_OFF_PROMPT, default=True, err=True)
    options = replace(options, keep_unknown=keep_unknown, radios_off=radios_off)

    if boot:
        changes = boot_partition.plan_installer(boot, options, bundle_path, wheel_paths)
    else:
        changes = system_files.plan_system(root, options, bundle_path)
        click.echo(f"install {root / wheels.INSTALL_DIRECTORY}")
    for path, state in changes.items():
        click.echo(f"{'remove' if state is None else 'write':<7} {path}")
    if dry_run:
        logger.info("A dry run: nothing was changed.")
        return
    if not boot:
        wheels.install_wheels(wheel_paths, root, options.read_only_root)
    apply_changes(changes)
    if radios_off:
        logger.info("Wi-Fi and Bluetooth will be off from the next start; connect by USB cable.")
    if boot:
        logger.info(
            "Eject the card and start the Pi with it. The Pi installs the release, writes"
            f" {boot_partition.RESULT_FILE} on this partition, and restarts."
        )
    else:
        logger.info("Restart the Pi, then run `apetrap doctor`.")
