"""Machine identifications. A card's results are kept; camp keeps one of its own for each track."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from sqlite3 import Row
from typing import NamedTuple

import msgspec

from apetrap.storage.record import Candidate
from apetrap_camp.project.aliases import resolve_enrolled
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.embeddings import IS_APE_FACE
from apetrap_camp.project.individuals import recompute_fields
from apetrap_camp.project.reviews import IS_NAMED_BY_REVIEWER, recompute_track_status

# Version 1's `reidentify` stored results with the origin 'camp' and a bundle's id.
IS_FROM_GALLERY = "origin = 'camp' AND bundle_id = ''"
_TRACKS_PER_READ = 2000


class Result(NamedTuple):
    track_id: int
    bundle_id: str | None
    name: str | None
    confidence: float
    candidates: list[Candidate]


class CampResult(NamedTuple):
    individual_id: int | None
    candidate_ids: list[int]
    probabilities: list[float]


def add_card_results(project: Project, results: Sequence[Result]) -> None:
    resolve = cache(partial(resolve_enrolled, project))
    for result in results:
        ids = [resolve(row.individual, row.id, result.bundle_id) for row in result.candidates]
        individual_id = None
        if result.name:
            uid = next((row.id for row in result.candidates if row.individual == result.name), None)
            individual_id = resolve(result.name, uid, result.bundle_id)
        _insert_result(project, "card", result, individual_id, ids)
    recompute_track_status(project, [result.track_id for result in results])


def replace_camp_results(project: Project, results: dict[int, CampResult | None]) -> None:
    """None restores the card's result. A track that has been reviewed meanwhile is skipped."""
    query = f"SELECT id FROM tracks WHERE id {IN_ARRAY} AND status = 'unreviewed'"
    track_ids = project.fetch_column(query, [encode_array(results)])
    query = f"DELETE FROM results WHERE track {IN_ARRAY} AND {IS_FROM_GALLERY}"
    project.execute(query, [encode_array(track_ids)])
    names = project.fetch_mapping("SELECT id, name FROM individuals")
    for track_id in track_ids:
        if camp := results[track_id]:
            candidates = [
                Candidate(names[id_], float(f"{probability:.4g}"))
                for id_, probability in zip(camp.candidate_ids, camp.probabilities, strict=True)
            ]
            name = names.get(camp.individual_id)
            result = Result(track_id, None, name, candidates[0].score, candidates)
            _insert_result(project, "camp", result, camp.individual_id, camp.candidate_ids)
    recompute_track_status(project, track_ids)
    recompute_fields(project)  # an undone name stays listed while a track has it


def list_camp_result_track_ids(project: Project) -> list[int]:
    return project.fetch_column(f"SELECT track FROM results WHERE {IS_FROM_GALLERY}")


def has_gallery(project: Project) -> bool:
    """Return whether there is an enrolled face or a confirmed track to name tracks by."""
    query = (
        "SELECT EXISTS (SELECT 1 FROM gallery WHERE digest IS NOT NULL) OR EXISTS (SELECT 1 FROM"
        " reviews CROSS JOIN tracks ON tracks.id = track"
        f" WHERE {IS_NAMED_BY_REVIEWER} AND subject = 'face' AND NOT is_person)"
    )
    return bool(project.fetch_scalar(query))


def read_naming_inputs(project: Project, embedder_id: str) -> Iterator[Row]:
    """Yield each embedded track with its card's result and camp's, if it has one.

    Each query is short, because a reader delays a reviewer's commit.
    """
    last_id = 0
    while rows := project.fetch_all(
        "SELECT tracks.id, trap, time_s, source_id, start_s, end_s, status, is_person, mean,"
        f" iif({IS_NAMED_BY_REVIEWER}, tracks.individual, NULL) AS reviewed_individual,"
        " card.individual AS card_individual,"
        " card.candidates AS card_candidates, card.candidate_ids AS card_candidate_ids,"
        " card.candidates = '[]' OR card.bundle_id IN (SELECT uid FROM bundles) AS is_covered,"
        " camp.id IS NOT NULL AS has_camp_result,"
        + ",".join(
            f" iif(camp.id > card.id, camp.{column}, card.{column}) AS current_{column}"
            for column in ("individual", "candidates", "candidate_ids")
        )
        + " FROM tracks CROSS JOIN embeddings ON embeddings.track = tracks.id JOIN results card"
        f" ON card.id = (SELECT id FROM results WHERE track = tracks.id AND NOT ({IS_FROM_GALLERY})"
        "   ORDER BY origin = 'camp' OR name != '' DESC, id DESC)"
        " LEFT JOIN results camp ON camp.track = tracks.id AND camp.origin = 'camp'"
        f" AND camp.bundle_id = '' WHERE tracks.id > ? AND embedder_id = ? AND {IS_APE_FACE}"
        " ORDER BY tracks.id LIMIT ?",
        (last_id, embedder_id, _TRACKS_PER_READ),
    ):
        yield from rows
        last_id = rows[-1]["id"]


def list_roots(project: Project) -> list[Row]:
    return project.fetch_all("SELECT id, root, name FROM individuals")


def list_results(project: Project, track_id: int) -> list[Row]:
    return project.fetch_all("SELECT * FROM results WHERE track = ? ORDER BY id", [track_id])


def _insert_result(
    project: Project,
    origin: str,
    result: Result,
    individual_id: int | None,
    candidate_ids: list[int],
) -> None:
    candidates = [Candidate(row.individual, row.score) for row in result.candidates]
    project.insert_row(
        "results",
        "IGNORE",
        track=result.track_id,
        origin=origin,
        bundle_id=result.bundle_id or "",
        name=result.name or "",
        confidence=round(result.confidence, 4),
        candidates=msgspec.json.encode(candidates).decode(),
        candidate_ids=encode_array(candidate_ids),
        individual=individual_id,
    )
