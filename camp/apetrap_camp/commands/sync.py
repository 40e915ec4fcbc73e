"""`apetrap sync` and `apetrap clear`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, json_option
from apetrap.console import ErrorReporter, format_count, print_json
from apetrap_camp.commands.options import gallery_option, project_option

logger = logging.getLogger(__name__)


@click.command()
@click.argument("paths", metavar="CARD...", nargs=-1, required=True, type=PATH)
@project_option
@gallery_option
@json_option
def sync(
    paths: tuple[Path, ...], project_directory: Path, bundle_path: Path | None, as_json: bool
) -> None:
    """Copy cards into a project, and verify them. It is safe to repeat.

    CARD may also be a USB stick with cards on it, or another team's project. It is only read.
    """
    from apetrap_camp.sync.sources import sync_sources

    errors = ErrorReporter()
    for summary in sync_sources(paths, project_directory, bundle_path, errors):
        if as_json:
            print_json(summary)
    errors.exit_if_any()


@click.command()
@click.argument("card_directory", metavar="CARD", type=PATH)
@project_option
@click.option("--yes", "skip_prompt", is_flag=True, help="Do not ask for confirmation.")
def clear(card_directory: Path, project_directory: Path, skip_prompt: bool) -> None:
    """Remove from a card the tracks that are safely in a project.

    Each is read back from the project and compared first. The card keeps its logs.
    """
    from apetrap_camp.project.database import open_project
    from apetrap_camp.sync.clear import find_synced_files, remove_files

    errors = ErrorReporter()
    with open_project(project_directory, "ro") as project:
        paths_by_card = find_synced_files(project, card_directory, errors)
    if paths_by_card and not skip_prompt:
        tracks = format_count(sum(map(len, paths_by_card.values())), "track")
        prompt = f"Remove {tracks}? {project_directory} will have the only copy"
        click.confirm(prompt, abort=True, err=True)
    removed_count = remove_files(paths_by_card, errors)
    logger.info(f"Removed {format_count(removed_count, 'track')} from {card_directory}")
    errors.exit_if_any()
