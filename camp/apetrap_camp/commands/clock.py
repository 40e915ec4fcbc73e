"""`apetrap clock`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import json_option
from apetrap.console import print_json, print_table
from apetrap_camp.commands.options import project_option

logger = logging.getLogger(__name__)

_SHOWED_HELP = "A time on that clock and the true time, in one zone. Give two to correct drift."


@click.command()
@project_option
@click.option("--trap", help="Select the clocks of this trap or camera.")
@click.option("--boot", metavar="ID", help="Select this boot.")
@click.option(
    "--clip", metavar="TEXT", help="Select the clips with TEXT as whole words in the path."
)
@click.option("--reset", metavar="ID", help="Select the clips after this reset of a clock.")
@click.option("--since", metavar="TIME", help="Select only from this raw time on.")
@click.option("--shift", help="The offset to add to the raw times, such as +1h or -365d2h.")
@click.option("--showed", nargs=2, multiple=True, metavar="WRONG RIGHT", help=_SHOWED_HELP)
@click.option("--undo", is_flag=True, help="Restore the raw times.")
@json_option
def clock(
    project_directory: Path,
    shift: str | None,
    showed: tuple[tuple[str, str], ...],
    undo: bool,
    as_json: bool,
    **selectors: str | None,
) -> None:
    """List or correct the clocks of boots and clips. The raw times are kept."""
    from apetrap_camp.deployments import clocks
    from apetrap_camp.project.database import open_project

    selection = clocks.Selection(**selectors)
    change_count = (shift is not None) + bool(showed) + undo
    if change_count > 1 or (change_count and not any(selection._replace(since=None))):
        raise click.UsageError(
            "give --shift, --showed or --undo, with --trap, --boot, --clip or --reset"
        )
    with open_project(project_directory, "rw" if change_count else "ro") as project:
        if change_count:
            with project.transaction():
                summary = clocks.correct_clocks(project, selection, shift, showed)
            logger.info(summary)
        rows = list(map(clocks.summarise_clock, clocks.select_clocks(project, selection)))
    if as_json:
        for row in rows:
            print_json(dict(zip(clocks.SUMMARY_COLUMNS, row, strict=True)))
    else:
        print_table(clocks.SUMMARY_COLUMNS, rows)
