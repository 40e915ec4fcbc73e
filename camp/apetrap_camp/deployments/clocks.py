"""Select, correct and summarise the clocks of boots and clips."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from sqlite3 import Row
from typing import NamedTuple

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap_camp.deployments.readings import Reading, format_shift, parse_shift_s, parse_time_s
from apetrap_camp.project.actions import add_action
from apetrap_camp.project.clocks import MAX_PERIOD_GAP_S, list_clocks, split_periods
from apetrap_camp.project.corrections import Correction, add_correction
from apetrap_camp.project.database import Project
from apetrap_camp.project.deployments import parse_time_zone, read_deployments_by_trap
from apetrap_camp.project.names import get_name_key
from apetrap_camp.project.timeline import assign_deployments, to_datetime

MAX_SHIFT_S = 100 * 365 * 86400
MAX_DRIFT = 0.01
SUMMARY_COLUMNS = ("trap", "recording", "raw_start", "time_source", "shift", "reset")


class Selection(NamedTuple):
    trap: str | None = None
    boot: str | None = None
    clip: str | None = None
    reset: str | None = None
    since: str | None = None


def select_clocks(project: Project, selection: Selection) -> list[Row]:
    trap, boot_id, clip_text, reset_id, since = selection
    rows = list_clocks(project)
    if trap:
        labels = ", ".join(sorted({row["label"] for row in rows}))
        if not (rows := [row for row in rows if get_name_key(row["label"]) == get_name_key(trap)]):
            raise InputError(f"no trap is named '{trap}'; the traps are: {labels}")
    if boot_id:
        rows = [row for row in rows if not row["clip"] and row["key"].startswith(boot_id.lower())]
    if clip_text:
        pattern = _compile_clip_pattern(clip_text)
        rows = [row for row in rows if row["clip"] and pattern.search(row["clip"])]
    if reset_id:
        rows = [row for row in rows if (row["reset_id"] or "").startswith(reset_id)]
    if since:
        since_s = parse_time_s(since, "--since")
        rows = [row for row in rows if row["zero_s"] is not None and row["raw_start_s"] >= since_s]
    if not rows:
        raise InputError(f"{project.directory}: no boot or clip matches; see `apetrap clock`")
    return rows


def correct_clocks(
    project: Project,
    selection: Selection,
    shift: str | None = None,
    readings: Sequence[tuple[str, str]] = (),
) -> str:
    """Apply `shift` or one or two `readings`; with neither, restore the raw times.

    Call it in a transaction. Return a summary of the action.
    """
    clocks = selected = select_clocks(project, selection)
    correction = Correction(bool(selection.boot or selection.clip), None)
    until_s = math.inf
    if shift is not None:
        correction = correction._replace(shift_s=parse_shift_s(shift))
        clocks = _select_for_shift(selected, correction)
    elif readings:
        parsed = sorted(Reading.parse(*texts) for texts in readings)
        clocks = _select_for_readings(selected, parsed)
        correction = _fit_readings(correction, _remove_dst(project, clocks[0], parsed))
        # A clock that was read after its last recording may have been set at that visit.
        if parsed[-1].shown_s >= clocks[-1]["raw_start_s"]:
            until_s = max(parsed[-1])
    if abs(correction.shift_s or 0) > MAX_SHIFT_S:
        raise InputError("the shift exceeds the limit of 100 years")
    if not correction.is_specific:
        from_s = parse_time_s(selection.since, "--since") if selection.since else -math.inf
        correction = correction._replace(from_s=from_s, until_s=until_s)
    summary = _format_summary(clocks, correction, len(selected) - len(clocks))
    add_correction(project, add_action(project, "clock", summary), correction, clocks)
    assign_deployments(project, {clock["trap"] for clock in clocks})
    return summary


def summarise_clock(clock: Row) -> tuple[str, ...]:
    """Return the values of SUMMARY_COLUMNS."""
    start, shift = "", ""
    if clock["zero_s"] is not None:
        utc_offset_s = None if clock["is_local"] else 0
        start = to_datetime(round(clock["raw_start_s"]), utc_offset_s).isoformat()
    if clock["corrected_s"] is not None:
        shift = format_shift(clock["corrected_s"] - clock["zero_s"])
    name = clock["clip"] or clock["key"][:8]
    return clock["label"], name, start, clock["time_source"], shift, (clock["reset_id"] or "")[:8]


def _compile_clip_pattern(text: str) -> re.Pattern[str]:
    """Match whole words and numbers, so that CAM1 does not select CAM10. `*` is a wildcard."""
    parts = (".*".join(map(re.escape, part.split("*"))) for part in re.split(r"[\\/]", text))
    start, end = (r"(?<![^\W_])" * text[0].isalnum(), r"(?![^\W_])" * text[-1].isalnum())
    return re.compile(start + r"[\\/]".join(parts) + end, re.IGNORECASE)


def _select_for_shift(clocks: list[Row], correction: Correction) -> list[Row]:
    """Omit the recordings after a reset, unless only those are selected."""
    if len(clocks) > 1 and any(clock["origin"] == "untrusted_clock" for clock in clocks):
        raise InputError(
            f"{len(clocks)} recordings match, and at least one has time_source=untrusted_clock."
            " Each boot needs its own offset: select one with --boot"
        )
    periods = _split_dated_periods(clocks)
    valid = [clock for period in periods for clock in period if clock["reset_id"] is None]
    has_reset = len({clock["trap"] for clock in clocks}) < len(periods)
    if has_reset and (not valid or abs(correction.shift_s or 0) > MAX_PERIOD_GAP_S):
        raise InputError(
            "the clock was reset between these recordings, so one --shift cannot suit them all;"
            " use --showed, or select some with --reset or --clip"
        )
    return valid or [clock for period in periods for clock in period]


def _select_for_readings(clocks: list[Row], readings: Sequence[Reading]) -> list[Row]:
    """Keep, for each trap, the one period between resets in which the clock showed `readings`."""

    def compute_distance_s(period: list[Row]) -> float:
        first_s, last_s = period[0]["raw_start_s"], period[-1]["raw_start_s"]
        return float(max(first_s - readings[-1].shown_s, readings[0].shown_s - last_s, 0))

    periods, selected = sorted(_split_dated_periods(clocks), key=compute_distance_s), []
    for trap_id in {period[0]["trap"] for period in periods}:
        nearest, *others = (period for period in periods if period[0]["trap"] == trap_id)
        rivals = [period for period in others if compute_distance_s(period) < MAX_PERIOD_GAP_S]
        if rivals or (others and compute_distance_s(nearest) > MAX_PERIOD_GAP_S):
            raise InputError(
                f"the clock of {nearest[0]['label']} was reset, and --showed does not tell which"
                " period it is from: select one with --boot, --reset or --clip"
            )
        selected += nearest
    return sorted(selected, key=lambda clock: clock["raw_start_s"])


def _split_dated_periods(clocks: list[Row]) -> list[list[Row]]:
    if not (periods := split_periods(clocks)):
        raise InputError(
            f"{clocks[0]['clip']}: has no time to shift; `apetrap run` and sync it again"
        )
    return periods


def _remove_dst(project: Project, clock: Row, readings: list[Reading]) -> list[Reading]:
    """Convert each true time from the site's civil time to the camera's fixed UTC offset."""
    deployments = read_deployments_by_trap(project)[clock["trap"]].values()
    adjusted = []
    for shown_s, true_s in readings:
        begun = [row for row in deployments if clock["is_local"] and row.span_s[0] <= true_s]
        if deployment := max(begun, key=lambda row: row.span_s, default=None):
            zone = parse_time_zone(deployment.camera_time_zone or deployment.time_zone)
            time = to_datetime(true_s, None)
            true_s += _get_offset_s(time.replace(tzinfo=deployment.camera_zone))
            true_s -= _get_offset_s(time.replace(tzinfo=zone))
        adjusted.append(Reading(shown_s, true_s))
    return adjusted


def _get_offset_s(time: datetime) -> float:
    return (time.utcoffset() or timedelta()).total_seconds()


def _fit_readings(correction: Correction, readings: Sequence[Reading]) -> Correction:
    first, last = readings[0], readings[-1]
    if len(readings) > 2 or (len(readings) == 2 and first.shown_s == last.shown_s):
        raise InputError("give --showed once, or twice with different times for a drift")
    drift = (last.shift_s - first.shift_s) / ((last.shown_s - first.shown_s) or 1)
    if abs(drift) > MAX_DRIFT:
        raise InputError(
            f"the readings give a drift of {drift:.1%}, above the limit of {MAX_DRIFT:.0%}. If the"
            " clock was set or reset between them, correct each period with its own --showed"
        )
    return correction._replace(shift_s=first.shift_s, reference_s=first.shown_s, drift=drift)


def _format_summary(clocks: Sequence[Row], correction: Correction, omitted_count: int) -> str:
    labels = ", ".join(sorted({clock["label"] for clock in clocks}))
    subject = f"{format_count(len(clocks), 'recording')} of {labels}"
    if correction.shift_s is None:
        return f"Restored the raw time of {subject}"
    summary = f"Shifted {subject} by {format_shift(correction.shift_s)}"
    if correction.drift:
        summary += f", with a drift of {86400 * correction.drift:+.1f} s a day"
    if omitted_count:
        summary += f"; left {omitted_count:,} undated or beyond a reset of the clock"
    return summary
