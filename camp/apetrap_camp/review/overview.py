"""The start page: totals, what is left to review, the map, traps, outages and files."""

from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from heapq import nlargest
from sqlite3 import Row
from typing import NamedTuple

from flask import Blueprint, render_template

from apetrap_camp.census.effort import OUTAGE_CAUSES, Effort, Outage, TrapEffort, compute_effort
from apetrap_camp.project import actions, catalogue, namesakes, queues, search
from apetrap_camp.project.database import Project
from apetrap_camp.project.file_records import count_files
from apetrap_camp.project.totals import EXCLUSION_REASONS, read_totals
from apetrap_camp.review.maps import compute_map

blueprint = Blueprint("overview", __name__)

_MAX_OUTAGES, _MAX_FAILED_FILES, _MAX_SKIP_REASONS = 50, 50, 10


class OutageRow(NamedTuple):
    trap: str
    start: str
    duration_h: float
    cause: str


class FileSummary(NamedTuple):
    counts: Counter[str]
    """By status."""
    blank_count: int
    skip_reasons: list[tuple[str, int]]
    failures: list[Row]


@blueprint.get("/")
def show_overview(project: Project) -> str:
    effort, totals = read_effort(project), read_totals(project)
    outages = [(trap, outage) for trap in effort.traps for outage in trap.outages]
    longest = nlargest(_MAX_OUTAGES, outages, lambda pair: pair[1].duration_h)
    return render_template(
        "overview.html",
        effort=effort,
        totals=totals,
        exclusion_reasons=EXCLUSION_REASONS,
        place_map=compute_map(effort.places, totals.ape_tracks_by_place),
        outages=[_describe_outage(*pair) for pair in longest],
        outage_count=len(outages),
        files=_summarise_files(project, actions.read_effort_version(project)),
        proposal_count=catalogue.count_proposals(project),
        question_count=len(namesakes.list_questions(project)),
        queue_lengths=queues.count_all_queues(project),
    )


def read_effort(project: Project) -> Effort:
    """Reviews do not affect effort, so it is cached until cards, clocks or deployments change."""
    return _read_cached_effort(project, actions.read_effort_version(project))


@lru_cache(maxsize=1)
def _read_cached_effort(project: Project, _version: object) -> Effort:
    return compute_effort(project)


@lru_cache(maxsize=1)
def _summarise_files(project: Project, _version: object) -> FileSummary:
    counts, skip_reasons, blank_count = Counter[str](), Counter[str](), 0
    for row in count_files(project):
        counts[row["status"]] += row["file_count"]
        if row["status"] == "skipped":
            skip_reasons[row["reason"]] += row["file_count"]
        elif row["status"] == "processed" and row["is_blank"]:
            blank_count += row["file_count"]
    failures = search.list_failed_files(project, _MAX_FAILED_FILES)
    return FileSummary(counts, blank_count, skip_reasons.most_common(_MAX_SKIP_REASONS), failures)


def _describe_outage(trap: TrapEffort, outage: Outage) -> OutageRow:
    zones = (row.zone for row in trap.deployments.values() if outage.start_s < row.span_s[1])
    start = datetime.fromtimestamp(outage.start_s, next(zones, UTC))
    cause = OUTAGE_CAUSES[outage.state]
    return OutageRow(trap.label, f"{start:%Y-%m-%d %H:%M}", outage.duration_h, cause)
