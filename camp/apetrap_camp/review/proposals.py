"""Bulk confirmation: one screen of proposed tracks, each beside its individual's known faces."""

import math
from sqlite3 import Row
from typing import NamedTuple

from flask import Blueprint, render_template, request, url_for

from apetrap_camp.census.events import list_event_track_ids
from apetrap_camp.project import queues, search
from apetrap_camp.project.database import Project
from apetrap_camp.review.images import ReferenceFaces, get_reference_faces

blueprint = Blueprint("proposals", __name__)

LIKELY_SCORE = 0.5
"""Proposals from this score start ticked. The others are offered once none of these remain."""
# The grid of review.css, which never scrolls, so that no track is confirmed unseen.
_ROW_COUNT, _REFERENCES_PER_ROW, _TRACKS_PER_ROW, _TRACKS_PER_HALF_ROW = 5, 3, 9, 3


class Section(NamedTuple):
    individual: Row
    references: ReferenceFaces
    tracks: list[Row]
    half_row_count: int
    ticked_ids: set[int]


@blueprint.get("/proposals")
def show_proposals(project: Project) -> str:
    """`individual` or `event` (a track's id) narrows the page; `skip` lists individuals to omit."""
    event_track_id, only_id = (request.args.get(key, type=int) for key in ("event", "individual"))
    track_ids = list_event_track_ids(project, event_track_id) if event_track_id else None
    skipped_ids = request.args.getlist("skip", int)
    summaries = search.summarise_proposals(project, LIKELY_SCORE, track_ids)
    summaries = [row for row in summaries if only_id in (None, row["id"])]
    remaining = [row for row in summaries if row["id"] not in skipped_ids]
    is_narrowed = event_track_id or only_id
    has_likely = any(row["likely_count"] for row in remaining)
    count_column = "likely_count" if has_likely and not is_narrowed else "track_count"
    sections = _fill_grid(project, remaining, count_column, track_ids)
    scope: dict[str, object] = {"event": event_track_id, "individual": only_id}
    skipped_ids += [section.individual["id"] for section in sections]
    return render_template(
        "proposals.html",
        sections=sections,
        proposal_count=sum(row["track_count"] for row in summaries),
        event_track_id=event_track_id,
        is_narrowed=is_narrowed,
        first_url=url_for(".show_proposals", **scope),  # type: ignore[arg-type]
        skip_url=url_for(".show_proposals", **scope, skip=skipped_ids),  # type: ignore[arg-type]
        queue_lengths={} if sections else queues.count_all_queues(project),
    )


def _fill_grid(
    project: Project, summaries: list[Row], count_column: str, track_ids: list[int] | None
) -> list[Section]:
    """An individual takes half a row if its tracks fit there, and otherwise whole rows."""
    sections, free_half_rows = [], 2 * _ROW_COUNT
    for individual in summaries:
        track_count = individual[count_column]
        row_count = min(math.ceil(track_count / _TRACKS_PER_ROW), free_half_rows // 2)
        half_row_count = 1 if 0 < track_count <= _TRACKS_PER_HALF_ROW else 2 * row_count
        if not 0 < half_row_count <= free_half_rows:
            continue
        free_half_rows, row_count = free_half_rows - half_row_count, max(row_count, 1)
        limit = min(track_count, row_count * _TRACKS_PER_ROW)
        tracks = search.list_proposed_tracks(project, individual["id"], track_ids, limit)
        references = get_reference_faces(project, individual["id"], row_count * _REFERENCES_PER_ROW)
        sections.append(
            Section(individual, references, tracks, half_row_count, _select_ticked_ids(tracks))
        )
    return sections


def _select_ticked_ids(tracks: list[Row]) -> set[int]:
    """Of two tracks that are in view together, only the more certain can be this individual."""
    ticked: list[Row] = []
    for track in tracks:
        is_concurrent = any(
            other["source_id"] == track["source_id"]
            and max(other["start_s"], track["start_s"]) <= min(other["end_s"], track["end_s"])
            for other in ticked
        )
        if track["proposal_score"] >= LIKELY_SCORE and not is_concurrent:
            ticked.append(track)
    return {track["id"] for track in ticked}
