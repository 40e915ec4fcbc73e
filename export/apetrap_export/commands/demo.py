"""`apetrap demo`."""

import logging
import shlex
import sys
from pathlib import Path

import click

from apetrap.commands.options import PATH

logger = logging.getLogger(__name__)


@click.command()
@click.option(
    "--out", "output_directory", type=PATH, help="A new directory; by default a temporary one."
)
@click.pass_context
def demo(context: click.Context, output_directory: Path | None) -> None:
    """Enrol three apes, run a rendered clip and sync it to a project."""
    from apetrap_export.demo.scenario import prepare_demo

    command_lines, project_directory = prepare_demo(output_directory)
    root = context.find_root()
    assert isinstance(root.command, click.Group)
    for name, *arguments in command_lines:
        logger.info(f"\n$ apetrap {shlex.join([name, *arguments])}")
        command = root.command.get_command(root, name)
        assert command is not None
        with command.make_context(name, arguments, root) as command_context:
            command.invoke(command_context)
    review = [sys.executable, "-m", "apetrap", "review", "--project", str(project_directory)]
    logger.info(f"\nTo check the names and name the unknown ape, run:\n  {shlex.join(review)}")
