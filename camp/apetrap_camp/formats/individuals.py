"""One CSV row per individual that was seen."""

from pathlib import Path

from apetrap.storage.output import stage_file
from apetrap_camp.census.summary import summarise_individuals
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.project.detections import Detection
from apetrap_export.tables import write_table

_COLUMNS = "individual sex birth_year age_class mother first_seen last_seen events places note"


def write_export(survey: Survey, path: Path, _: ExportOptions) -> list[Detection]:
    rows = []
    for name, summary in summarise_individuals(survey).items():
        details, times = survey.individuals[name], (summary.first_seen, summary.last_seen)
        rows.append(
            (
                *(name, summary.sex, details["birth_year"], summary.age_class),
                details["mother_name"],
                *(time and time.isoformat() for time in times),
                summary.event_counts.total(),
                "|".join(sorted(summary.event_counts)),
                survey.format_note(details["note"]),
            )
        )
    path = path / "individuals.csv" if path.is_dir() else path
    with stage_file(path, "individuals export") as staged:
        write_table(staged, _COLUMNS.split(), rows)
    return [track for track in survey.detections if track.individual]
