"""Sync a list of cards and projects. An error in one does not stop the others."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apetrap.console import ErrorReporter, format_count
from apetrap.errors import ErrorHandler, InputError
from apetrap.files import format_path
from apetrap.storage.card import Card
from apetrap_camp.errors import report_errors
from apetrap_camp.identification.bundle_import import import_bundle
from apetrap_camp.identification.naming import log_questions, update_names
from apetrap_camp.project import media, tracks, traps
from apetrap_camp.project.database import DATABASE_FILE, Project, open_project
from apetrap_camp.sync.card import sync_card
from apetrap_camp.sync.discovery import find_cards
from apetrap_camp.sync.notices import list_clock_notices
from apetrap_camp.sync.other_project import sync_project

logger = logging.getLogger(__name__)
type Summary = dict[str, Any]


def sync_sources(
    paths: Sequence[Path], project_directory: Path, bundle_path: Path | None, errors: ErrorReporter
) -> Iterator[Summary]:
    """Yield a summary of each source. No project is created unless a source can be opened."""
    if not (sources := list(_open_sources(paths, project_directory, errors))):
        return
    with open_project(project_directory, "rwc") as project:
        media.remove_partial_packs(project)
        if bundle_path:
            with report_errors(bundle_path, errors):
                import_bundle(project, bundle_path)
        for path, card in sources:
            with report_errors(path, errors):
                yield _sync_source(project, path, card, errors)
        with report_errors(project_directory, errors):
            update_names(project, errors)
        log_questions(project)
        track_count = tracks.count_tracks(project)
    logger.info(f"{project_directory}: has {format_count(track_count, 'track')}")


def _open_sources(
    paths: Sequence[Path], project_directory: Path, on_error: ErrorHandler
) -> Iterator[tuple[Path, Card | None]]:
    """Yield each source directory with its card, or with None if it is a project."""
    for path in paths:
        with report_errors(path, on_error):
            for directory in find_cards(path, on_error):
                with report_errors(directory, on_error):
                    card = None if (directory / DATABASE_FILE).exists() else Card(directory)
                    if project_directory.resolve().is_relative_to(directory.resolve()):
                        raise InputError(f"{directory}: contains --project {project_directory}")
                    yield directory, card


def _sync_source(project: Project, path: Path, card: Card | None, errors: ErrorReporter) -> Summary:
    initial_error_count = errors.count
    result = sync_card(project, card, errors) if card else sync_project(project, path, errors)
    (counts, trap_ids), failed_count = result, errors.count - initial_error_count
    logger.info(
        f"{path}: {format_count(counts.new, 'new track')}, {counts.known:,} already synced"
        + (f", {failed_count:,} failed" if failed_count else "")
    )
    labels = list(names := traps.read_names_by_label(project, trap_ids))
    for label, name in names.items():
        if label != name:
            logger.warning(f"  Another card has a trap named {name}, so this one is {label}")
    for notice in list_clock_notices(project, trap_ids):
        logger.warning(f"  {notice}")
    return {"card": format_path(path), **vars(counts), "failed": failed_count, "traps": labels}
