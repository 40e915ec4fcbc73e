"""The review queues, the page of one track, and the forms that review and annotate tracks."""

import json
import math
from sqlite3 import Row
from typing import Any, get_args

from flask import Blueprint, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

from apetrap.errors import InputError, format_error
from apetrap_camp.census.events import list_event_track_ids
from apetrap_camp.project import (
    annotations,
    catalogue,
    individuals,
    media,
    queues,
    results,
    reviews,
    tracks,
)
from apetrap_camp.project.database import Project
from apetrap_camp.project.queues import ReviewQueue
from apetrap_camp.review.clips import describe_playback
from apetrap_camp.review.forms import redirect_to_next_url, require_root_id, resolve_name
from apetrap_camp.review.images import get_reference_faces

blueprint = Blueprint("tracks", __name__)

_MAX_CANDIDATES, _FACES_PER_CANDIDATE, _MAX_EVENT_TRACKS = 5, 4, 6


@blueprint.get(f"/queue/<any({', '.join(ReviewQueue)}):queue_name>")
def show_next_track(project: Project, queue_name: str) -> ResponseReturnValue:
    """The query parameters `priority` and `after` are the cursor: the last track shown."""
    queue = ReviewQueue(queue_name)
    cursor = request.args.get("priority", math.inf, float), request.args.get("after", 2**62, int)
    if track_id := queues.find_next_track_id(project, queue, *cursor):
        return redirect(f"/tracks/{track_id}?queue={queue}")
    lengths = queues.count_all_queues(project)
    return render_template("queue_end.html", queue=queue, queue_lengths=lengths)


@blueprint.get("/tracks/<int:track_id>")
def show_track(project: Project, track_id: int) -> str:
    track = tracks.get_track(project, track_id) or abort(404)
    next_url, queue_length = f"/tracks/{track_id}", None
    if queue := request.args.get("queue", type=ReviewQueue):
        next_url, queue_length = f"/queue/{queue}", queues.count_queued_tracks(project, queue)
        if track["priority"] is not None:
            next_url += f"?priority={track['priority']!r}&after={track_id}"
    stored_track, damage = None, None
    try:
        stored_track = media.read_stored_track(project, track_id)
    except (InputError, OSError) as error:
        damage = format_error(error)
    event_ids = list_event_track_ids(project, track_id) or [track_id]
    # The tracks nearest in time come first.
    index = event_ids.index(track_id)
    nearest_indices = sorted(range(len(event_ids)), key=lambda other: abs(other - index))
    shown_ids = [event_ids[other] for other in sorted(nearest_indices[1 : _MAX_EVENT_TRACKS + 1])]
    return render_template(
        "track.html",
        track=track,
        stored_track=stored_track,
        damage=damage,
        playback=stored_track and describe_playback(track, stored_track),
        queue=queue,
        next_url=next_url,
        queue_length=queue_length,
        candidates=_list_candidates(project, track),
        names=catalogue.list_names(project),
        results=results.list_results(project, track_id),
        reviews=reviews.list_reviews(project, track_id),
        note=annotations.get_track_note(project, track_id),
        event_size=len(event_ids),
        event_tracks=tracks.list_tracks_by_id(project, shown_ids),
        additions=annotations.list_additions(project, event_ids),
    )


@blueprint.post("/review")
def submit_review(project: Project) -> ResponseReturnValue:
    """Review each `track`, and exclude each `shown` track that is not among them.

    The individual is the track's own `individual-<track id>`, or else the typed `name`.
    """
    verdict: Any = request.form.get("verdict", "named")
    if verdict not in get_args(reviews.Verdict):
        raise InputError(f"verdict '{verdict}' is not one of {get_args(reviews.Verdict)}")
    selected_ids, shown_ids = (request.form.getlist(field, int) for field in ("track", "shown"))
    with project.transaction():
        root_ids: dict[int, int | None] = dict.fromkeys(selected_ids + shown_ids)
        if verdict == "named" and "name" in request.form:
            root_ids = dict.fromkeys(root_ids, resolve_name(project, "name"))
        elif verdict == "named":
            for track_id in root_ids:
                individual_id = request.form.get(f"individual-{track_id}", type=int)
                root_ids[track_id] = require_root_id(project, individual_id)
        if not selected_ids and (verdict != "named" or "name" in request.form):
            raise InputError("no track is ticked")
        selected = {track_id: root_ids.pop(track_id) for track_id in dict.fromkeys(selected_ids)}
        reviews.add_review(project, verdict, selected, excluded=root_ids)
    return redirect_to_next_url()


@blueprint.post("/tracks/<int:track_id>/note")
def submit_note(project: Project, track_id: int) -> ResponseReturnValue:
    with project.transaction():
        track = tracks.get_track(project, track_id) or abort(404)
        annotations.set_track_note(project, track["id"], request.form["note"])
    return redirect_to_next_url()


@blueprint.post("/tracks/<int:track_id>/additions")
def submit_addition(project: Project, track_id: int) -> ResponseReturnValue:
    with project.transaction():
        track = tracks.get_track(project, track_id) or abort(404)
        root_id = resolve_name(project, "name") if request.form.get("name", "").strip() else None
        annotations.add_to_event(project, track["id"], root_id, request.form.get("party_size", ""))
    return redirect_to_next_url()


def _list_candidates(project: Project, track: Row) -> list[dict[str, Any]]:
    """Use current names, and list merged individuals once."""
    scores: dict[int, float] = {}
    candidate_ids, candidates = json.loads(track["candidate_ids"]), json.loads(track["candidates"])
    for individual_id, candidate in zip(candidate_ids, candidates, strict=False):
        if root_id := individuals.get_root_id(project, individual_id):
            scores.setdefault(root_id, candidate["score"])
    return [
        {
            "id": root_id,
            "name": individuals.get_current_name(project, root_id),
            "score": score,
            "faces": get_reference_faces(project, root_id, _FACES_PER_CANDIDATE, track["id"]),
        }
        for root_id, score in list(scores.items())[:_MAX_CANDIDATES]
    ]
