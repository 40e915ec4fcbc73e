"""List the recordings' clocks, and extend a trap's correction to recordings synced after it."""

from collections import defaultdict
from collections.abc import Iterable
from sqlite3 import Row

from apetrap_camp.project.corrections import apply_correction, read_open_corrections
from apetrap_camp.project.database import Project
from apetrap_camp.project.timeline import TIME_SOURCE

MAX_PERIOD_GAP_S = 180 * 86400
_RAW_START_S = (
    "zero_s + iif(clip IS NULL, coalesce((SELECT min(spells ->> '$[0][0]') FROM logs"
    " WHERE recording = clocks.id), 0), 0)"
)


def list_clocks(project: Project, trap_ids: Iterable[int] | None = None) -> list[Row]:
    return project.fetch_all(
        f"SELECT clocks.*, label, {TIME_SOURCE} AS time_source, {_RAW_START_S} AS raw_start_s"
        f" {_format_from_clause(trap_ids)} ORDER BY label, clocks.id"
    )


def summarise_clocks(project: Project, trap_ids: Iterable[int] | None = None) -> list[Row]:
    """Return one row for each trap, time source and reset. `first_s` and `last_s` are raw."""
    return project.fetch_all(
        f"SELECT trap, label, {TIME_SOURCE} AS time_source, reset_id, count(*) AS recording_count,"
        " min(corrected_s - zero_s) AS min_shift_s, max(corrected_s - zero_s) AS max_shift_s,"
        " min(zero_s) AS first_s, max(zero_s) AS last_s"
        f" {_format_from_clause(trap_ids)} GROUP BY trap, 3, reset_id ORDER BY label"
    )


def split_periods(clocks: Iterable[Row]) -> list[list[Row]]:
    """Group dated recordings by the period in which their trap's clock ran without a reset.

    A gap above MAX_PERIOD_GAP_S counts as a reset, because not every reset has a `reset_id`.
    """
    periods_by_key: dict[object, list[list[Row]]] = defaultdict(list)
    dated = (clock for clock in clocks if clock["zero_s"] is not None)
    for clock in sorted(dated, key=lambda clock: clock["raw_start_s"]):
        boot_id = clock["key"] if clock["origin"] == "untrusted_clock" else None
        periods = periods_by_key[clock["trap"], clock["reset_id"], boot_id]
        if not periods or clock["raw_start_s"] - periods[-1][-1]["raw_start_s"] > MAX_PERIOD_GAP_S:
            periods.append([])
        periods[-1].append(clock)
    return [period for periods in periods_by_key.values() for period in periods]


def extend_corrections(project: Project, trap_ids: Iterable[int]) -> None:
    """Apply each correction of a whole trap to the new recordings in the periods that it covers."""
    if not (corrections := read_open_corrections(project)):
        return
    for period in split_periods(list_clocks(project, trap_ids)):
        for action_id, (correction, corrected_ids) in corrections.items():
            new_clocks = [clock for clock in period if clock["id"] not in corrected_ids]
            if len(new_clocks) < len(period):
                from_s, until_s = correction.from_s, correction.until_s
                covered = (row for row in new_clocks if from_s <= row["raw_start_s"] <= until_s)
                apply_correction(project, action_id, correction, covered)


def _format_from_clause(trap_ids: Iterable[int] | None) -> str:
    condition = "TRUE" if trap_ids is None else f"trap IN ({', '.join(map(str, trap_ids))})"
    return f"FROM clocks JOIN traps ON traps.id = trap WHERE {condition}"
