"""A group-by-individual matrix and an edge list, for social network analysis."""

from collections.abc import Sequence
from pathlib import Path

from apetrap.storage.output import stage_directory
from apetrap_camp.census.associations import compute_associations
from apetrap_camp.census.events import Event
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.project.detections import Detection
from apetrap_export.tables import write_table

_EVENT_COLUMNS = "event place time named_individuals min_party_size"
_EDGE_COLUMNS = "from to events_together events_from events_to simple_ratio_index half_weight_index"


def write_export(survey: Survey, directory: Path, _: ExportOptions) -> list[Detection]:
    events = [event for event in survey.events if event.by_individual]
    tracks = [track for event in events for track in event.tracks if track.individual]
    names = sorted({track.individual or "" for track in tracks})
    event_rows = [
        (
            event.id,
            (first := event.tracks[0]).place or survey.trap_names[first.trap],
            None if first.time_s is None else first.start.isoformat(),
            len(event.by_individual),
            event.min_party_size,
        )
        for event in events
    ]
    edges = [
        (*pair, round(pair.simple_ratio_index, 6), round(pair.half_weight_index, 6))
        for pair in compute_associations(events)
    ]
    with stage_directory(directory, "associations export") as staging:
        write_table(staging / "events.csv", _EVENT_COLUMNS.split(), event_rows)
        write_table(staging / "edges.csv", _EDGE_COLUMNS.split(), edges)
        _write_matrix(staging / "group_by_individual.csv", names, events)
    return tracks


def _write_matrix(path: Path, names: Sequence[str], events: Sequence[Event]) -> None:
    """Rows are written as bytes: a season has tens of millions of cells, nearly all 0."""
    write_table(path, ["event", *names], [])
    offsets = {name: 2 * index + 1 for index, name in enumerate(names)}
    with path.open("ab") as file:
        for event in events:
            cells = bytearray(b",0" * len(names))
            for name in event.by_individual:
                cells[offsets[name]] = ord("1")
            file.write(b'"' + event.id.replace('"', '""').encode() + b'"' + cells + b"\n")
