"""The mean embedding of each track, by embedder: a cache of what the track files hold."""

from collections.abc import Sequence

import numpy as np

from apetrap.arrays import Floats
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array

IS_APE_FACE = "subject = 'face' AND status != 'not_an_ape'"
_DTYPE = "<f2"


def encode_embedding(embedding: Floats) -> bytes:
    return embedding.astype(_DTYPE).tobytes()


def decode_embeddings(blobs: Sequence[bytes]) -> Floats:
    """Return one row per blob. There must be at least one."""
    return np.frombuffer(b"".join(blobs), _DTYPE).reshape(len(blobs), -1).astype(np.float32)


def store_embedding(
    project: Project, track_id: int, mean: Floats, embedder_id: str, is_sufficient: bool
) -> None:
    values = {"embedder_id": embedder_id, "is_sufficient": is_sufficient}
    project.insert_row(
        "embeddings", "REPLACE", track=track_id, mean=encode_embedding(mean), **values
    )


def list_unembedded_track_ids(
    project: Project, embedder_id: str, track_ids: Sequence[int] | None = None
) -> list[int]:
    """Return those of `track_ids`, or of all tracks: first the reviewed, then the unnamed."""
    return project.fetch_column(
        f"SELECT id FROM tracks WHERE {IS_APE_FACE} AND NOT EXISTS (SELECT 1 FROM embeddings"
        " WHERE track = tracks.id AND embedder_id = ? AND is_sufficient)"
        + ("" if track_ids is None else f" AND id {IN_ARRAY}")
        + " ORDER BY status = 'unreviewed', individual IS NOT NULL, id",
        [embedder_id] if track_ids is None else [embedder_id, encode_array(track_ids)],
    )


def list_track_embeddings(
    project: Project, track_ids: Sequence[int], embedder_id: str
) -> list[bytes]:
    query = f"SELECT mean FROM embeddings WHERE track {IN_ARRAY} AND embedder_id = ?"
    return project.fetch_column(query, (encode_array(track_ids), embedder_id))
