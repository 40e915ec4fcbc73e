"""Pairs of individuals with one name and different ids, which may or may not be one ape."""

import json
import time
from collections.abc import Sequence
from sqlite3 import Row

from apetrap_camp.project import actions, history, individuals
from apetrap_camp.project.database import Project

# A pair's automatic merge has the same uid in every project, so that a separation travels too.
_SELECT_PAIRS = """
SELECT namesakes.rowid AS id, individual, other, similarity, new.root AS new_root,
    old.root AS old_root, pair_uid, revision, is_undone IS 0 AS is_matched
FROM (SELECT namesakes.rowid, namesakes.*,
        'match ' || min(new.uid, old.uid) || ' ' || max(new.uid, old.uid) AS pair_uid
    FROM namesakes JOIN individuals new ON new.id = individual
    JOIN individuals old ON old.id = other) namesakes
JOIN individuals new ON new.id = individual JOIN individuals old ON old.id = other
LEFT JOIN actions ON actions.uid = pair_uid
WHERE new.is_listed AND old.is_listed AND NOT EXISTS (
    SELECT 1 FROM distinctions JOIN actions ON actions.id = action
    JOIN individuals one ON one.id = distinctions.individual
    JOIN individuals two ON two.id = distinctions.other
    WHERE NOT is_undone AND new.root != old.root
    AND (one.root, two.root) IN (VALUES (new.root, old.root), (old.root, new.root)))
"""


def list_unsettled_pairs(project: Project) -> list[Row]:
    """Return the pairs that are apart, and those that were matched before both had a face."""
    return project.fetch_all(
        f"SELECT * FROM ({_SELECT_PAIRS})"
        " WHERE new_root != old_root OR (is_matched AND similarity IS NULL) ORDER BY id"
    )


def list_questions(project: Project) -> list[Row]:
    """Return the roots `individual` and `other`, `name`, `other_name` and `similarity`."""
    return project.fetch_all(
        "SELECT new_root AS individual, old_root AS other, new.name, old.name AS other_name,"
        f" max(similarity) AS similarity FROM ({_SELECT_PAIRS}) JOIN individuals new"
        " ON new.id = new_root JOIN individuals old ON old.id = old_root WHERE new_root != old_root"
        " GROUP BY min(new_root, old_root), max(new_root, old_root) ORDER BY similarity DESC"
    )


def mark_different(project: Project, individual_id: int, other_id: int) -> None:
    names = (individuals.get_current_name(project, id_) for id_ in (individual_id, other_id))
    summary = "Marked {} and {} as different apes".format(*names)
    action_id = actions.add_action(project, "individual", summary)
    project.insert_row("distinctions", action=action_id, individual=individual_id, other=other_id)


def store_comparison(project: Project, pair: Row, similarity: float | None, is_match: bool) -> bool:
    """Merge or separate the pair, and return whether its match changed.

    A reviewer's separation is an action that reverts the match, so it outlasts any revision.
    """
    is_changed = is_match != (pair["revision"] is not None and pair["revision"] % 2 == 0)
    if is_changed or similarity != pair["similarity"]:
        with project.transaction():
            query = "UPDATE namesakes SET similarity = ? WHERE rowid = ?"
            project.execute(query, (similarity, pair["id"]))
            if is_changed:
                _toggle_match(project, pair)
    return is_changed


def _toggle_match(project: Project, pair: Row) -> None:
    if pair["revision"] is None:
        name = individuals.get_current_name(project, pair["other"])
        summary = f"Took {name} of another bundle or project for the same ape"
        values = {"uid": pair["pair_uid"], "at_s": time.time(), "summary": summary}
        action_id = project.insert_row("actions", kind="match", **values)
        ids = {"individual": pair["individual"], "target": pair["other"]}
        project.insert_row("merges", action=action_id, **ids)
    else:
        query = "UPDATE actions SET revision = revision + 1 WHERE uid = ?"
        project.execute(query, [pair["pair_uid"]])
    actions.recompute_undone_flags(project)
    history.recompute_individuals(project)


def read_member_ids(project: Project) -> dict[int, tuple[int, ...]]:
    """Return, by root id, the root and the individuals that are merged into it."""
    rows = project.fetch_mapping("SELECT root, json_group_array(id) FROM individuals GROUP BY root")
    return {root_id: tuple(json.loads(ids)) for root_id, ids in rows.items()}


def list_named_track_ids(project: Project, member_ids: Sequence[int], limit: int) -> list[int]:
    """Return tracks that a reviewer, or else a trap's bundle, named as one of `member_ids`."""
    is_member = f"individual IN ({', '.join(map(str, member_ids))})"
    return project.fetch_column(
        "SELECT id FROM tracks WHERE individual = (SELECT root FROM individuals WHERE id = ?)"
        " AND subject = 'face' AND NOT is_person AND iif(status = 'unreviewed',"
        " EXISTS (SELECT 1 FROM results WHERE track = tracks.id AND bundle_id != ''"
        f"   AND {is_member}),"
        f" EXISTS (SELECT 1 FROM reviews WHERE track = tracks.id AND {is_member}))"
        " ORDER BY status = 'unreviewed', uid LIMIT ?",
        (member_ids[0], limit),
    )
