"""`apetrap enrol`."""

from typing import Any

import click

from apetrap.commands.options import PATH, cropped_option, json_option
from apetrap.console import ErrorReporter, print_json
from apetrap_export.commands.options import embedder_option, where_option


@click.command()
@click.argument("photos_path", metavar="[PHOTOS]", required=False, type=PATH)
@click.option("--project", "project_directory", type=PATH, help="Use its confirmed tracks.")
@click.option("--out", "bundle_path", required=True, type=PATH, help="The bundle to write.")
@cropped_option
@where_option
@click.option(
    "--recogniser",
    "recogniser_kind",
    type=click.Choice(["neural", "classic"]),
    default="neural",
    help="classic is the paper's method, and far less accurate.",
)
@embedder_option
@json_option
def enrol(as_json: bool, **options: Any) -> None:
    """Make a bundle from named photos, a project's confirmed tracks, or both.

    PHOTOS is a directory with a subdirectory of photos or short videos for each individual, or a
    table with the columns path and individual, and optionally encounter, sex and landmarks.
    """
    from apetrap_camp.identification.gallery import build_bundle

    if not (options["photos_path"] or options["project_directory"]):
        raise click.UsageError("give PHOTOS, --project or both")
    report = build_bundle(**options, on_error=(errors := ErrorReporter()))
    if as_json:
        print_json(report)
    errors.exit_if_any()
