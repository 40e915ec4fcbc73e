"""Reviews of tracks, and the status and proposal derived from them and the machine's results."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from sqlite3 import Row
from typing import Literal, NamedTuple

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap_camp.project import individuals, queues
from apetrap_camp.project.actions import add_action
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array

Verdict = Literal["named", "rejected", "not_an_ape", "person", "no_person"]
IS_NAMED_BY_REVIEWER = "status IN ('confirmed', 'corrected')"
IS_UNKNOWN_APE = (
    "individual IS NULL AND status IN ('unreviewed', 'rejected') AND NOT is_person"
    " AND subject = 'face'"
)
MIN_PROPOSAL_SCORE = 0.1
"""Less probable candidates are offered only on the track's own page."""
_MAX_EXCLUSIONS = 2
"""A track that was left out of this many selections is not proposed again."""
_PERSON_VERDICTS = ("person", "no_person")
_SUMMARIES = {
    "named": "Named {tracks} {names}",
    "rejected": "Marked {tracks} as unknown",
    "not_an_ape": "Marked {tracks} as not an ape",
    "person": "Flagged {tracks} as showing a person",
    "no_person": "Took the person flag off {tracks}",
}
_MAX_NAMES_IN_SUMMARY = 3
type RootIdsByTrack = Mapping[int, int | None]


class _TrackStatus(NamedTuple):
    status: str
    individual: int | None
    doubt: float | None = None
    proposal: int | None = None
    proposal_score: float | None = None


def add_review(
    project: Project, verdict: Verdict, selected: RootIdsByTrack, excluded: RootIdsByTrack
) -> None:
    """Store `verdict` for the `selected` tracks, and that each `excluded` one is not its root id.

    A person verdict replaces earlier person verdicts; any other verdict replaces the rest.
    """
    query = f"SELECT count(*) FROM tracks WHERE id {IN_ARRAY}"
    track_ids = [*selected, *excluded]
    if not track_ids or project.fetch_scalar(query, [encode_array(track_ids)]) < len(track_ids):
        raise InputError("no track is selected, or a selected track does not exist")
    action_id = add_action(project, "review", _summarise(project, verdict, selected, excluded))
    reviews = _read_reviews(project, list(selected))
    for track_id, root_id in selected.items():
        replaced_uids = encode_array(
            review["uid"]
            for review in reviews[track_id]
            if (review["verdict"] in _PERSON_VERDICTS) == (verdict in _PERSON_VERDICTS)
        )
        member_id = root_id and _find_member_id(project, track_id, root_id)
        values = {"verdict": verdict, "individual": member_id, "replaces": replaced_uids}
        project.insert_row("reviews", track=track_id, action=action_id, **values)
    for track_id, root_id in excluded.items():
        project.insert_row("exclusions", track=track_id, action=action_id, individual=root_id)
    recompute_track_status(project, track_ids)
    individuals.recompute_fields(project)


def list_reviews(project: Project, track_id: int) -> list[Row]:
    return project.fetch_all(
        "SELECT verdict, kind, (SELECT name FROM individuals WHERE id = member.root) AS name FROM"
        " (SELECT action, verdict, individual FROM reviews WHERE track = ?1 UNION ALL"
        "   SELECT action, 'excluded', individual FROM exclusions WHERE track = ?1)"
        " JOIN actions ON actions.id = action LEFT JOIN individuals member"
        " ON member.id = individual WHERE NOT is_undone ORDER BY action",
        [track_id],
    )


def read_exclusions(project: Project, track_ids: Sequence[int]) -> dict[int, set[int | None]]:
    """Return the excluded root ids, for those of `track_ids` that have an exclusion."""
    exclusions = defaultdict(set)
    for track_id, root_id in project.fetch_all(
        "SELECT track, root FROM exclusions JOIN actions ON actions.id = action"
        " LEFT JOIN individuals ON individuals.id = individual"
        f" WHERE NOT is_undone AND track {IN_ARRAY}",
        [encode_array(track_ids)],
    ):
        exclusions[track_id].add(root_id)
    return dict(exclusions)


