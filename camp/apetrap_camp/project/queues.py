"""The review queues, stored as ranges of `tracks.doubt` and served in descending order."""

from enum import StrEnum

from apetrap_camp.project.database import Project


class ReviewQueue(StrEnum):
    NAMES = "names"
    """Disputed tracks, then named tracks by ascending confidence."""
    UNKNOWN = "unknown"
    """Unnamed tracks by descending confidence."""
    FACELESS = "faceless"
    """Probable apes that show no face, then other movement."""


DISPUTED_PRIORITY = 3.0
FACELESS_PRIORITIES = {"ape": -2.0, "movement": -3.0}
_PRIORITY_RANGES = {
    ReviewQueue.NAMES: (1.0, 4.0),
    ReviewQueue.UNKNOWN: (-1.0, 1.0),
    ReviewQueue.FACELESS: (-4.0, -1.0),
}


def compute_priority(is_named: bool, confidence: float) -> float:
    return 2.0 - confidence / 2 if is_named else confidence


def get_queue(project: Project, track_id: int) -> ReviewQueue | None:
    priority = project.fetch_scalar("SELECT doubt FROM tracks WHERE id = ?", [track_id])
    for queue, (low, high) in _PRIORITY_RANGES.items():
        if priority is not None and low < priority <= high:
            return queue
    return None


def count_queued_tracks(project: Project, queue: ReviewQueue) -> int:
    query = "SELECT count(*) FROM tracks WHERE doubt > ? AND doubt <= ?"
    return int(project.fetch_scalar(query, _PRIORITY_RANGES[queue]))


def count_all_queues(project: Project) -> dict[ReviewQueue, int]:
    return {queue: count_queued_tracks(project, queue) for queue in ReviewQueue}


def find_next_track_id(
    project: Project, queue: ReviewQueue, after_priority: float, after_id: int
) -> int | None:
    """Return the track that follows the cursor (`after_priority`, `after_id`) in `queue`."""
    low, high = _PRIORITY_RANGES[queue]
    query = (
        "SELECT id FROM tracks WHERE doubt > ?1 AND doubt <= ?2 AND (doubt, id) < (?2, ?3)"
        " ORDER BY doubt DESC, id DESC"
    )
    return project.fetch_scalar(query, (low, min(after_priority, high), after_id)) or None
