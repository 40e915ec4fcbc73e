"""`apetrap export` and `apetrap report`."""

import logging
from pathlib import Path
from typing import Any

import click

from apetrap.commands.options import PATH
from apetrap_camp.commands.options import project_option
from apetrap_camp.formats import FORMATS

logger = logging.getLogger(__name__)

_DESIGNS = "targeted opportunistic simpleRandom systematicRandom clusteredRandom experimental"
_OUTPUT_HELP = "A file for csv, individuals, files and timelapse; otherwise a directory."
_reviewed_option = click.option("--reviewed-only", is_flag=True, help="Omit unreviewed tracks.")
_interval_option = click.option(
    "--interval-min",
    default=30.0,
    type=click.FloatRange(0, 1e6),
    show_default=True,
    help="A longer gap starts a new event.",
)


@click.command()
@project_option
@click.option(
    "--format", "format_name", required=True, type=click.Choice(FORMATS, case_sensitive=False)
)
@click.option("--out", "output_path", required=True, type=PATH, help=_OUTPUT_HELP)
@_reviewed_option
@_interval_option
@click.option(
    "--exact-coordinates",
    is_flag=True,
    help="Give the traps' true positions, with full paths and whole frames. Do not publish this.",
)
@click.option(
    "--whole-frames",
    is_flag=True,
    help="Do not cover the edges of trail cameras' images, where they may print their position.",
)
@click.option("--species", default="Pan troglodytes", show_default=True)
@click.option("--title", help="For camtrap-dp. By default, the project directory's name.")
@click.option("--contact", default="Not stated", help="For camtrap-dp: whom to ask about the data.")
@click.option(
    "--sampling-design",
    type=click.Choice(_DESIGNS.split()),
    default="targeted",
    show_default=True,
    help="For camtrap-dp.",
)
@click.option(
    "--occasion-days", type=click.IntRange(1, 366), default=1, help="For secr.", show_default=True
)
@click.option(
    "--session-days", type=click.IntRange(1), help="For secr: the maximum length of a session."
)
@click.option("--location-id", default="", help="For wildbook: a location that its server lists.")
def export(project_directory: Path, format_name: str, output_path: Path, **options: Any) -> None:
    """Export a project's results to an analysis tool. Tracks that show a person are omitted."""
    from apetrap_camp.formats.export import ExportOptions, export_project

    export_project(project_directory, format_name, output_path, ExportOptions(**options))


@click.command()
@project_option
@click.option("--out", "output_path", type=PATH, help="By default, report.html in the project.")
@_reviewed_option
@_interval_option
def report(
    project_directory: Path, output_path: Path | None, reviewed_only: bool, interval_min: float
) -> None:
    """Summarise a project in one HTML file."""
    from apetrap.storage.output import stage_file
    from apetrap_camp.census.report import write_report
    from apetrap_camp.census.survey import Survey, pause_garbage_collection
    from apetrap_camp.project.database import check_outside_project, open_project

    output_path = output_path or project_directory / "report.html"
    check_outside_project(output_path, project_directory)
    with (
        open_project(project_directory, "ro") as project,
        stage_file(output_path, "census report") as staged,
        pause_garbage_collection(),
    ):
        write_report(Survey(project, reviewed_only, 60 * interval_min), staged)
    logger.info(f"Report: {output_path}")
