"""Survey effort: when each deployment, trap and place was watching. All outputs take it from here.

A deployment's uptime is its period, less the sheet's outages, and restricted to the trap's uptime
log if it has one. The uptime of a trap or a place is the union over its deployments.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from apetrap.files import get_natural_sort_key
from apetrap_camp.census.spans import (
    Span,
    Spans,
    intersect_spans,
    merge_spans,
    subtract_spans,
    sum_hours,
)
from apetrap_camp.project.database import Project, build_record
from apetrap_camp.project.deployments import Deployment, read_deployments, read_deployments_by_trap
from apetrap_camp.project.effort import read_run_logs, read_trap_totals
from apetrap_camp.project.names import get_name_key

OUTAGE_CAUSES = {
    "sheet": "listed in the deployment sheet",
    "camera_fault": "camera fault",
    "card_fault": "card fault",
    "stopped": "off, or power cut",
    "no_log": "no log: the trap was off, or its card is not synced yet",
}
_MIN_OUTAGE_S = 600.0
type _Log = dict[str, Spans]  # by state


class Outage(NamedTuple):
    start_s: float
    end_s: float
    state: str
    """A key of OUTAGE_CAUSES."""

    @property
    def duration_h(self) -> float:
        return (self.end_s - self.start_s) / 3600


@dataclass
class DeploymentEffort:
    id: str
    deployment: Deployment
    span_s: Span
    """An open deployment ends at its trap's last log entry, clip or track."""
    has_uptime_log: bool
    uptime: Spans
    outages: list[Outage]

    @cached_property
    def site_times(self) -> tuple[datetime, datetime]:
        """The first and last second."""
        (start_s, end_s), zone = self.span_s, self.deployment.zone
        last_s = max(start_s, math.ceil(end_s) - 1)
        return datetime.fromtimestamp(start_s, zone), datetime.fromtimestamp(last_s, zone)


@dataclass
class TrapEffort:
    label: str
    deployments: dict[int, Deployment]
    has_card: bool = True
    track_count: int = 0
    """Stored tracks, whatever their review. `Totals` has the numbers of ape tracks."""
    unassigned_track_count: int = 0
    clip_count: int = 0
    failed_clip_count: int = 0
    unreliable_clock_count: int = 0
    unknown_drop_count: int = 0
    other_drop_count: int = 0
    last_activity_s: float = 0.0
    log: _Log = field(default_factory=dict)
    uptime_h: float | None = None
    """Without a deployment, the whole log's; None if there is no log either."""
    outages: list[Outage] = field(default_factory=list)

    @property
    def has_uptime_log(self) -> bool:
        return self.has_card and not self.clip_count

    @property
    def undeployed_h(self) -> float:
        """Logged uptime outside every deployment, which is not effort."""
        periods = merge_spans(deployment.span_s for deployment in self.deployments.values())
        return sum_hours(subtract_spans(self.log.get("watching", []), periods))

    @property
    def unknown_drop_fraction(self) -> float | None:
        face_track_count = self.track_count + self.unknown_drop_count + self.other_drop_count
        return self.unknown_drop_count / face_track_count if face_track_count else None


@dataclass
class PlaceEffort:
    """Cameras that watch one place at the same time count once."""

    deployments: list[DeploymentEffort]

    @property
    def latitude(self) -> float:
        return self.deployments[0].deployment.latitude

    @property
    def longitude(self) -> float:
        return self.deployments[0].deployment.longitude

    @cached_property
    def uptime(self) -> Spans:
        return _merge_uptime(self.deployments)

    @property
    def uptime_h(self) -> float:
        return sum_hours(self.uptime)


class Effort(NamedTuple):
    traps: list[TrapEffort]
    deployments: dict[int, DeploymentEffort]
    places: dict[str, PlaceEffort]

    @property
    def uptime_h(self) -> float:
        return sum(place.uptime_h for place in self.places.values())


def compute_effort(project: Project) -> Effort:
    deployments = read_deployments(project)
    traps = _read_traps(project, deployments)
    # A deployment has several traps if one camera's clips are in several directories.
    traps_by_deployment = defaultdict(list)
    for trap in traps:
        for deployment_id in trap.deployments:
            traps_by_deployment[deployment_id].append(trap)
    efforts = {
        id_: _compute_deployment_effort(id_, deployment, traps_by_deployment[id_])
        for id_, deployment in deployments.items()
    }
    for trap in traps:
        if trap_efforts := [efforts[deployment_id] for deployment_id in trap.deployments]:
            trap.uptime_h = sum_hours(_merge_uptime(trap_efforts))
            trap.outages = sorted(outage for effort in trap_efforts for outage in effort.outages)
        elif trap.has_uptime_log:
            trap.uptime_h = trap.undeployed_h
            trap.outages = _split_period(merge_spans(chain(*trap.log.values())), trap.log)[1]
    return Effort(traps, efforts, group_by_place(efforts.values()))


