"""Compare the faces of individuals that share a name but not an id."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from sqlite3 import Row

from apetrap.arrays import Floats
from apetrap.errors import ErrorHandler
from apetrap.identity.scores import normalise_rows
from apetrap_camp.identification.embedding import embed_tracks, load_project_embedder
from apetrap_camp.project import embeddings, gallery, namesakes
from apetrap_camp.project.database import Project

_DECISIVE_SIMILARITY = 0.75
"""Between two mean faces. Different apes rarely reach it, except some at one zoo."""
_MIN_SIMILARITY, _MIN_MARGIN, _MIN_PEER_COUNT = 0.7, 0.2, 4
"""A lower similarity suffices if it exceeds that to every other individual by this margin."""
_MAX_TRACKS_PER_INDIVIDUAL = 20
_MAX_PASSES = 10


def is_same_ape(similarity: float, peer_similarities: Sequence[float]) -> bool:
    return similarity > _DECISIVE_SIMILARITY or (
        len(peer_similarities) >= _MIN_PEER_COUNT
        and similarity > max(_MIN_SIMILARITY, max(peer_similarities) + _MIN_MARGIN)
    )


def match_namesakes(project: Project, on_error: ErrorHandler) -> None:
    """Merge each pair whose faces agree. The gallery must be embedded.

    An individual without a face, such as a mere candidate on a card, has no sighting to miscount.
    It is merged too, and separated again if its first faces disagree.
    """
    get_face = cache(partial(_compute_mean_face, project, on_error))
    for _ in range(_MAX_PASSES):
        changed_root_ids = set[int]()
        for pair in namesakes.list_unsettled_pairs(project):
            # A merge changes the faces of its roots, so their other pairs wait for the next pass.
            if changed_root_ids.isdisjoint(root_ids := (pair["new_root"], pair["old_root"])):
                comparison = _compare_faces(project, pair, get_face)
                if namesakes.store_comparison(project, pair, *comparison):
                    changed_root_ids.update(root_ids)
        if not changed_root_ids:
            return


def _compare_faces(
    project: Project, pair: Row, get_face: Callable[[tuple[int, ...]], Floats | None]
) -> tuple[float | None, bool]:
    """Return the similarity, and whether the pair is one ape."""
    members = namesakes.read_member_ids(project)
    old_ids = members.pop(pair["old_root"])
    new_ids = members.pop(pair["new_root"], (pair["individual"],))
    new_face = get_face(new_ids)
    old_face = get_face(tuple(id_ for id_ in old_ids if id_ not in new_ids))
    if new_face is None or old_face is None:
        return None, True
    similarity = round(float(new_face @ old_face), 3)
    peers = map(get_face, members.values() if similarity > _MIN_SIMILARITY else ())
    peer_similarities = [float(new_face @ face) for face in peers if face is not None]
    return similarity, is_same_ape(similarity, peer_similarities)


def _compute_mean_face(
    project: Project, on_error: ErrorHandler, member_ids: Sequence[int]
) -> Floats | None:
    embedder = load_project_embedder(project)
    if not (blobs := gallery.list_face_embeddings(project, member_ids, embedder.id)):
        track_ids = namesakes.list_named_track_ids(project, member_ids, _MAX_TRACKS_PER_INDIVIDUAL)
        missing_ids = embeddings.list_unembedded_track_ids(project, embedder.id, track_ids)
        embed_tracks(project, embedder, missing_ids, on_error)
        blobs = embeddings.list_track_embeddings(project, track_ids, embedder.id)
    return normalise_rows(embeddings.decode_embeddings(blobs).mean(0)) if blobs else None
