"""Undo, redo and revert any action, and update what is derived from the actions in force."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from sqlite3 import Row

from apetrap.errors import InputError
from apetrap_camp.project import actions, individuals
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.deployments import Deployment, read_deployments, replace_deployments
from apetrap_camp.project.family import check_families
from apetrap_camp.project.reviews import recompute_track_status
from apetrap_camp.project.timeline import assign_deployments


def undo_last_action(project: Project) -> Row:
    if (action := actions.get_undoable_action(project)) is None:
        raise InputError("there is nothing to undo")
    _toggle_action(project, action, is_undone=True)
    return action


def redo_last_action(project: Project) -> Row:
    if (action := actions.get_redoable_action(project)) is None:
        raise InputError("there is nothing to redo")
    _toggle_action(project, action, is_undone=False)
    return action


def is_revertible(action: Row) -> bool:
    """Later changes to deployments build on earlier ones, so those are only undone in order."""
    return not (action["is_undone"] or action["reverts"] or action["kind"] == "deployment")


def revert_action(project: Project, action_id: int) -> int:
    """Cancel an action of any age with a new action, and return the new action's id."""
    action = actions.get_action(project, action_id)
    if action is None or not is_revertible(action):
        raise InputError(f"action {action_id} is already undone, or cannot be reverted")
    with check_families(project):
        summary = f"Reverted: {action['summary']}"
        revert_id = actions.add_action(project, "review", summary, action["uid"])
        _recompute_affected_rows(project, action)
    return revert_id


def change_deployments(project: Project, deployments: Iterable[Deployment], summary: str) -> None:
    """Replace all deployments, as an action that can be undone."""
    old, new = list(read_deployments(project).values()), list(deployments)
    if removed_or_added := set(old) ^ set(new):
        removed, added = (
            json.dumps([asdict(row) for row in rows if row in removed_or_added])
            for rows in (old, new)
        )
        action_id = actions.add_action(project, "deployment", summary)
        project.insert_row("deployment_changes", action=action_id, removed=removed, added=added)
    replace_deployments(project, new)
    assign_deployments(project)


def recompute_project(project: Project) -> None:
    """Update every derived column, as is needed after importing another project's actions."""
    actions.recompute_undone_flags(project)
    recompute_individuals(project, project.fetch_column("SELECT id FROM tracks"))
    assign_deployments(project)


def recompute_individuals(project: Project, track_ids: Sequence[int] = ()) -> None:
    """Update the individuals, `track_ids`, and the tracks of individuals whose root changed."""
    affected_ids = set(track_ids)
    if changed_ids := individuals.replay_merges(project):
        query = (
            f"SELECT track FROM results, json_each(candidate_ids) WHERE value {IN_ARRAY}"
            f" UNION SELECT track FROM results WHERE individual {IN_ARRAY}"
            f" UNION SELECT track FROM reviews WHERE individual {IN_ARRAY}"
        )
        affected_ids.update(project.fetch_column(query, [encode_array(changed_ids)] * 3))
    recompute_track_status(project, list(affected_ids))
    individuals.recompute_fields(project)


def _toggle_action(project: Project, action: Row, is_undone: bool) -> None:
    query = "UPDATE actions SET revision = revision + 1, is_redoable = ? WHERE id = ?"
    project.execute(query, (is_undone, action["id"]))
    if row := project.fetch_one("SELECT * FROM deployment_changes WHERE action = ?", [action[0]]):
        removed, added = (
            [Deployment(**fields) for fields in json.loads(row[column])]
            for column in (("added", "removed") if is_undone else ("removed", "added"))
        )
        obsolete = {*removed, *added}
        kept = [row for row in read_deployments(project).values() if row not in obsolete]
        replace_deployments(project, kept + added)
    reverted = project.fetch_one("SELECT * FROM actions WHERE uid = ?", [action["reverts"]])
    _recompute_affected_rows(project, reverted or action)


def _recompute_affected_rows(project: Project, action: Row) -> None:
    actions.recompute_undone_flags(project)
    recompute_individuals(project, actions.list_action_track_ids(project, action["id"]))
    if action["kind"] in ("clock", "deployment", "theirs"):
        assign_deployments(project)
