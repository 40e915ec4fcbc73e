"""`apetrap review`."""

from pathlib import Path

import click

from apetrap.console import ErrorReporter
from apetrap_camp.commands.options import gallery_option, project_option


@click.command()
@project_option
@gallery_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the URL.")
def review(project_directory: Path, bundle_path: Path | None, port: int, no_browser: bool) -> None:
    """Check and correct names, on a web page that only this computer can open."""
    from apetrap_camp.identification.bundle_import import import_bundle
    from apetrap_camp.identification.clustering import cluster_unknown_tracks
    from apetrap_camp.project.database import open_project
    from apetrap_camp.review.app import serve_project

    with open_project(project_directory) as project:
        if bundle_path:
            import_bundle(project, bundle_path)
        cluster_unknown_tracks(project, ErrorReporter())
        serve_project(project, port, open_browser=not no_browser)
