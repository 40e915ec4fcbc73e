"""`apetrap board`: the operations that need root on a trap."""

import logging
from datetime import UTC, datetime
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option
from apetrap.errors import InputError
from apetrap.trap.paths import BOOT_DIRECTORY, INSTALLER_DIRECTORY, resolve_settings_path

logger = logging.getLogger(__name__)


@click.group()
def board() -> None:
    """Set a trap's clock, or halt it. Needs root."""


@board.command("set-clock")
@click.argument("time_text", metavar="TIME")
@config_option
def set_clock(time_text: str, config: Path | None) -> None:
    """Set the clock to TIME, with its offset from UTC: 2027-03-14T09:30+01:00."""
    from apetrap.settings import read_settings
    from apetrap.trap import rtc
    from apetrap.trap.board import Board

    try:
        new_time = datetime.fromisoformat(time_text)
    except ValueError:
        raise InputError(f"'{time_text}' is not a time like 2027-03-14T09:30+01:00") from None
    if new_time.tzinfo is None:
        raise InputError(f"'{time_text}' needs its offset from UTC, such as +01:00 or Z")
    rtc.set_clock(Board(), new_time, read_settings(resolve_settings_path(config)).power.alarm)
    logger.info(f"The clock is set to {new_time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")


@board.command("load-clock")
def load_clock() -> None:
    """Configure a Witty Pi 4 and read its clock. A service runs this at each boot."""
    from apetrap.trap.board import Board
    from apetrap.trap.rtc import load_witty_pi_clock

    load_witty_pi_clock(Board())


@board.command()
def halt() -> None:
    """Set the wake alarm and power off. A service runs this at the daemon's request."""
    from apetrap.trap.board import Board
    from apetrap.trap.power import halt_board

    halt_board(Board())


@board.command(hidden=True)
@click.option("--root", required=True, type=PATH)
def install(root: Path) -> None:
    """Finish what `provision --boot` prepared. install.sh runs this."""
    from apetrap.trap.provisioning import wheels

    # Before the next import, which fails obscurely with the wheels of another OS release.
    wheel_paths = wheels.find_wheels(root / BOOT_DIRECTORY / INSTALLER_DIRECTORY)
    wheels.require_compatible_wheels(wheel_paths, wheels.read_release(root))
    from apetrap.trap.provisioning.installer import install_staged_release

    for line in install_staged_release(root):
        click.echo(line)