def recompute_track_status(project: Project, track_ids: Sequence[int]) -> None:
    reviews, exclusions = _read_reviews(project, track_ids), read_exclusions(project, track_ids)
    roots, updates = project.fetch_mapping("SELECT id, root FROM individuals"), []
    for result in project.fetch_all(
        "SELECT results.*, subject FROM whole_tracks JOIN results ON results.id = result"
        f" WHERE whole_tracks.id {IN_ARRAY}",
        [encode_array(track_ids)],
    ):
        track_id = result["track"]
        effective = _get_effective_reviews(reviews[track_id]) if track_id in reviews else set()
        decisions = list(effective - {(verdict, None) for verdict in _PERSON_VERDICTS})
        if not decisions:
            state = _get_unreviewed_status(result, roots, exclusions.get(track_id, ()))
        elif len(decisions) > 1:
            state = _TrackStatus("disputed", None, queues.DISPUTED_PRIORITY)
        elif root_id := decisions[0][1]:
            is_corrected = roots.get(result["individual"]) not in (None, root_id)
            state = _TrackStatus("corrected" if is_corrected else "confirmed", root_id)
        else:
            state = _TrackStatus(*decisions[0])
        if is_person := ("person", None) in effective:
            state = _TrackStatus(state.status, state.individual)
        updates.append((*state, result["confidence"], is_person, track_id))
    project.execute_many(
        f"UPDATE tracks SET ({', '.join(_TrackStatus._fields)}, confidence, is_person)"
        " = (?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        updates,
    )


def _get_unreviewed_status(
    result: Row, roots: Mapping[int, int], excluded_ids: Collection[int | None]
) -> _TrackStatus:
    """An exclusion withdraws the machine's name, and proposes the next candidate instead."""
    if result["subject"] != "face":
        return _TrackStatus("unreviewed", None, queues.FACELESS_PRIORITIES[result["subject"]])
    predicted_id, score = roots.get(result["individual"]), result["confidence"]
    candidate_ids = [roots.get(id_) for id_ in json.loads(result["candidate_ids"])]
    proposal_id = predicted_id or next(iter(candidate_ids), None)
    if proposal_id in excluded_ids:
        scores = [candidate["score"] for candidate in json.loads(result["candidates"])]
        pairs = list(zip(candidate_ids, scores, strict=False))
        excluded_score = sum(score for id_, score in pairs if id_ in excluded_ids)
        proposal_id, score = next((row for row in pairs if row[0] not in excluded_ids), (None, 0))
        predicted_id, score = None, min(score / max(1 - excluded_score, 1e-3), 1)
    priority = queues.compute_priority(bool(predicted_id), result["confidence"])
    if proposal_id and score >= MIN_PROPOSAL_SCORE and len(excluded_ids) < _MAX_EXCLUSIONS:
        return _TrackStatus("unreviewed", predicted_id, priority, proposal_id, score)
    return _TrackStatus("unreviewed", predicted_id, priority)


def _find_member_id(project: Project, track_id: int, root_id: int) -> int:
    """Among the individuals merged into `root_id`, return the one that the track had before.

    A review refers to that one, so that separating the individuals restores their tracks.
    """
    member_id = project.fetch_scalar(
        "SELECT id FROM (SELECT individual, 0 AS source, -action AS position FROM reviews"
        "   JOIN actions ON id = action WHERE track = ?1 AND NOT is_undone"
        " UNION ALL SELECT value, 1 + key, results.id FROM results, json_each(candidate_ids)"
        "   WHERE track = ?1"
        ") JOIN individuals ON id = individual WHERE root = ?2"
        " ORDER BY source > 0, position, source",
        (track_id, root_id),
    )
    return member_id or root_id


def _summarise(
    project: Project, verdict: Verdict, selected: RootIdsByTrack, excluded: RootIdsByTrack
) -> str:
    if not selected:
        return f"Left out {format_count(len(excluded), 'track')}"
    root_ids = dict.fromkeys(selected.values())
    names = f"as {len(root_ids)} individuals"
    if len(root_ids) <= _MAX_NAMES_IN_SUMMARY:
        names = ", ".join(individuals.get_current_name(project, id_) for id_ in root_ids)
    summary = _SUMMARIES[verdict].format(tracks=format_count(len(selected), "track"), names=names)
    return f"{summary}, and left out {len(excluded):,}" if excluded else summary


def _get_effective_reviews(reviews: Sequence[Row]) -> set[tuple[str, int | None]]:
    """Return each (verdict, root id) that no review replaces. Merged projects may conflict."""
    replaced_uids = {uid for review in reviews for uid in json.loads(review["replaces"])}
    return {(row["verdict"], row["root"]) for row in reviews if row["uid"] not in replaced_uids}


def _read_reviews(project: Project, track_ids: Sequence[int]) -> dict[int, list[Row]]:
    reviews = defaultdict(list)
    for row in project.fetch_all(
        "SELECT track, actions.uid, verdict, root, replaces FROM reviews"
        " JOIN actions ON actions.id = action LEFT JOIN individuals ON individuals.id = individual"
        f" WHERE NOT is_undone AND track {IN_ARRAY}",
        [encode_array(track_ids)],
    ):
        reviews[row["track"]].append(row)
    return reviews
