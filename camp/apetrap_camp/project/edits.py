"""A reviewer's changes to individuals: details, merges and separations."""

from collections.abc import Mapping
from datetime import date
from sqlite3 import Row

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap_camp.project import history, individuals
from apetrap_camp.project.actions import add_action
from apetrap_camp.project.annotations import validate_note
from apetrap_camp.project.database import Project
from apetrap_camp.project.family import check_families
from apetrap_camp.project.names import validate_name

_MIN_BIRTH_YEAR = 1900


def edit_individual(project: Project, root_id: int, values: Mapping[str, str]) -> None:
    """Store the `values` that differ. "" means unknown, and "mother" is an individual's id."""
    changes = {}
    for field, text in values.items():
        current = individuals.get_field(project, root_id, field)
        if field == "mother":
            current = individuals.get_root_id(project, current)
        if text != str(current or "") and (value := _parse_field(field, text)) != current:
            changes[field] = value
    if not changes:
        return
    name, descriptions = individuals.get_current_name(project, root_id), []
    if new_name := changes.get("name"):
        if individuals.find_root_id(project, str(new_name)) not in (None, root_id):
            raise InputError(f"'{new_name}' is in use; merge the two if they are the same ape")
        descriptions.append(f"renamed {name} to {new_name}")
    if details := [field.replace("_", " ") for field in changes if field != "name"]:
        descriptions.append(f"changed the {', '.join(details)} of {new_name or name}")
    summary = ", and ".join(descriptions)
    with check_families(project):
        action_id = add_action(project, "individual", summary[0].upper() + summary[1:])
        for field, value in changes.items():
            row = {"field": field, "mother" if field == "mother" else "value": value}
            project.insert_row("individual_edits", individual=root_id, action=action_id, **row)
        individuals.recompute_fields(project)


def merge_individuals(project: Project, source_id: int, target_id: int) -> None:
    """Both ids are roots. The target keeps its name."""
    names, sexes = (
        [individuals.get_field(project, id_, field) for id_ in (source_id, target_id)]
        for field in ("name", "sex")
    )
    if source_id == target_id:
        raise InputError(f"{names[0]} cannot be merged into itself")
    if set(sexes) == {"female", "male"}:
        raise InputError(f"{names[0]} is {sexes[0]}, but {names[1]} is {sexes[1]}")
    with check_families(project):
        action_id = add_action(project, "individual", "Merged {} into {}".format(*names))
        project.insert_row("merges", action=action_id, individual=source_id, target=target_id)
        history.recompute_individuals(project)


def separate_individuals(project: Project, merge_action_id: int) -> None:
    """Revert a merge, and summarise how its tracks are divided."""
    merge = project.fetch_one("SELECT * FROM merges WHERE action = ?", [merge_action_id])
    if merge is None:
        raise InputError(f"action {merge_action_id} is not a merge")
    action_id = history.revert_action(project, merge_action_id)
    descriptions = []
    for individual_id in (merge["individual"], merge["target"]):
        query = "SELECT count(*) FROM tracks WHERE individual = ?"
        track_count = project.fetch_scalar(query, [individuals.get_root_id(project, individual_id)])
        name = individuals.get_current_name(project, individual_id)
        descriptions.append(f"{name} ({format_count(track_count, 'track')})")
    summary = "Separated {} from {}".format(*descriptions)
    project.execute("UPDATE actions SET summary = ? WHERE id = ?", (summary, action_id))


def list_merges(project: Project, root_id: int) -> list[Row]:
    return project.fetch_all(
        "SELECT action, summary FROM merges JOIN actions ON actions.id = action"
        " JOIN individuals ON individuals.id = individual WHERE root = ? AND NOT is_undone",
        [root_id],
    )


def _parse_field(field: str, text: str) -> str | int | None:
    if field == "name":
        return validate_name(text)
    if not (text := text.strip()):
        return None
    if field == "note":
        return validate_note(text)
    if field == "sex":
        if text not in ("female", "male"):
            raise InputError(f"sex must be female or male, not '{text}'")
        return text
    valid_years = map(str, range(_MIN_BIRTH_YEAR, date.today().year + 2))
    if field == "birth_year" and text not in valid_years:
        raise InputError(f"'{text}' is not a birth year from {_MIN_BIRTH_YEAR} to next year")
    return int(text)
