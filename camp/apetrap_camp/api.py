"""The stable Python interface to a project. docs/api.md has examples."""

from pathlib import Path

from apetrap.api import AnyPath
from apetrap_camp.census.events import Event, group_into_events
from apetrap_camp.census.selection import select_detections
from apetrap_camp.project.database import open_project
from apetrap_camp.project.detections import Detection, read_detections

__all__ = ["Detection", "Event", "read_events", "read_project"]


def read_project(folder: AnyPath, reviewed_only: bool = False) -> list[Detection]:
    """Return the tracks in time order with their reviewed names, except those showing a person."""
    with open_project(Path(folder), "ro") as project:
        return select_detections(read_detections(project), reviewed_only)


def read_events(
    folder: AnyPath, reviewed_only: bool = False, interval_min: float = 30
) -> list[Event]:
    return group_into_events(read_project(folder, reviewed_only), 60 * interval_min)
