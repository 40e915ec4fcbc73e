"""Name a project's unreviewed tracks from its gallery: enrolled faces and confirmed tracks."""

import logging
import math
import time
from itertools import batched

from apetrap.errors import ErrorHandler
from apetrap_camp.identification.bundle_import import remove_superseded_faces
from apetrap_camp.identification.embedding import embed_gallery, embed_tracks, load_project_embedder
from apetrap_camp.identification.namesakes import match_namesakes
from apetrap_camp.project import embeddings, namesakes, results
from apetrap_camp.project.database import Project

logger = logging.getLogger(__name__)

_RESULTS_PER_COMMIT = 500
_MAX_LOGGED_QUESTIONS = 10


def update_names(project: Project, on_error: ErrorHandler, timeout_s: float = math.inf) -> bool:
    """Return False if some tracks were left out because embedding them exceeded `timeout_s`."""
    remove_superseded_faces(project, on_error)
    if (has_gallery := results.has_gallery(project)) or namesakes.list_unsettled_pairs(project):
        embedder = load_project_embedder(project)
        embed_gallery(project, embedder)
        match_namesakes(project, on_error)
    if not has_gallery:
        _store_results(project, dict.fromkeys(results.list_camp_result_track_ids(project)))
        return True
    # Imported late: SciPy takes longer to load than a small card takes to sync.
    from apetrap_camp.identification.changes import compute_changed_results

    track_ids = embeddings.list_unembedded_track_ids(project, embedder.id)
    is_finished = embed_tracks(project, embedder, track_ids, on_error, timeout_s)
    _store_results(project, compute_changed_results(project, embedder))
    return is_finished


def log_questions(project: Project) -> None:
    for row in namesakes.list_questions(project)[:_MAX_LOGGED_QUESTIONS]:
        logger.warning(
            f"{row['name']} and {row['other_name']} arrived under one name, but their faces do not"
            " clearly agree. They stay apart unless you merge them in `apetrap review`"
        )


def _store_results(project: Project, changes: dict[int, results.CampResult | None]) -> None:
    duration_s = 0.0
    for batch in batched(changes.items(), _RESULTS_PER_COMMIT, strict=False):
        time.sleep(duration_s / 2)  # SQLite does not queue writers, so let a reviewer's commit in
        start_s = time.monotonic()
        with project.transaction():
            results.replace_camp_results(project, dict(batch))
        duration_s = time.monotonic() - start_s
