"""The outcome of each file that `apetrap run` was given, for exports."""

import math
from datetime import datetime
from typing import NamedTuple

from apetrap_camp.project.database import Project
from apetrap_camp.project.timeline import to_datetime


class SourceFile(NamedTuple):
    path: str
    trap: str
    """The label; empty if the file belongs to no trap."""
    status: str
    reason: str | None
    kind: str | None
    content_id: str
    duration_s: float
    frame_rate_hz: float | None
    track_count: int
    is_blank: bool
    time_s: float | None
    utc_offset_s: int | None
    deployment_id: int | None

    def get_time(self, offset_s: float = 0) -> datetime | None:
        """In the site's time, rounded down to the second."""
        if self.time_s is None:
            return None
        return to_datetime(math.floor(self.time_s + offset_s), self.utc_offset_s)


def read_source_files(project: Project, blank_only: bool = False) -> list[SourceFile]:
    """A file with a track is never blank, whatever that track's review.

    `blank_only` also lists a file once, even if it was processed onto several cards.
    """
    rows = project.fetch_all(
        "SELECT path, coalesce(trap_label, '') AS label, status, reason, kind, content_id,"
        " duration_s, frame_rate_hz, json_array_length(track_uids),"
        " is_blank AND status = 'processed' AND track_uids = '[]' AS is_empty,"
        " time_s, utc_offset_s, deployment FROM source_files"
        + (" WHERE is_empty GROUP BY content_id" if blank_only else "")
        + " ORDER BY label, time_s, path"
    )
    return list(map(SourceFile._make, rows))
