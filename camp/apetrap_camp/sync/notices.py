"""Tell the user about traps and clocks that need attention after a sync."""

from collections.abc import Iterator

from apetrap.console import format_count
from apetrap_camp.project.clocks import summarise_clocks
from apetrap_camp.project.database import Project

_ADVICE_BY_TIME_SOURCE = {
    "reset_clock": "after a reset of the camera's clock; correct it with `apetrap clock --showed`",
    "disputed": "with corrections that the teams disagree on; settle it with `apetrap clock`",
}


def list_clock_notices(project: Project, trap_ids: list[int]) -> Iterator[str]:
    rows = summarise_clocks(project, trap_ids)
    corrected_ids = {row["trap"] for row in rows if row["time_source"] == "corrected"}
    for row in rows:
        advice = _ADVICE_BY_TIME_SOURCE.get(row["time_source"])
        if row["time_source"] == "corrected":
            advice = "with a corrected clock"
        elif advice is None and row["trap"] in corrected_ids:
            advice = "not corrected, unlike others of this trap; check with `apetrap clock`"
        if advice:
            yield f"{row['label']}: {format_count(row['recording_count'], 'recording')} {advice}"
