"""The per-trap totals and uptime logs from which survey effort is computed."""

from sqlite3 import Row

from apetrap_camp.project.database import Project
from apetrap_camp.project.timeline import RELIABLE_TIME_SOURCES, TIME_SOURCE

_HAS_RELIABLE_TIME = f"{TIME_SOURCE} IN {RELIABLE_TIME_SOURCES}"


def read_trap_totals(project: Project) -> list[Row]:
    """Return one row for each trap that has a recording."""
    return project.fetch_all(
        "SELECT id, label, clip_count, failed_clip_count, unknown_drop_count, other_drop_count,"
        " unreliable_clock_count, coalesce(track_count, 0) AS track_count,"
        " coalesce(unassigned_track_count, 0) AS unassigned_track_count,"
        " max(coalesce(last_track_s, 0.0), coalesce((SELECT max(time_s + max(duration_s, 1))"
        "   FROM recordings WHERE trap = traps.id AND clip IS NOT NULL), 0.0)) AS last_activity_s"
        " FROM traps"
        " JOIN (SELECT trap, count(clip) AS clip_count, count(failure) AS failed_clip_count,"
        "   coalesce(sum(dropped_unknown), 0) AS unknown_drop_count,"
        "   coalesce(sum(dropped_other), 0) AS other_drop_count,"
        f"  count(DISTINCT iif({_HAS_RELIABLE_TIME}, NULL, id)) AS unreliable_clock_count"
        "   FROM clocks LEFT JOIN logs ON recording = id GROUP BY trap) logged ON logged.trap = id"
        " LEFT JOIN (SELECT trap, count(*) AS track_count,"
        "   sum(deployment IS NULL) AS unassigned_track_count,"
        "   max(time_s + max(end_s - start_s, 1)) AS last_track_s FROM tracks GROUP BY trap"
        " ) tracked ON tracked.trap = id ORDER BY id"
    )


def read_run_logs(project: Project) -> list[Row]:
    """Return one row for each run of the daemon, in the order of each card's run numbers."""
    return project.fetch_all(
        "SELECT trap, card_trap, coalesce(corrected_s, zero_s) AS zero_s, rate,"
        f" spells AS intervals_json, afterwards AS halt_state, {_HAS_RELIABLE_TIME} AS is_reliable"
        " FROM recordings clocks JOIN logs ON recording = id WHERE clip IS NULL"
        " ORDER BY card_trap, logs.key"
    )
