"""The identity of cards, and the names by which a sheet can refer to a trap."""

import json
from collections.abc import Mapping
from itertools import chain

from apetrap.storage.card import DEFAULT_CARD_ID
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.names import get_name_key


def get_or_create_card(
    project: Project, uid: str, directory_name: str, run_signatures: Mapping[str, str]
) -> int:
    """Cloned cards share a `uid`, but have different signatures for the same run number."""
    for card in project.fetch_all("SELECT * FROM cards ORDER BY id"):
        signatures = json.loads(card["runs"])
        shared_runs = signatures.keys() & run_signatures.keys()
        is_match = card["uid"] == uid
        if DEFAULT_CARD_ID in (uid, card["uid"]):
            is_match = bool(shared_runs) or (is_match and card["folder"] == directory_name)
        if is_match and all(signatures[run] == run_signatures[run] for run in shared_runs):
            runs_json = json.dumps({**signatures, **run_signatures})
            project.execute("UPDATE cards SET runs = ? WHERE id = ?", (runs_json, card["id"]))
            return int(card["id"])
    runs_json = json.dumps(run_signatures)
    return project.insert_row("cards", uid=uid, folder=directory_name, runs=runs_json)


def read_names_by_label(project: Project, trap_ids: list[int]) -> dict[str, str]:
    query = f"SELECT label, name FROM traps WHERE id {IN_ARRAY}"
    return project.fetch_mapping(query, [encode_array(trap_ids)])


def list_card_trap_ids(project: Project, card_id: int) -> list[int]:
    return project.fetch_column("SELECT DISTINCT trap FROM card_traps WHERE card = ?", [card_id])


def read_trap_keys(project: Project) -> dict[int, list[str]]:
    return {key: list(chain(*groups)) for key, groups in read_trap_key_groups(project).items()}


def read_trap_key_groups(project: Project) -> dict[int, list[list[str]]]:
    """Return each trap's name keys by precedence: label, clip directories, card directories."""
    traps = project.fetch_all(
        "SELECT traps.*, json_group_array(folder) AS card_names FROM traps"
        " JOIN card_traps ON trap = traps.id JOIN cards ON cards.id = card_traps.card"
        " WHERE EXISTS (SELECT 1 FROM recordings WHERE trap = traps.id) GROUP BY traps.id"
    )
    label_keys = {get_name_key(trap["label"]) for trap in traps}
    groups = {}
    for trap in traps:
        directory_keys = list(map(get_name_key, reversed(trap["name"].split("/"))))
        if trap["label"] != trap["name"]:  # "ridge (2)" must not take the rows of "ridge"
            directory_keys = [key for key in directory_keys if key not in label_keys]
        card_keys = set(map(get_name_key, json.loads(trap["card_names"]))) - label_keys
        keys = get_name_key(trap["label"]), *directory_keys
        groups[trap["id"]] = [*([key] for key in keys), sorted(card_keys)]
    return groups
