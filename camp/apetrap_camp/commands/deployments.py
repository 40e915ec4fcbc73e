"""`apetrap deployments`."""

import logging
from pathlib import Path
from typing import Any

import click

from apetrap.commands.options import PATH, json_option
from apetrap.console import print_json, print_table
from apetrap_camp.commands.options import project_option

logger = logging.getLogger(__name__)


@click.command()
@click.argument("sheet_path", metavar="[SHEET]", required=False, type=PATH)
@project_option
@click.option("--out", "output_path", type=PATH, help="Write a CSV, with a row for each new trap.")
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For dates like 01/02/27."
)
@click.option("--time-zone", help="For rows without a time_zone, such as Africa/Abidjan.")
@click.option("--crs", help="For x and y columns in metres, such as EPSG:32629.")
@json_option
def deployments(
    sheet_path: Path | None,
    project_directory: Path,
    output_path: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Load or list the deployments: where each trap was, and when.

    SHEET is a CSV or Excel file with the columns trap, place, latitude, longitude, start, end
    and time_zone. Tables from Camtrap DP, camtrapR and Wildlife Insights load too. The sheet
    replaces the project's deployments; names and reviews are not affected.
    """
    from dataclasses import asdict

    from apetrap_camp.deployments.columns import SheetOptions
    from apetrap_camp.deployments.rows import format_deployment
    from apetrap_camp.deployments.update import update_deployments
    from apetrap_camp.project.deployments import COLUMNS

    rows, warnings = update_deployments(
        project_directory, sheet_path, SheetOptions(**options), output_path
    )
    if as_json:
        for row in rows:
            print_json(asdict(row))
    elif rows:
        fields = list(map(format_deployment, rows))
        names = [name for name in COLUMNS if name == "end" or any(row[name] for row in fields)]
        print_table(names, [[row[name] for name in names] for row in fields])
    for warning in warnings:
        logger.warning(warning)
