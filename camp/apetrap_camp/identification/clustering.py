"""Cluster unknown tracks by embedding, so that a reviewer can name a cluster in one step."""

from itertools import batched, groupby
from operator import itemgetter

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from apetrap.arrays import Booleans, Floats, Integers
from apetrap.console import track_progress
from apetrap.errors import ErrorHandler
from apetrap.identity.scores import normalise_rows
from apetrap_camp.errors import report_errors
from apetrap_camp.identification import embedding
from apetrap_camp.project import clusters, embeddings, media, tracks
from apetrap_camp.project.database import Project

MIN_SIMILARITY = 0.4
"""Strict: a split cluster costs one more review, but a mixed cluster causes a wrong name."""
MAX_BATCH_SIZE = 3000
"""Clustering is quadratic, so tracks are clustered in time-ordered batches."""
_CANNOT_LINK_DISTANCE = 1e7


def cluster_embeddings(
    means: Floats, cannot_link: Booleans, min_similarity: float = MIN_SIMILARITY
) -> Integers:
    """Return labels from 1, by average linkage on cosine distance. `cannot_link` is (n, n)."""
    if len(means) < 2:
        return np.ones(len(means), int)
    vectors = normalise_rows(means)
    distances = np.where(cannot_link, _CANNOT_LINK_DISTANCE, (1 - vectors @ vectors.T).clip(0))
    tree = linkage(squareform(distances, checks=False), "average")
    return np.asarray(fcluster(tree, 1 - min_similarity, "distance"))


def cluster_unknown_tracks(project: Project, on_error: ErrorHandler) -> None:
    """Do nothing if every unknown track already has a cluster."""
    if not tracks.count_tracks(project, "unclustered"):
        return
    embedder = embedding.load_project_embedder(project)
    embedding.embed_tracks(project, embedder, _copy_stored_embeddings(project, on_error), on_error)
    rows = clusters.list_unknown_embeddings(project, embedder.id)
    cluster_by_track, max_label = dict[int, int](), 0
    with track_progress("clustering", len(rows)) as progress:
        for _, comparable_rows in groupby(rows, itemgetter("embedder_id")):
            for batch in batched(comparable_rows, MAX_BATCH_SIZE, strict=False):
                get_columns = itemgetter("id", "mean", "source_id", "start_s", "end_s")
                ids, blobs, sources, starts_s, ends_s = zip(*map(get_columns, batch), strict=True)
                # Tracks that overlap in time in one source are different individuals.
                source_indices = np.unique(sources, return_inverse=True)[1]
                starts_before_end = np.less_equal.outer(starts_s, ends_s)
                cannot_link = np.equal.outer(source_indices, source_indices)
                cannot_link &= starts_before_end & starts_before_end.T
                labels = max_label + cluster_embeddings(
                    embeddings.decode_embeddings(blobs), cannot_link
                )
                cluster_by_track.update(zip(ids, labels.tolist(), strict=True))
                max_label = int(labels.max())
                progress.update(len(batch))
    with project.transaction():
        clusters.replace_clusters(project, cluster_by_track)


def _copy_stored_embeddings(project: Project, on_error: ErrorHandler) -> list[int]:
    """Return the ids of the tracks that have none, as they were still pending on their trap."""
    track_ids, pending_ids = clusters.list_tracks_without_embedding(project), []
    with track_progress("unknown tracks", len(track_ids)) as progress, project.transaction():
        for track_id in track_ids:
            progress.update(1)
            with report_errors(f"{project.directory}: track {track_id}", on_error):
                track = media.read_stored_track(project, track_id)
                if track.embeddings.size:
                    mean, embedder_id = track.embeddings.mean(0), track.record.embedder_id
                    is_sufficient = embedding.has_sufficient_embeddings(track)
                    embeddings.store_embedding(project, track_id, mean, embedder_id, is_sufficient)
                else:
                    pending_ids.append(track_id)
    return pending_ids
