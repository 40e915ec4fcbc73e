"""The pages of the clusters of unknown tracks, which the interface calls groups."""

from flask import Blueprint, redirect, render_template
from flask.typing import ResponseReturnValue

from apetrap.console import ErrorReporter
from apetrap_camp.identification.clustering import cluster_unknown_tracks
from apetrap_camp.project import catalogue, clusters, reviews, tracks
from apetrap_camp.project.database import Project
from apetrap_camp.review.forms import get_page

blueprint = Blueprint("clusters", __name__)

_CLUSTERS_PER_PAGE, _FACES_PER_CLUSTER, _TRACKS_PER_PAGE = 20, 10, 120


@blueprint.get("/groups")
def show_clusters(project: Project) -> str:
    page = get_page(_CLUSTERS_PER_PAGE)
    rows = clusters.list_clusters(project, page.size + 1, page.offset)
    previews = [
        (row, tracks.list_cluster_track_ids(project, row["id"])[:_FACES_PER_CLUSTER])
        for row in rows[: page.size]
    ]
    return render_template(
        "clusters.html",
        previews=previews,
        page=page,
        has_next_page=len(rows) > page.size,
        unclustered_count=tracks.count_tracks(project, "unclustered"),
    )


@blueprint.post("/groups")
def update_clusters(project: Project) -> ResponseReturnValue:
    cluster_unknown_tracks(project, ErrorReporter())
    return redirect("/groups", 303)


@blueprint.get("/groups/<int:cluster_id>")
def show_cluster(project: Project, cluster_id: int) -> ResponseReturnValue:
    """Tracks that a reviewer left out or marked as unknown come last, and start unticked."""
    if not (track_ids := tracks.list_cluster_track_ids(project, cluster_id)):
        return redirect("/groups")
    stray_ids = reviews.read_exclusions(project, track_ids).keys()
    track_ids.sort(key=stray_ids.__contains__)
    rows = tracks.list_tracks_by_id(project, track_ids[:_TRACKS_PER_PAGE])
    ticked_ids = {row["id"] for row in rows if row["status"] == "unreviewed"} - stray_ids
    return render_template(
        "cluster.html",
        cluster_id=cluster_id,
        tracks=rows,
        track_count=len(track_ids),
        ticked_ids=ticked_ids,
        names=catalogue.list_names(project),
    )
