"""Merge a source project's individuals and gallery into a target project. Ids decide, not names."""

from apetrap_camp.project import aliases
from apetrap_camp.project.database import Project
from apetrap_camp.project.names import get_name_key


def merge_individuals(target: Project, source: Project) -> dict[int, int]:
    """Return the target's ids by the source's."""
    # Current individuals come first, so that a name that was merged away displaces none of theirs.
    rows = source.fetch_all("SELECT * FROM individuals ORDER BY id != root OR NOT is_listed, id")
    uids = {row["id"]: aliases.list_uids(source, row["id"]) for row in rows}
    name_keys = {
        row["id"]: aliases.list_label_keys(source, row["id"]) or [get_name_key(row["name"])]
        for row in rows
    }
    labelled_ids = {id_: aliases.list_labelled_ids(target, keys) for id_, keys in name_keys.items()}
    ids = {}
    for source_id, known_uids in uids.items():
        matches = (aliases.find_by_uid(target, uid) for uid in known_uids)
        if target_id := next(filter(None, matches), None) or aliases.find_by_shared_photo(
            target, known_uids, labelled_ids[source_id]
        ):
            ids[source_id] = target_id
    # The source knows these too, so its own `namesakes` say whether they are in doubt.
    shared_ids = set(ids.values())
    for row in rows:
        if (source_id := row["id"]) not in ids:
            ids[source_id] = aliases.add_namesake(
                target,
                row["name"],
                row["is_enrolled"],
                row["uid"],
                labelled_ids[source_id],
                shared_ids,
            )
            shared_ids.add(ids[source_id])
        aliases.add_aliases(target, ids[source_id], uids[source_id], name_keys[source_id])
        if row["is_enrolled"]:
            target.execute("UPDATE individuals SET is_enrolled = 1 WHERE id = ?", [ids[source_id]])
    return ids


def merge_gallery(target: Project, source: Project, individual_ids: dict[int, int]) -> None:
    """An individual that has enrolled faces in the target keeps them, and gets no others."""
    has_faces = set(target.fetch_column("SELECT individual FROM gallery WHERE digest IS NOT NULL"))
    for source_id in source.fetch_column("SELECT DISTINCT individual FROM gallery"):
        if (target_id := individual_ids[source_id]) not in has_faces:
            target.execute("DELETE FROM gallery WHERE individual = ?", [target_id])
            query = "SELECT * FROM gallery WHERE individual = ? ORDER BY id"
            for face in map(dict, source.fetch_all(query, [source_id])):
                target.insert_row("gallery", **face | {"id": None, "individual": target_id})
    if not target.fetch_one("SELECT 1 FROM bundles"):
        for row in source.fetch_all("SELECT * FROM embedders"):
            target.insert_row("embedders", **dict(row))
    query = "SELECT uid, embedder_id FROM bundles ORDER BY position, rowid"
    target.execute_many(
        "INSERT OR IGNORE INTO bundles VALUES (?, ?, 0, NULL)", source.fetch_all(query)
    )
