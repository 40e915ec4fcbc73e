"""One CSV row per track, with place names but no coordinates."""

import math
from pathlib import Path

from apetrap.storage.output import stage_file
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.project.detections import Detection
from apetrap_camp.project.timeline import to_datetime
from apetrap_export.tables import write_table

_COLUMNS = (
    *("id", "individual", "status", "machine_individual", "confidence", "trap", "place"),
    *("time", "time_source", "raw_time", "duration_s", "source", "start_s", "end_s", "frames"),
    *("event", "min_party_size", "category", "note"),
)


def write_export(survey: Survey, path: Path, _: ExportOptions) -> list[Detection]:
    event_cells: dict[str, tuple[str, int]] = {}
    for event in survey.events:
        track_ids = (track.id for track in event.tracks)
        event_cells |= dict.fromkeys(track_ids, (event.id, event.min_party_size))
    rows = (
        (
            *_build_row(survey, track),
            *event_cells.get(track.id, ("", "")),
            track.category,
            survey.format_note(survey.track_notes.get(track.row_id)) if track.has_image else None,
        )
        for track in survey.detections
    )
    with stage_file(path / "tracks.csv" if path.is_dir() else path, "csv export") as staged:
        write_table(staged, _COLUMNS, rows)
    return survey.detections


def _build_row(survey: Survey, track: Detection) -> tuple[object, ...]:
    time = raw_time = ""
    if track.time_s is not None and track.raw_time_s is not None:
        time, utc_offset_s = track.start.isoformat(), None if track.is_raw_time_local else 0
        raw_time = to_datetime(math.floor(track.raw_time_s), utc_offset_s).isoformat()
    trap_name = survey.trap_names[track.trap]
    return (
        *(track.id, track.individual, track.status, track.predicted_name, track.confidence),
        *(trap_name, track.place, time, track.time_source, raw_time),
        round(track.end_s - track.start_s, 3),
        survey.format_path(track.trap, track.clip) if track.clip else trap_name,
        *(track.start_s, track.end_s, track.frame_count),
    )
