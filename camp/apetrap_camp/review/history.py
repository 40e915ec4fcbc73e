"""The list of all changes, and undo, redo and revert."""

from datetime import datetime

from flask import Blueprint, redirect, render_template
from flask.typing import ResponseReturnValue

from apetrap_camp.project import actions, history, queues
from apetrap_camp.project.database import Project
from apetrap_camp.review.forms import get_page, redirect_to_next_url

blueprint = Blueprint("history", __name__)

_PAGE_SIZE = 100


@blueprint.get("/history")
def show_history(project: Project) -> str:
    page = get_page(_PAGE_SIZE)
    rows = [
        (action, datetime.fromtimestamp(action["at_s"]), history.is_revertible(action))
        for action in actions.list_actions(project, page.size + 1, page.offset)
    ]
    return render_template("history.html", rows=rows, page=page)


@blueprint.post("/undo")
def undo_last_action(project: Project) -> ResponseReturnValue:
    """Undo the project's latest change, whichever tab or command made it."""
    with project.transaction():
        action = history.undo_last_action(project)
    track_ids = actions.list_action_track_ids(project, action["id"])
    if len(track_ids) != 1:
        return redirect_to_next_url()
    queue = queues.get_queue(project, track_ids[0])
    return redirect(f"/tracks/{track_ids[0]}" + (f"?queue={queue}" if queue else ""), 303)


@blueprint.post("/redo")
def redo_last_action(project: Project) -> ResponseReturnValue:
    with project.transaction():
        history.redo_last_action(project)
    return redirect_to_next_url()


@blueprint.post("/history/<int:action_id>/revert")
def revert_action(project: Project, action_id: int) -> ResponseReturnValue:
    with project.transaction():
        history.revert_action(project, action_id)
    return redirect_to_next_url()
