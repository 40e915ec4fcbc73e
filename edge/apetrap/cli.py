"""The `apetrap` command. Subcommand modules are imported lazily."""

import os
import sys
from functools import cache
from pkgutil import resolve_name
from typing import Any

import click

from apetrap import __version__
from apetrap.console import configure_logging
from apetrap.errors import InputError, format_error

_LAPTOP_PYTHON_VERSION = (3, 14)
_HELP_OPTIONS = ["-h", "--help"]
_TRAP_COMMANDS = {
    "board": "apetrap.commands.board:board",
    "collect": "apetrap.commands.collect:collect",
    "detect": "apetrap.commands.detect:detect",
    "doctor": "apetrap.commands.doctor:doctor",
    "identify": "apetrap.commands.identify:identify",
    "list": "apetrap.commands.list:list_tracks",
    "provision": "apetrap.commands.provision:provision",
    "run": "apetrap.commands.run:run",
    "status": "apetrap.commands.status:status",
    "track": "apetrap.commands.track:track",
}


@cache
def _find_laptop_commands() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group="apetrap.commands")}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_TRAP_COMMANDS | _find_laptop_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        reference = _TRAP_COMMANDS.get(cmd_name) or _find_laptop_commands().get(cmd_name)
        command: click.Command | None = resolve_name(reference) if reference else None
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        is_invoked = not ctx.resilient_parsing and set(arguments).isdisjoint(_HELP_OPTIONS)
        if is_invoked and name not in _TRAP_COMMANDS and sys.version_info < _LAPTOP_PYTHON_VERSION:
            raise click.ClickException(
                f"apetrap {name} needs Python 3.14 and the 'camp' extra;"
                f" this is Python {sys.version.split()[0]}"
            )
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when a reader such as `head` closes the pipe
        except (InputError, OSError, ModuleNotFoundError) as error:
            raise click.ClickException(format_error(error)) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": _HELP_OPTIONS})
@click.version_option(__version__, prog_name="apetrap")
def main() -> None:
    """Recognise individual great apes by face in camera-trap video."""
    # The arrays are small, so these thread pools would cost more CPU time than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    configure_logging()
