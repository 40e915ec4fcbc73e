"""Load a deployment sheet into a project, and check it against the synced cards."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap.storage.output import check_output_file, stage_file
from apetrap_camp.census.effort import TrapEffort, compute_effort
from apetrap_camp.deployments.columns import SheetOptions
from apetrap_camp.deployments.sheet import read_sheet, write_sheet
from apetrap_camp.project.database import DATABASE_FILE, open_project
from apetrap_camp.project.deployments import Deployment, read_deployments
from apetrap_camp.project.history import change_deployments
from apetrap_camp.project.traps import read_trap_keys

logger = logging.getLogger(__name__)

_OUTPUT_KIND = "deployment sheet"


def update_deployments(
    directory: Path, sheet_path: Path | None, options: SheetOptions, csv_path: Path | None
) -> tuple[list[Deployment], list[str]]:
    """Load `sheet_path` and write `csv_path`, if given. Return the deployments and warnings."""
    check_output_file(csv_path, _OUTPUT_KIND, sheet_path)
    if csv_path and csv_path.suffix.lower() != ".csv":
        raise InputError(f"{csv_path}: --out is written as CSV, so its suffix must be .csv")
    if sheet_path:
        _load_sheet(directory, sheet_path, options)
    with open_project(directory, "ro") as project:
        deployments, traps = list(read_deployments(project).values()), compute_effort(project).traps
    if csv_path:
        with stage_file(csv_path, _OUTPUT_KIND) as staged:
            write_sheet(staged, deployments, [trap.label for trap in traps if not trap.deployments])
    return deployments, list(_get_warnings(traps))


def _load_sheet(directory: Path, sheet_path: Path, options: SheetOptions) -> None:
    """A sheet with an error changes nothing, and creates no project."""
    trap_keys: set[str] = set()
    if (directory / DATABASE_FILE).exists():
        with open_project(directory, "ro") as project:
            trap_keys = trap_keys.union(*read_trap_keys(project).values())
    loaded = read_sheet(sheet_path, options, trap_keys)
    with open_project(directory, "rwc") as project, project.transaction():
        removed = set(read_deployments(project).values()).difference(loaded)
        change_deployments(project, loaded, "Loaded a deployment sheet")
    if removed:
        count = format_count(len(removed), "deployment")
        logger.info(f"Changed or removed {count}; `apetrap review` can undo this")


def _get_warnings(traps: Sequence[TrapEffort]) -> Iterator[str]:
    for trap in traps:
        if not trap.deployments:
            yield f"{trap.label}: has no deployment"
        elif trap.unassigned_track_count:
            tracks = format_count(trap.unassigned_track_count, "track")
            yield f"{trap.label}: {tracks} outside its dates; see `apetrap clock`"
    if labels := [trap.label for trap in traps if not trap.has_card]:
        yield f"No card yet from: {', '.join(labels)}"
