"""Resolve the ids by which bundles, cards and other projects refer to individuals."""

from collections.abc import Collection, Iterable

from apetrap.identity.individual_ids import has_shared_photo
from apetrap_camp.project import individuals
from apetrap_camp.project.database import Project
from apetrap_camp.project.names import get_name_key


def resolve_enrolled(project: Project, name: str, uid: str | None, bundle_id: str | None) -> int:
    """Return the id of a bundle's individual, which is added if it is new.

    Without `uid` it is known by `bundle_id` and `name`, and without either by `name` alone.
    """
    uid = uid or f"{bundle_id or ''}:{name}"
    if individual_id := find_by_uid(project, uid):
        individuals.mark_enrolled(project, individual_id)
        return individual_id
    labelled_ids = list_labelled_ids(project, [get_name_key(name)])
    individual_id = find_by_shared_photo(project, [uid], labelled_ids)
    if not bundle_id and labelled_ids:
        individual_id = labelled_ids[0]
    individual_id = individual_id or add_namesake(project, name, True, uid, labelled_ids)
    add_aliases(project, individual_id, [uid], [get_name_key(name)])
    return individual_id


def find_by_uid(project: Project, uid: str) -> int | None:
    query = (
        "SELECT id FROM individuals WHERE uid = ?1"
        " UNION ALL SELECT individual FROM aliases WHERE uid = ?1"
    )
    return project.fetch_scalar(query, [uid]) or None


def find_by_shared_photo(
    project: Project, uids: Collection[str], individual_ids: Iterable[int]
) -> int | None:
    """Return the first of `individual_ids` that was enrolled from one of the photos of `uids`."""
    for individual_id in individual_ids:
        known_uids = list_uids(project, individual_id)
        if any(has_shared_photo(uid, known_uid) for uid in uids for known_uid in known_uids):
            return individual_id
    return None


def list_uids(project: Project, individual_id: int) -> list[str]:
    query = (
        "SELECT uid FROM individuals WHERE id = ?1"
        " UNION ALL SELECT uid FROM aliases WHERE individual = ?1"
    )
    return project.fetch_column(query, [individual_id])


def list_label_keys(project: Project, individual_id: int) -> list[str]:
    return project.fetch_column("SELECT key FROM labels WHERE individual = ?", [individual_id])


def list_labelled_ids(project: Project, name_keys: Iterable[str]) -> list[int]:
    """Return the individuals that arrived under one of these names, even if renamed since."""
    query = "SELECT individual FROM labels WHERE key = ?"
    return sorted({id_ for key in name_keys for id_ in project.fetch_column(query, [key])})


def add_aliases(
    project: Project, individual_id: int, uids: Iterable[str], name_keys: Iterable[str]
) -> None:
    for uid in uids:
        project.insert_row("aliases", "IGNORE", uid=uid, individual=individual_id)
    for key in name_keys:
        project.insert_row("labels", "IGNORE", key=key, individual=individual_id)


def add_namesake(
    project: Project,
    name: str,
    is_enrolled: bool,
    uid: str,
    labelled_ids: Iterable[int],
    distinct_ids: Collection[int] = (),
) -> int:
    """Add an individual, to be compared with `labelled_ids` and with the holder of `name`.

    It is known to differ from `distinct_ids`.
    """
    individual_id = individuals.add_individual(project, name, is_enrolled, uid)
    other_ids: list[int | None] = [*labelled_ids]
    if individuals.get_field(project, individual_id, "name") != name:
        other_ids.append(individuals.find_root_id(project, name))
    root_ids = {
        individuals.get_root_id(project, id_) for id_ in other_ids if id_ not in distinct_ids
    }
    for root_id in sorted(filter(None, root_ids)):
        project.insert_row("namesakes", "IGNORE", individual=individual_id, other=root_id)
    return individual_id
