"""The enrolled faces of the imported bundles, and the embedder that the project compares with."""

import hashlib
import json
from collections.abc import Collection, Sequence
from sqlite3 import Row

from apetrap.arrays import Floats
from apetrap.identity.bundle import GalleryFace
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.embeddings import encode_embedding

FACES_PER_INDIVIDUAL = 6
"""The number that the review page shows."""
# The project's own review decides whose face such a track shows, and whether it shows a person.
_IS_SUPERSEDED = (
    "EXISTS (SELECT 1 FROM tracks JOIN reviews ON track = tracks.id WHERE uid = track_uid)"
)


def add_bundle(
    project: Project,
    uid: str,
    embedder_id: str,
    model_bytes: bytes | None,
    min_confidence: float | None,
) -> None:
    """Make this the latest bundle. `model_bytes` is None for the shipped embedder."""
    project.execute(
        "INSERT INTO bundles SELECT ?, ?, coalesce(max(position), 0) + 1, ?3 FROM bundles"
        " WHERE TRUE ON CONFLICT DO UPDATE SET position = excluded.position,"
        " min_confidence = coalesce(?3, min_confidence)",
        (uid, embedder_id, min_confidence),
    )
    project.execute("DELETE FROM embedders WHERE id != ?", [embedder_id])
    if model_bytes:
        project.insert_row("embedders", "IGNORE", id=embedder_id, model=model_bytes)


def get_latest_bundle(project: Project) -> Row | None:
    return project.fetch_one("SELECT * FROM bundles ORDER BY position DESC, rowid DESC")


def get_embedder_id(project: Project) -> str | None:
    """Return None if the project uses the shipped embedder."""
    return project.fetch_scalar("SELECT id FROM embedders") or None


def read_embedder_model(project: Project, embedder_id: str) -> bytes:
    return bytes(project.fetch_scalar("SELECT model FROM embedders WHERE id = ?", [embedder_id]))


def replace_faces(
    project: Project,
    individual_id: int,
    bundle_uid: str,
    faces: Sequence[GalleryFace],
    embedder_id: str,
    embeddings: Floats | None,
) -> None:
    """Faces from photos replace the earlier photos, and faces from tracks the earlier tracks."""
    old_ids = project.fetch_column(
        f"SELECT id FROM gallery WHERE individual = ? AND (track_uid IS NULL) {IN_ARRAY}",
        (individual_id, encode_array({face.track_id is None for face in faces})),
    )
    for index, face in enumerate(faces):
        project.insert_row(
            "gallery",
            individual=individual_id,
            jpeg=face.jpeg,
            digest=compute_digest(face.jpeg),
            landmarks=json.dumps(face.landmarks),
            encounter=f"{bundle_uid}:{face.encounter}",
            has_encounter=face.has_encounter,
            track_uid=face.track_id,
            embedder_id=None if embeddings is None else embedder_id,
            embedding=None if embeddings is None else encode_embedding(embeddings[index]),
        )
    # Deleted last, so that no id, which is part of a cached URL, is used again.
    delete_faces(project, old_ids)


def compute_digest(jpeg: bytes) -> bytes:
    return hashlib.sha256(jpeg).digest()[:16]


def list_superseded_face_ids(project: Project, flagged_jpegs: Collection[bytes]) -> list[int]:
    """Version 1 did not record a face's track, so `flagged_jpegs` are matched by content."""
    ids = project.fetch_column(f"SELECT id FROM gallery WHERE {_IS_SUPERSEDED}")
    if flagged_jpegs:
        query = f"SELECT id, jpeg FROM gallery WHERE length(jpeg) {IN_ARRAY}"
        jpegs = project.fetch_mapping(query, [encode_array(map(len, flagged_jpegs))])
        ids += [id_ for id_, jpeg in jpegs.items() if jpeg in flagged_jpegs]
    return ids


def list_flagged_named_track_ids(project: Project) -> list[int]:
    """Return the tracks that show a person, and that `enrol --project` may once have used."""
    return project.fetch_column(
        "SELECT DISTINCT track FROM reviews JOIN tracks ON tracks.id = track"
        " WHERE verdict = 'named' AND is_person"
    )


def delete_faces(project: Project, gallery_ids: Sequence[int]) -> None:
    project.execute(f"DELETE FROM gallery WHERE id {IN_ARRAY}", [encode_array(gallery_ids)])


def list_unembedded_face_ids(project: Project, embedder_id: str) -> list[int]:
    return project.fetch_column("SELECT id FROM gallery WHERE embedder_id IS NOT ?", [embedder_id])


def read_face(project: Project, gallery_id: int) -> GalleryFace:
    (row,) = project.fetch_all("SELECT jpeg, landmarks FROM gallery WHERE id = ?", [gallery_id])
    return GalleryFace(row["jpeg"], json.loads(row["landmarks"] or "null"), 0, 0)


def store_face_embedding(
    project: Project, gallery_id: int, embedder_id: str, embedding: Floats
) -> None:
    query = "UPDATE gallery SET embedder_id = ?, embedding = ? WHERE id = ?"
    project.execute(query, (embedder_id, encode_embedding(embedding), gallery_id))


def list_embedded_faces(project: Project, embedder_id: str) -> list[Row]:
    """A photo that several bundles hold counts once, under its latest label."""
    return project.fetch_all(
        "SELECT max(id), individual, encounter, has_encounter, embedding FROM gallery"
        " WHERE embedder_id = ? AND digest IS NOT NULL GROUP BY digest ORDER BY 1",
        [embedder_id],
    )


def list_face_embeddings(
    project: Project, member_ids: Sequence[int], embedder_id: str
) -> list[bytes]:
    query = f"SELECT embedding FROM gallery WHERE individual {IN_ARRAY} AND embedder_id = ?"
    return project.fetch_column(query, (encode_array(member_ids), embedder_id))


def list_digests(project: Project, root_id: int) -> list[bytes]:
    query = "SELECT digest FROM gallery JOIN individuals ON individuals.id = individual"
    return project.fetch_column(f"{query} WHERE root = ?", [root_id])


def list_gallery_ids(project: Project, root_id: int, limit: int) -> list[int]:
    """Take one face of each encounter before a second of any."""
    return project.fetch_column(
        "SELECT id FROM gallery WHERE individual IN (SELECT id FROM individuals WHERE root = ?)"
        f" AND NOT {_IS_SUPERSEDED} GROUP BY coalesce(digest, id)"
        " ORDER BY row_number() OVER (PARTITION BY encounter ORDER BY id), id LIMIT ?",
        (root_id, limit),
    )


def get_gallery_jpeg(project: Project, gallery_id: int) -> bytes | None:
    query = f"SELECT jpeg FROM gallery WHERE id = ? AND NOT {_IS_SUPERSEDED}"
    return project.fetch_scalar(query, [gallery_id]) or None
