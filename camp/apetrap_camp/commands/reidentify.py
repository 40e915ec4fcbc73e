"""`apetrap reidentify`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option
from apetrap.console import ErrorReporter, format_count
from apetrap_camp.commands.options import project_option

logger = logging.getLogger(__name__)


@click.command()
@project_option
@click.option("--bundle", "bundle_path", required=True, type=PATH, help="From `apetrap enrol`.")
@config_option
def reidentify(project_directory: Path, bundle_path: Path, config: Path | None) -> None:
    """Name a project's unreviewed tracks with a new bundle, as `sync --bundle` does.

    The cards' results are kept. An interrupted run resumes when repeated.
    """
    from apetrap.settings import read_settings
    from apetrap_camp.identification.bundle_import import import_bundle
    from apetrap_camp.identification.naming import log_questions, update_names
    from apetrap_camp.project.database import open_project
    from apetrap_camp.project.tracks import read_unreviewed_predictions

    errors, min_confidence = (
        ErrorReporter(),
        read_settings(config).identity.min_confidence if config else None,
    )
    with open_project(project_directory) as project:
        before = read_unreviewed_predictions(project)
        import_bundle(project, bundle_path, min_confidence)
        update_names(project, errors)
        log_questions(project)
        after = read_unreviewed_predictions(project)
    tracks, named_count = (
        format_count(len(after), "unreviewed track"),
        sum(map(bool, after.values())),
    )
    changed_count = len(after.items() - before.items())
    logger.info(f"Of {tracks}, {named_count:,} have a name; {changed_count:,} changed")
    errors.exit_if_any()
