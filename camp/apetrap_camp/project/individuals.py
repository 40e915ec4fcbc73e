"""Look up and create individuals, and derive their columns from the edits and merges.

A merged individual keeps its row. Its `root` is the individual that it is merged into.
"""

import uuid
from collections import defaultdict
from typing import Any

from apetrap_camp.project.database import Project
from apetrap_camp.project.names import find_unused_name, get_name_key

FIELDS = ("name", "sex", "birth_year", "mother", "note")
IS_CURRENT = "individuals.id = individuals.root AND individuals.is_listed"


def get_field(project: Project, individual_id: int | None, column: str) -> Any:
    return project.fetch_scalar(f"SELECT {column} FROM individuals WHERE id = ?", [individual_id])


def get_root_id(project: Project, individual_id: int | None) -> int | None:
    return get_field(project, individual_id, "root") or None


def get_current_name(project: Project, individual_id: int | None) -> str:
    """Return the root's name, or an empty string if there is no such individual."""
    return get_field(project, get_root_id(project, individual_id), "name") or ""


def find_root_id(project: Project, name: str) -> int | None:
    """Match current names only, ignoring case."""
    return _read_ids_by_name_key(project).get(get_name_key(name))


def add_individual(project: Project, name: str, is_enrolled: bool, uid: str | None = None) -> int:
    """A `name` that is in use gets a numeric suffix."""
    name_keys = _read_ids_by_name_key(project)
    name = find_unused_name(name, lambda candidate: get_name_key(candidate) in name_keys)
    uid = uid or uuid.uuid4().hex
    individual_id = project.insert_row("individuals", uid=uid, name=name, is_enrolled=is_enrolled)
    project.execute("UPDATE individuals SET root = id WHERE id = ?", [individual_id])
    project.insert_row("individual_edits", individual=individual_id, field="name", value=name)
    return individual_id


def mark_enrolled(project: Project, individual_id: int, sex: str | None = None) -> None:
    """A bundle's `sex` is an initial value, so a reviewer's edit takes precedence."""
    is_changed = not get_field(project, individual_id, "is_enrolled")
    if sex and not get_field(project, individual_id, "sex"):
        values = {"individual": individual_id, "field": "sex", "value": sex}
        project.insert_row("individual_edits", "IGNORE", **values)
        is_changed = True
    if is_changed:
        project.execute("UPDATE individuals SET is_enrolled = 1 WHERE id = ?", [individual_id])
        recompute_fields(project)


def replay_merges(project: Project) -> list[int]:
    """Update `root` from the merges in force, and return the ids whose root changed."""
    stored_roots = project.fetch_mapping("SELECT id, root FROM individuals")
    roots = {id_: id_ for id_ in stored_roots}
    for merge in project.fetch_all(
        "SELECT individual, target FROM merges JOIN actions ON actions.id = action"
        " WHERE NOT is_undone ORDER BY action"
    ):
        old_root, new_root = roots[merge["individual"]], roots[merge["target"]]
        roots |= {id_: new_root for id_, root in roots.items() if root == old_root}
    changed = {id_: root for id_, root in roots.items() if root != stored_roots[id_]}
    project.execute_many("UPDATE individuals SET root = ?2 WHERE id = ?1", changed.items())
    return list(changed)


def recompute_fields(project: Project) -> None:
    """Update FIELDS and `is_listed`. The roots and the tracks' status must be up to date.

    A root inherits each field that it has never had from the individuals merged into it.
    """
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for individual_id, field, value in project.fetch_all(
        "SELECT individual, field, coalesce(mother, value) FROM individual_edits"
        " LEFT JOIN actions ON actions.id = action WHERE is_undone IS NOT 1 ORDER BY at_s"
    ):
        fields[individual_id][field] = value
    rows = project.fetch_all(f"SELECT id, root, {', '.join(FIELDS)}, is_listed FROM individuals")
    for row in rows:
        known = {field: value for field, value in fields[row["id"]].items() if value is not None}
        fields[row["root"]] = known | fields[row["root"]]
    listed_ids, name_keys, updates = _read_listed_root_ids(project), set[str](), []
    for row in rows:
        values = fields[row["id"]]
        if row["id"] in listed_ids:
            # A separation or another project's rename can duplicate a name.
            name = find_unused_name(values["name"], lambda name: get_name_key(name) in name_keys)
            values["name"] = name
            name_keys.add(get_name_key(name))
        derived = (*map(values.get, FIELDS), row["root"] in listed_ids)
        if derived != tuple(row)[2:]:
            updates.append((*derived, row["id"]))
    project.execute_many(
        f"UPDATE individuals SET ({', '.join(FIELDS)}, is_listed) = (?, ?, ?, ?, ?, ?)"
        " WHERE id = ?",
        updates,
    )


def _read_listed_root_ids(project: Project) -> set[int]:
    """Return the roots that a bundle, a track, an edit or an addition refers to."""
    edits = "individual_edits LEFT JOIN actions ON actions.id = action WHERE is_undone IS NOT 1"
    return set(
        project.fetch_column(
            "SELECT root FROM individuals WHERE is_enrolled"
            " OR EXISTS (SELECT 1 FROM tracks WHERE individual = individuals.id)"
            f" OR id IN (SELECT individual FROM {edits} AND (action OR field != 'name'))"
            f" OR id IN (SELECT mother FROM {edits})"
            " OR id IN (SELECT individual FROM current_additions)"
            " OR id IN (SELECT reviews.individual FROM tracks CROSS JOIN reviews ON track = id"
            "   WHERE doubt > 2 AND status = 'disputed')"
        )
    )


def _read_ids_by_name_key(project: Project) -> dict[str, int]:
    names = project.fetch_mapping(f"SELECT id, name FROM individuals WHERE {IS_CURRENT}")
    return {get_name_key(name): individual_id for individual_id, name in names.items()}
