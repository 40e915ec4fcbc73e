"""Effort by calendar day in the site's time, and the sessions of a capture-recapture analysis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import batched
from typing import NamedTuple

from apetrap.errors import InputError
from apetrap_camp.census.effort import DeploymentEffort, PlaceEffort
from apetrap_camp.census.spans import merge_spans

MAX_SURVEY_DAYS = 18_300
MIN_CAPTURE_EFFORT_H = 1.0
"""For a capture on a day without uptime, which R rejects. A power cut loses a log's end."""
_MAX_GAP_S = 90 * 86400
_DAY = timedelta(days=1)


class Session(NamedTuple):
    name: str
    """From the deployment sheet, or empty."""
    days: list[date]
    deployments: list[DeploymentEffort]


def list_days(efforts: Iterable[DeploymentEffort]) -> list[date]:
    """Return every date from the first deployment's start to the last one's end."""
    dates = [site_time.date() for effort in efforts for site_time in effort.site_times]
    first_date, last_date = min(dates), max(dates)
    if (day_count := (last_date - first_date).days + 1) > MAX_SURVEY_DAYS:
        raise InputError(
            f"the deployments span {day_count:,} days ({first_date} to {last_date}), over the"
            f" limit of {MAX_SURVEY_DAYS:,}; check their years"
        )
    return [first_date + index * _DAY for index in range(day_count)]


def compute_daily_hours(place: PlaceEffort) -> dict[date, float]:
    """Return the uptime of each day from the place's first to its last, in order."""
    hours = dict.fromkeys(list_days(place.deployments), 0.0)
    zone = place.deployments[0].deployment.zone
    for start_s, end_s in place.uptime:
        while start_s < end_s:
            day = datetime.fromtimestamp(start_s, zone).date()
            stop_s = min(datetime.combine(day + _DAY, time(), zone).timestamp(), end_s)
            hours[day] = hours.get(day, 0) + (stop_s - start_s) / 3600
            start_s = stop_s
    return dict(sorted(hours.items()))


def split_into_sessions(efforts: Iterable[DeploymentEffort], max_days: int | None) -> list[Session]:
    """Return the sheet's sessions in time order, each cut into parts of `max_days`."""
    groups = defaultdict(list)
    for effort in efforts:
        groups[effort.deployment.session or ""].append(effort)
    sessions = [
        session
        for name, group in groups.items()
        for part in ([group] if name else _split_at_long_gaps(group))
        for session in _split_by_length(Session(name, list_days(part), part), max_days)
    ]
    return sorted(sessions, key=lambda session: session.days[0])


def _split_at_long_gaps(efforts: list[DeploymentEffort]) -> list[list[DeploymentEffort]]:
    """A population is not closed across seasons."""
    spans = (effort.span_s for effort in efforts)
    return [
        [effort for effort in efforts if start_s <= effort.span_s[0] < end_s]
        for start_s, end_s in merge_spans((span[0], span[1] + _MAX_GAP_S) for span in spans)
    ]


def _split_by_length(session: Session, max_days: int | None) -> Iterator[Session]:
    for days in batched(session.days, max_days or len(session.days), strict=False):
        deployments = [
            effort
            for effort in session.deployments
            if effort.site_times[0].date() <= days[-1] and effort.site_times[1].date() >= days[0]
        ]
        if deployments:
            yield Session(session.name, list(days), deployments)
