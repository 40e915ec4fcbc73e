"""The track list, whose filter is in the URL."""

from collections.abc import Callable
from datetime import date
from typing import Any

from flask import Blueprint, render_template, request

from apetrap.errors import InputError
from apetrap_camp.census.events import list_event_track_ids
from apetrap_camp.project import catalogue, individuals, search
from apetrap_camp.project.database import Project
from apetrap_camp.review.forms import get_page

blueprint = Blueprint("search", __name__)

_PAGE_SIZE = 96
_STATUS_LABELS = {
    "unreviewed": "not reviewed",
    "machine_named": "named by the machine only",
    "confirmed": "named in review",
    "corrected": "corrected",
    "unnamed": "face without a name",
    "rejected": "marked as unknown",
    "disputed": "disputed",
    "faceless": "without a face",
    "not_an_ape": "not an ape",
    "person": "shows a person",
    "with_note": "has a note",
}


@blueprint.get("/tracks")
def show_tracks(project: Project) -> str:
    page, track_filter = get_page(_PAGE_SIZE), _parse_filter(project)
    rows, track_count = search.search_tracks(project, track_filter, page.size, page.offset)
    options = {
        field: [(value, value) for value in values]
        for field, values in search.list_filter_options(project).items()
    }
    known = catalogue.list_individuals(project)
    options["individual"] = [(row["id"], row["name"]) for row in known]
    options["status"] = list(_STATUS_LABELS.items())
    return render_template(
        "tracks.html",
        tracks=rows,
        track_count=track_count,
        page=page,
        track_filter=track_filter,
        options=options,
        names=[row["name"] for row in known],
    )


def _parse_filter(project: Project) -> search.TrackFilter:
    def parse_status(text: str) -> str:
        if text not in search.STATUS_CONDITIONS:
            raise ValueError(text)
        return text

    def parse_individual(text: str) -> int:
        return individuals.get_root_id(project, int(text)) or int(text)

    parsers: dict[str, Callable[[str], Any]] = {
        "start": date.fromisoformat,
        "end": date.fromisoformat,
        "trap": str,
        "place": str,
        "individual": parse_individual,
        "status": parse_status,
        "min_confidence": float,
        "max_confidence": float,
        "action": int,
        "event": lambda text: list_event_track_ids(project, int(text)),
    }
    values = {}
    for field, parse in parsers.items():
        if text := request.args.get(field):
            try:
                values["track_ids" if field == "event" else field] = parse(text)
            except ValueError:
                raise InputError(f"'{text}' is not a valid value of the filter {field}") from None
    return search.TrackFilter(**values)
