"""The category of each track, and the totals that every page, report and export shows."""

from collections import Counter
from dataclasses import dataclass, field

from apetrap_camp.project.database import Project

UNREVIEWED_STATUSES = ("unreviewed", "disputed")
CATEGORY = (
    "CASE WHEN is_person THEN 'person' WHEN status = 'not_an_ape' THEN 'not_an_ape'"
    " WHEN track.individual IS NOT NULL THEN 'named' WHEN subject = 'face' THEN 'unnamed'"
    f" WHEN subject = 'movement' AND status IN {UNREVIEWED_STATUSES} THEN 'movement'"
    " ELSE 'faceless' END"
)
"""SQL for a row of `tracks` with the alias `track`."""
APE_CATEGORIES = ("named", "unnamed", "faceless")
EXCLUSION_REASONS = {
    "person": "showing a person",
    "not_an_ape": "marked as not an ape",
    "movement": "showing only movement",
    "unreviewed": "not reviewed",
}


@dataclass
class Totals:
    track_counts: Counter[str] = field(default_factory=Counter)
    """By one of APE_CATEGORIES, or a key of EXCLUSION_REASONS."""
    ape_tracks_by_trap: Counter[str] = field(default_factory=Counter)
    ape_tracks_by_place: Counter[str] = field(default_factory=Counter)
    individual_count: int = 0

    @property
    def stored_track_count(self) -> int:
        return self.track_counts.total()

    @property
    def ape_track_count(self) -> int:
        return self.ape_tracks_by_trap.total()

    @property
    def excluded(self) -> dict[str, int]:
        """The difference between the stored and the ape tracks, by reason."""
        counts = self.track_counts
        return {reason: counts[key] for key, reason in EXCLUSION_REASONS.items() if counts[key]}


def read_totals(
    project: Project, reviewed_only: bool = False, individual_id: int | None = None
) -> Totals:
    totals, individual_ids = Totals(), set[int]()
    condition = "TRUE" if individual_id is None else "track.individual = :individual"
    for row in project.fetch_all(
        "SELECT counted.*, label, place FROM (SELECT trap, deployment, count(*) AS track_count,"
        f"  {CATEGORY} AS category, group_concat(DISTINCT individual) AS individual_ids,"
        f"  :reviewed_only AND status IN {UNREVIEWED_STATUSES} AS is_omitted"
        f"  FROM tracks track WHERE {condition} GROUP BY trap, deployment, category, is_omitted"
        ") counted JOIN traps ON traps.id = counted.trap"
        " LEFT JOIN deployments ON deployments.id = deployment",
        {"reviewed_only": reviewed_only, "individual": individual_id},
    ):
        category, track_count = row["category"], row["track_count"]
        if row["is_omitted"] and category != "person":
            category = "unreviewed"
        totals.track_counts[category] += track_count
        if category in APE_CATEGORIES:
            totals.ape_tracks_by_trap[row["label"]] += track_count
            if row["place"]:
                totals.ape_tracks_by_place[row["place"]] += track_count
        if category == "named":
            individual_ids.update(map(int, row["individual_ids"].split(",")))
    query = f"SELECT individual FROM current_additions track WHERE individual AND {condition}"
    individual_ids.update(project.fetch_column(query, {"individual": individual_id}))
    totals.individual_count = len(individual_ids)
    return totals
