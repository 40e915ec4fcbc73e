"""The pages and forms of individuals."""

from collections.abc import Sequence
from datetime import date, timedelta
from sqlite3 import Row
from typing import NamedTuple

from flask import Blueprint, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

from apetrap_camp.project import annotations, catalogue, edits, individuals, namesakes, search
from apetrap_camp.project.database import Project
from apetrap_camp.project.totals import read_totals
from apetrap_camp.review.forms import redirect_to_next_url, require_root_id, resolve_name
from apetrap_camp.review.images import get_reference_faces
from apetrap_camp.review.maps import compute_map
from apetrap_camp.review.overview import read_effort

blueprint = Blueprint("individuals", __name__)

_RECENT_TRACK_COUNT, _FACE_COUNT, _MAX_BINS = 24, 6, 90


class Bin(NamedTuple):
    start: date
    end: date
    track_count: int


@blueprint.get("/individuals")
def show_individuals(project: Project) -> str:
    summaries = catalogue.list_summaries(project)
    return render_template("individuals.html", individuals=summaries, totals=read_totals(project))


@blueprint.get("/individuals/<int:individual_id>")
def show_individual(project: Project, individual_id: int) -> ResponseReturnValue:
    individual = catalogue.get_individual(project, individual_id) or abort(404)
    if not individual["is_listed"]:
        return redirect("/individuals")
    if individual["root"] != individual_id:
        return redirect(f"/individuals/{individual['root']}")
    totals = read_totals(project, individual_id=individual_id)
    track_filter = search.TrackFilter(individual=individual_id)
    return render_template(
        "individual.html",
        individual=individual,
        faces=get_reference_faces(project, individual_id, _FACE_COUNT),
        bins=_compute_histogram(catalogue.count_daily_tracks(project, individual_id)),
        totals=totals,
        proposal_count=catalogue.count_proposals(project, individual_id),
        place_map=compute_map(read_effort(project).places, totals.ape_tracks_by_place),
        offspring=catalogue.list_offspring(project, individual_id),
        merges=edits.list_merges(project, individual_id),
        additions=annotations.list_individual_additions(project, individual_id),
        tracks=search.search_tracks(project, track_filter, _RECENT_TRACK_COUNT, 0)[0],
        names=catalogue.list_names(project),
    )


@blueprint.post("/individuals/<int:individual_id>")
def update_individual(project: Project, individual_id: int) -> ResponseReturnValue:
    """A field equal to its `shown_<field>` is untouched, so a stale page overwrites nothing."""
    values = {
        field: request.form[field]
        for field in individuals.FIELDS
        if request.form.get(field) not in (None, request.form.get(f"shown_{field}"))
    }
    with project.transaction():
        if individuals.get_root_id(project, individual_id) != individual_id:
            abort(404)
        if values.get("mother", "").strip():
            values["mother"] = str(resolve_name(project, "mother"))
        edits.edit_individual(project, individual_id, values)
    return redirect(f"/individuals/{individual_id}", 303)


@blueprint.post("/individuals/<int:individual_id>/merge")
def merge_individual(project: Project, individual_id: int) -> ResponseReturnValue:
    with project.transaction():
        target_id = resolve_name(project, "name", allow_new=False)
        edits.merge_individuals(project, require_root_id(project, individual_id), target_id)
    return redirect(f"/individuals/{target_id}", 303)


@blueprint.post("/merges/<int:action_id>/separate")
def separate_individuals(project: Project, action_id: int) -> ResponseReturnValue:
    with project.transaction():
        edits.separate_individuals(project, action_id)
    return redirect_to_next_url()


@blueprint.get("/questions")
def show_question(project: Project) -> ResponseReturnValue:
    """Ask whether two individuals that arrived under one name are the same ape."""
    if not (questions := namesakes.list_questions(project)):
        return redirect("/")
    question = questions[index := request.args.get("index", 0, int) % len(questions)]
    ids = question["individual"], question["other"]
    return render_template(
        "question.html",
        question=question,
        index=index,
        question_count=len(questions),
        faces={id_: get_reference_faces(project, id_, _FACE_COUNT) for id_ in ids},
    )


@blueprint.post("/questions")
def submit_answer(project: Project) -> ResponseReturnValue:
    answers = {"same": edits.merge_individuals, "different": namesakes.mark_different}
    store_answer = answers.get(request.form["answer"]) or abort(400)
    with project.transaction():
        ids = (request.form.get(field, type=int) for field in ("individual", "other"))
        store_answer(project, *(require_root_id(project, id_) for id_ in ids))
    return redirect("/questions", 303)


def _compute_histogram(daily_counts: Sequence[Row]) -> list[Bin]:
    """Bins are whole days, and at most `_MAX_BINS`."""
    if not daily_counts:
        return []
    first_day, last_day = daily_counts[0]["day"], daily_counts[-1]["day"]
    bin_days = (last_day - first_day) // _MAX_BINS + 1
    counts = dict.fromkeys(range(first_day, last_day + 1, bin_days), 0)
    for row in daily_counts:
        counts[row["day"] - (row["day"] - first_day) % bin_days] += row["track_count"]
    epoch = date(1970, 1, 1)
    return [
        Bin(epoch + timedelta(day), epoch + timedelta(day + bin_days - 1), count)
        for day, count in counts.items()
    ]
