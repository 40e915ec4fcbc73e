"""The clusters of unknown tracks (`tracks.likeness_group`)."""

from collections.abc import Mapping
from sqlite3 import Row

from apetrap_camp.project.database import Project
from apetrap_camp.project.reviews import IS_UNKNOWN_APE


def list_tracks_without_embedding(project: Project) -> list[int]:
    return project.fetch_column(
        f"SELECT id FROM tracks WHERE {IS_UNKNOWN_APE} AND id NOT IN (SELECT track FROM embeddings)"
    )


def list_unknown_embeddings(project: Project, preferred_embedder_id: str) -> list[Row]:
    """Return one embedding of each unknown track, in order of embedder and time."""
    return project.fetch_all(
        "SELECT id, embedder_id, mean, source_id, start_s, end_s, max(embedder_id = ?) FROM tracks"
        f" JOIN embeddings ON track = id WHERE {IS_UNKNOWN_APE} GROUP BY id"
        " ORDER BY embedder_id, time_s",
        [preferred_embedder_id],
    )


def replace_clusters(project: Project, cluster_by_track: Mapping[int, int]) -> None:
    project.execute("UPDATE tracks SET likeness_group = NULL WHERE likeness_group IS NOT NULL")
    query = "UPDATE tracks SET likeness_group = ?2 WHERE id = ?1"
    project.execute_many(query, cluster_by_track.items())


def list_clusters(project: Project, limit: int, offset: int) -> list[Row]:
    """Return each cluster's `id` and `size`, largest first."""
    return project.fetch_all(
        "SELECT likeness_group AS id, count(*) AS size FROM tracks INDEXED BY tracks_by_group"
        f" WHERE likeness_group IS NOT NULL AND {IS_UNKNOWN_APE} GROUP BY likeness_group"
        " ORDER BY size DESC, likeness_group LIMIT ? OFFSET ?",
        (limit, offset),
    )
