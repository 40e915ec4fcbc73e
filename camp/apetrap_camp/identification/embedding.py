"""Make tracks and enrolled faces comparable, by embedding with the project's embedder once."""

import math
import time
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from apetrap.arrays import Floats
from apetrap.errors import ErrorHandler, raise_error
from apetrap.faces.sample import FaceSample
from apetrap.identity.embedder import Embedder
from apetrap.parallel import map_in_threads
from apetrap.pipeline.serialisation import deserialise_track
from apetrap.storage.record import StoredTrack
from apetrap_camp.errors import report_errors
from apetrap_camp.project import embeddings, gallery, media
from apetrap_camp.project.database import Project

_DUPLICATE_NORM = 0.88
"""A longer mean embedding comes from near-duplicate faces, to which more crops add little."""
_COMMIT_INTERVAL_S = 2.0
get_shipped_embedder = cache(Embedder)


def load_project_embedder(project: Project) -> Embedder:
    """Return the latest bundle's embedder, or else the shipped one."""
    return _load_embedder(project, gallery.get_embedder_id(project))


@lru_cache(maxsize=1)
def _load_embedder(project: Project, embedder_id: str | None) -> Embedder:
    if embedder_id is None:
        return get_shipped_embedder()
    return Embedder(gallery.read_embedder_model(project, embedder_id))


def has_sufficient_embeddings(track: StoredTrack) -> bool:
    """To save power, a trap may embed only 3 or 6 of a track's crops."""
    return bool(track.embeddings.size) and bool(
        len(track.embeddings) >= len(track.crop_jpegs)
        or track.record.individual
        or np.linalg.norm(track.embeddings.mean(0)) > _DUPLICATE_NORM
    )


def embed_tracks(
    project: Project,
    embedder: Embedder,
    track_ids: Sequence[int],
    on_error: ErrorHandler,
    timeout_s: float = math.inf,
) -> bool:
    """Store each track's mean embedding. Return False if `timeout_s` ended the work early."""

    def compute_mean(track_id: int) -> Floats | None:
        with report_errors(f"{project.directory}: track {track_id}", on_error):
            track = media.read_stored_track(project, track_id)
            is_comparable = track.record.embedder_id == embedder.id
            if is_comparable and has_sufficient_embeddings(track):
                return np.asarray(track.embeddings.mean(0))
            samples = deserialise_track(track)[0].samples
            for sample, embedding in zip(samples, track.embeddings, strict=False):
                sample.embedding = embedding if is_comparable else None
            return np.asarray(embedder.embed(samples).mean(0))
        return None

    def commit_means() -> None:
        with project.transaction():
            while means:
                embeddings.store_embedding(project, *means.popitem(), embedder.id, True)

    means, committed_s = dict[int, Floats](), time.monotonic()
    deadline_s, is_finished = committed_s + timeout_s, True
    for track_id, mean in map_in_threads(compute_mean, track_ids, "embedding tracks", on_error):
        if mean is not None:
            means[track_id] = mean
        if (now_s := time.monotonic()) > deadline_s:
            is_finished = False
            break
        if now_s > committed_s + _COMMIT_INTERVAL_S:
            commit_means()
            committed_s = now_s
    if means:
        commit_means()
    return is_finished


def embed_gallery(project: Project, embedder: Embedder) -> None:
    def embed_face(gallery_id: int) -> Floats:
        crop = gallery.read_face(project, gallery_id).decode_crop()
        return np.asarray(embedder.embed([FaceSample(crop, 1.0)])[0])

    if gallery_ids := gallery.list_unembedded_face_ids(project, embedder.id):
        results = list(map_in_threads(embed_face, gallery_ids, "embedding faces", raise_error))
        with project.transaction():
            for gallery_id, embedding in results:
                gallery.store_face_embedding(project, gallery_id, embedder.id, embedding)
