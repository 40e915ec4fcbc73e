"""Read-only listings and statistics of individuals."""

from sqlite3 import Row

from apetrap_camp.project.database import Project
from apetrap_camp.project.individuals import IS_CURRENT
from apetrap_camp.project.reviews import IS_NAMED_BY_REVIEWER

_SELECT_INDIVIDUALS = (
    "SELECT individual.*, mother.name AS mother_name FROM individuals individual"
    " LEFT JOIN individuals mother"
    " ON mother.id = (SELECT root FROM individuals WHERE id = individual.mother)"
)


def get_individual(project: Project, individual_id: int) -> Row | None:
    return project.fetch_one(f"{_SELECT_INDIVIDUALS} WHERE individual.id = ?", [individual_id])


def list_individuals(project: Project) -> list[Row]:
    return project.fetch_all(
        f"{_SELECT_INDIVIDUALS} WHERE individual.id = individual.root AND individual.is_listed"
        " ORDER BY individual.name"
    )


def list_names(project: Project) -> list[str]:
    query = f"SELECT name FROM individuals WHERE {IS_CURRENT} ORDER BY name COLLATE NOCASE"
    return project.fetch_column(query)


def list_summaries(project: Project) -> list[Row]:
    """Return track counts and an example face for each individual."""
    return project.fetch_all(
        "SELECT id, name, sex, birth_year, track_count, reviewed_count, track_id,"
        " (SELECT min(id) FROM gallery WHERE gallery.individual = individuals.id) AS gallery_id"
        " FROM individuals LEFT JOIN (SELECT individual, count(*) AS track_count,"
        f"   sum({IS_NAMED_BY_REVIEWER}) AS reviewed_count, min(id) AS track_id"
        "   FROM tracks WHERE individual IS NOT NULL AND NOT is_person GROUP BY individual"
        f" ) ON individual = id WHERE {IS_CURRENT}"
        " ORDER BY name COLLATE NOCASE"
    )


def list_offspring(project: Project, mother_id: int) -> list[Row]:
    return project.fetch_all(
        f"SELECT id, name FROM individuals WHERE {IS_CURRENT}"
        " AND mother IN (SELECT id FROM individuals WHERE root = ?)",
        [mother_id],
    )


def count_daily_tracks(project: Project, individual_id: int) -> list[Row]:
    """Return `track_count` by `day` (since 1970, in the site's time), in ascending order."""
    return project.fetch_all(
        "SELECT CAST((time_s + coalesce(utc_offset_s, 0)) / 86400 AS INTEGER) AS day,"
        " count(*) AS track_count FROM tracks"
        " WHERE individual = ? AND time_s IS NOT NULL AND NOT is_person GROUP BY day",
        [individual_id],
    )


def count_proposals(project: Project, root_id: int | None = None) -> int:
    condition, parameters = ("= ?", [root_id]) if root_id else ("IS NOT NULL", [])
    query = f"SELECT count(*) FROM tracks WHERE proposal {condition}"
    return int(project.fetch_scalar(query, parameters))