def group_by_place(efforts: Iterable[DeploymentEffort]) -> dict[str, PlaceEffort]:
    places: dict[str, PlaceEffort] = {}
    for effort in efforts:
        places.setdefault(effort.deployment.place, PlaceEffort([])).deployments.append(effort)
    return places


def _read_traps(project: Project, deployments: dict[int, Deployment]) -> list[TrapEffort]:
    """Include the deployed cameras without a card: one that recorded nothing leaves none."""
    by_trap, logs = read_deployments_by_trap(project), _read_logs(project)
    traps = [
        build_record(TrapEffort, row, deployments=by_trap[row["id"]], log=logs.get(row["id"], {}))
        for row in read_trap_totals(project)
    ]
    matched_ids = {deployment_id for trap in traps for deployment_id in trap.deployments}
    unmatched: dict[str, TrapEffort] = {}
    for deployment_id, deployment in deployments.items():
        if deployment_id not in matched_ids:
            trap = TrapEffort(deployment.trap, {}, has_card=False)
            trap = unmatched.setdefault(get_name_key(deployment.trap), trap)
            trap.deployments[deployment_id] = deployment
    return sorted([*traps, *unmatched.values()], key=lambda trap: get_natural_sort_key(trap.label))


def _read_logs(project: Project) -> dict[int, _Log]:
    logs: dict[int, _Log] = defaultdict(lambda: defaultdict(list))
    halts: dict[int, tuple[float, str]] = {}
    for run in read_run_logs(project):
        log, halt = logs[run["trap"]], halts.pop(run["card_trap"], None)
        zero_s, rate = run["zero_s"], run["rate"]
        intervals = [
            (zero_s + rate * start_s, zero_s + rate * end_s, state)
            for start_s, end_s, state in json.loads(run["intervals_json"])
        ]
        for start_s, end_s, state in intervals:
            log[state].append((start_s, end_s))
        # The gap between two runs is known only if both clocks are reliable.
        if intervals and run["is_reliable"]:
            if halt and halt[0] < intervals[0][0]:
                log[halt[1]].append((halt[0], intervals[0][0]))
            halts[run["card_trap"]] = intervals[-1][1], run["halt_state"]
    return {
        trap_id: {state: merge_spans(spans) for state, spans in log.items()}
        for trap_id, log in logs.items()
    }


def _compute_deployment_effort(
    deployment_id: int, deployment: Deployment, traps: Sequence[TrapEffort]
) -> DeploymentEffort:
    log = {
        state: merge_spans(span for trap in traps for span in trap.log.get(state, []))
        for state in {state for trap in traps for state in trap.log}
    }
    start_s, end_s = deployment.span_s
    if not deployment.end:
        ends_s = [spans[-1][1] for spans in log.values() if spans]
        end_s = max(start_s, *ends_s, *(trap.last_activity_s for trap in traps))
    period = merge_spans([(start_s, end_s)])
    if not (has_uptime_log := all(trap.has_uptime_log for trap in traps)):
        log = {"watching": period}
    uptime, outages = _split_period(period, log | {"sheet": merge_spans(deployment.outage_spans_s)})
    id_ = f"deployment-{deployment_id}"
    return DeploymentEffort(id_, deployment, (start_s, end_s), has_uptime_log, uptime, outages)


def _split_period(period: Spans, log: _Log) -> tuple[Spans, list[Outage]]:
    """Return the uptime and the outages. Where states overlap, the first in this order applies."""
    uptime, outages = [], []
    for state in dict.fromkeys(("sheet", "watching", "off_hours", *OUTAGE_CAUSES)):
        spans = period if state == "no_log" else intersect_spans(period, log.get(state, []))
        period = subtract_spans(period, spans)
        if state == "watching":
            uptime = spans
        elif state != "off_hours":
            outages += [Outage(*span, state) for span in spans]
    return uptime, sorted(out for out in outages if out.end_s - out.start_s >= _MIN_OUTAGE_S)


def _merge_uptime(efforts: Iterable[DeploymentEffort]) -> Spans:
    return merge_spans(chain.from_iterable(effort.uptime for effort in efforts))
