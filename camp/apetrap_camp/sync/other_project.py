"""Import another team's project."""

from functools import partial
from pathlib import Path
from sqlite3 import Row

from apetrap.errors import ErrorHandler
from apetrap_camp.project import media, merge
from apetrap_camp.project.database import Project, open_project
from apetrap_camp.sync.card import SyncResult
from apetrap_camp.sync.tracks import TrackFileSource, import_tracks


def sync_project(target: Project, path: Path, on_error: ErrorHandler) -> SyncResult:
    def create_source(file: Row) -> TrackFileSource:
        return TrackFileSource(
            media.get_pack_path(source, file["pack"]),
            partial(media.read_file, source, file),
            lambda _: id_maps.recordings[file["recording"]],
        )

    with open_project(path, "ro") as source, source.transaction("DEFERRED"):
        with target.transaction():
            id_maps = merge.merge_metadata(target, source)
        # A person flag also restricts the export of nearby tracks, so flagged tracks come first.
        flagged_ids = set(merge.list_flagged_track_ids(source))
        files = sorted(media.list_files(source), key=lambda file: file["track"] not in flagged_ids)
        on_inserted = partial(merge.merge_track_decisions, target, source, id_maps)
        counts = import_tracks(target, list(map(create_source, files)), on_error, on_inserted)
    return counts, list(id_maps.traps.values())
