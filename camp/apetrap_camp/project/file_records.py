"""The outcome of each file that `apetrap run` was given. Read it through the view source_files."""

from collections.abc import Iterable
from sqlite3 import Row
from typing import NamedTuple, Self

import msgspec

from apetrap.storage.record import FileRecord
from apetrap_camp.project.database import Parameters, Project


class FileRow(NamedTuple):
    """A row of `file_records`, without its card and recording."""

    trap_name: str | None
    path: str
    status: str
    reason: str | None
    kind: str | None
    content_id: str
    offset_s: float
    duration_s: float
    frame_rate_hz: float | None
    is_blank: bool
    track_uids: str

    @classmethod
    def from_record(cls, file: FileRecord) -> Self:
        outcome = file.trap, file.path, file.status, file.reason, file.kind, file.id
        timing = file.offset_s, file.duration_s, file.frame_rate_hz
        return cls(*outcome, *timing, file.is_blank, msgspec.json.encode(file.track_ids).decode())


def replace_files(
    project: Project, card_id: int, recording_id: int | None, files: Iterable[FileRow]
) -> None:
    """Replace a recording's rows from any card, or else the card's rows without a recording."""
    project.execute(
        "DELETE FROM file_records WHERE recording IS ?1 AND (?1 IS NOT NULL OR card = ?2)",
        (recording_id, card_id),
    )
    insert_files(project, ((card_id, recording_id, *file) for file in files))


def insert_files(project: Project, rows: Iterable[Parameters]) -> None:
    project.insert_rows("file_records", ("card", "recording", *FileRow._fields), rows)


def count_files(project: Project) -> list[Row]:
    return project.fetch_all(
        "SELECT trap_label, status, reason, is_blank, count(*) AS file_count FROM source_files"
        " GROUP BY 1, 2, 3, 4"
    )
