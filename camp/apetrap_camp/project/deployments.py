"""Deployments: each is one trap's position over a period."""

import math
import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

from apetrap_camp.project.database import Project, build_record
from apetrap_camp.project.names import get_name_key
from apetrap_camp.project.traps import read_trap_key_groups


@dataclass(frozen=True)
class Deployment:
    trap: str
    place: str
    latitude: float
    longitude: float
    start: str
    """ISO 8601, in `time_zone`."""
    end: str | None
    """Inclusive, unless it is midnight; None while the trap is deployed."""
    time_zone: str
    camera_time_zone: str | None = None
    """The zone of a trail camera's clock, if it differs from `time_zone`."""
    camera_follows_dst: bool = False
    session: str | None = None
    outages: str | None = None
    """Inclusive periods in `time_zone`, as "START to END; START to END". END may be empty."""

    @cached_property
    def zone(self) -> tzinfo:
        return parse_time_zone(self.time_zone)

    @cached_property
    def camera_zone(self) -> tzinfo:
        """A trail camera keeps the UTC offset that was in force when it was deployed."""
        zone = parse_time_zone(self.camera_time_zone or self.time_zone)
        offset = datetime.fromtimestamp(self.span_s[0], zone).utcoffset() or timedelta()
        return zone if self.camera_follows_dst else timezone(offset)

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """The half-open range of Unix times."""
        return self._to_span_s(self.start, self.end)

    @cached_property
    def outage_spans_s(self) -> list[tuple[float, float]]:
        periods = self.outages.split(";") if self.outages else []
        return [self._to_span_s(*map(str.strip, period.split(" to"))) for period in periods]

    def _to_span_s(self, start: str, end: str | None) -> tuple[float, float]:
        start_s, end_s = (
            datetime.fromisoformat(time).replace(tzinfo=self.zone).timestamp() if time else math.inf
            for time in (start, end)
        )
        return start_s, end_s + (not end or not end.endswith("00:00:00"))

    def overlaps_in_time(self, deployment: Deployment) -> bool:
        starts_s, ends_s = zip(self.span_s, deployment.span_s, strict=True)
        return max(starts_s) < min(ends_s) - 1


COLUMNS = tuple(field.name for field in fields(Deployment))


@cache
def parse_time_zone(text: str) -> tzinfo:
    match = re.fullmatch(r"(?:UTC|GMT)? ?([+-]?)(\d\d?)(?::?(\d\d)(?::00)?)?", text, re.IGNORECASE)
    if match and int(match[2]) <= 14:
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    for name in available_timezones():
        if name.casefold() == text.casefold().replace(" ", "_"):
            return ZoneInfo(name)
    raise ValueError("not a time zone like Africa/Abidjan or UTC+1")


def read_deployments(project: Project) -> dict[int, Deployment]:
    rows = project.fetch_all("SELECT * FROM deployments ORDER BY id")
    return {
        row["id"]: build_record(Deployment, row, camera_follows_dst=bool(row["camera_follows_dst"]))
        for row in rows
    }


def read_deployments_by_trap(project: Project) -> dict[int, dict[int, Deployment]]:
    """Return, by trap id, the deployments under the trap's first key group that has any."""
    by_key: dict[str, dict[int, Deployment]] = {}
    for deployment_id, deployment in read_deployments(project).items():
        by_key.setdefault(get_name_key(deployment.trap), {})[deployment_id] = deployment
    by_trap = {}
    for trap_id, groups in read_trap_key_groups(project).items():
        matches = (dict(ChainMap(*(by_key.get(key, {}) for key in keys))) for keys in groups)
        by_trap[trap_id] = next(filter(None, matches), {})
    return by_trap


def replace_deployments(project: Project, deployments: Iterable[Deployment]) -> None:
    project.execute("DELETE FROM deployments")
    for deployment in deployments:
        project.insert_row("deployments", **asdict(deployment))
