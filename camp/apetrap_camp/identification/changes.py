"""Convert a project's rows to arrays, identify the tracks, and return the results that changed."""

from collections.abc import Mapping, Sequence
from sqlite3 import Row

import msgspec
import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.identity.embedder import Embedder
from apetrap.settings import IdentitySettings
from apetrap.storage.record import Candidate
from apetrap_camp.identification.decision import TrackEvidence
from apetrap_camp.identification.identify import TrackTable, identify_tracks
from apetrap_camp.identification.matching import (
    CANDIDATE_COUNT,
    NO_LABEL,
    GalleryRows,
    MatchingParameters,
    Ranking,
)
from apetrap_camp.identification.pooling import TrackSpans
from apetrap_camp.project import gallery, results
from apetrap_camp.project.database import Project
from apetrap_camp.project.embeddings import decode_embeddings
from apetrap_camp.project.results import CampResult
from apetrap_export.enrol.calibration import find_training_bias, select_scoring

_EVENT_GAP_S = 30 * 60
_MIN_PROBABILITY_CHANGE = 0.02
"""A smaller change is not stored, so that a refit rewrites few results."""
type _RootIds = Mapping[int | None, int]


def compute_changed_results(project: Project, embedder: Embedder) -> dict[int, CampResult | None]:
    """Return them by track id; None restores the card's result. A label is a root's id."""
    rows = sorted(results.read_naming_inputs(project, embedder.id), key=_get_sort_key)
    faces = gallery.list_embedded_faces(project, embedder.id)
    individuals = results.list_roots(project)  # last, so that it covers the rows above
    root_ids: _RootIds = {None: NO_LABEL} | {row["id"]: row["root"] for row in individuals}
    if not rows:
        return {}
    tracks = _create_track_table(rows, root_ids)
    photos = _create_gallery_rows(faces, root_ids, tracks.embeddings.shape[1])
    labels = {*photos.labels, *tracks.evidence.reviewed_labels[tracks.is_enrollable]} - {NO_LABEL}
    if not labels:
        return {}
    names = [row["name"] for row in individuals if row["id"] in labels]
    metadata, bundle = embedder.metadata, gallery.get_latest_bundle(project)
    normalisation, prior = select_scoring(metadata, names)
    parameters = MatchingParameters(normalisation, prior, bool(find_training_bias(metadata, names)))
    min_confidence = (bundle and bundle["min_confidence"]) or IdentitySettings().min_confidence
    ranking, new_labels, is_card_kept = identify_tracks(tracks, photos, parameters, min_confidence)

    current = _create_ranking(rows, "current", root_ids)
    differences = np.abs(current.get_probabilities(ranking.labels) - ranking.probabilities)
    is_changed = new_labels != _get_labels(rows, "current_individual", root_ids)
    is_changed |= current.labels[:, 0] != ranking.labels[:, 0]
    is_changed |= differences.max(1) > _MIN_PROBABILITY_CHANGE
    is_changed = np.where(is_card_kept, _get_column(rows, "has_camp_result"), is_changed)
    indices = np.flatnonzero(is_changed & (_get_column(rows, "status") == "unreviewed"))
    return {
        rows[index]["id"]: None
        if is_card_kept[index]
        else _create_result(new_labels, ranking, index)
        for index in indices.tolist()
    }


def _get_sort_key(row: Row) -> tuple[int, float, str, float]:
    return row["trap"] or 0, row["time_s"] or -np.inf, row["source_id"], row["start_s"]


def _create_track_table(rows: Sequence[Row], root_ids: _RootIds) -> TrackTable:
    source_ids = np.unique(_get_column(rows, "source_id"), return_inverse=True)[1]
    starts_s, ends_s = _get_column(rows, "start_s"), _get_column(rows, "end_s")
    times_s = _get_column(rows, "time_s").astype(float)  # NaN if undated
    gaps_s = np.diff(times_s) - (ends_s - starts_s)[:-1]
    is_same_event = np.where(np.isnan(gaps_s), np.diff(source_ids) == 0, gaps_s <= _EVENT_GAP_S)
    is_same_event &= np.diff([row["trap"] or 0 for row in rows]) == 0
    evidence = TrackEvidence(
        _create_ranking(rows, "card", root_ids),
        _get_labels(rows, "card_individual", root_ids),
        _get_column(rows, "is_covered").astype(bool),
        _get_labels(rows, "reviewed_individual", root_ids),
        np.isin(_get_column(rows, "status"), ["rejected", "disputed"]),
    )
    return TrackTable(
        decode_embeddings([row["mean"] for row in rows]),
        TrackSpans(np.cumsum([0, *~is_same_event]), source_ids, starts_s, ends_s),
        evidence,
        _get_column(rows, "is_person") == 0,
    )


def _create_gallery_rows(faces: Sequence[Row], root_ids: _RootIds, dimension: int) -> GalleryRows:
    blobs = [face["embedding"] for face in faces]
    return GalleryRows(
        decode_embeddings(blobs) if blobs else np.zeros((0, dimension), np.float32),
        _get_labels(faces, "individual", root_ids),
        np.unique(_get_column(faces, "encounter"), return_inverse=True)[1],
        _get_column(faces, "has_encounter").astype(bool),
    )


def _create_ranking(rows: Sequence[Row], prefix: str, root_ids: _RootIds) -> Ranking:
    labels = np.full((len(rows), CANDIDATE_COUNT), NO_LABEL)
    probabilities, decoder = np.zeros(labels.shape), msgspec.json.Decoder(list[Candidate])
    for index, row in enumerate(rows):
        ids = msgspec.json.decode(row[f"{prefix}_candidate_ids"])[:CANDIDATE_COUNT]
        candidates = decoder.decode(row[f"{prefix}_candidates"])[: len(ids)]
        labels[index, : len(ids)] = [root_ids[id_] for id_ in ids]
        probabilities[index, : len(ids)] = [candidate.score for candidate in candidates]
    return Ranking(labels, probabilities * (labels != NO_LABEL))


def _create_result(labels: Integers, ranking: Ranking, index: int) -> CampResult:
    is_candidate = ranking.labels[index] != NO_LABEL
    return CampResult(
        None if labels[index] == NO_LABEL else int(labels[index]),
        *(array[index, is_candidate].tolist() for array in ranking),
    )


def _get_labels(rows: Sequence[Row], column: str, root_ids: _RootIds) -> Integers:
    return np.array([root_ids[row[column]] for row in rows], int)


def _get_column(rows: Sequence[Row], column: str) -> Floats:
    return np.array([row[column] for row in rows])
