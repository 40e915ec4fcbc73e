"""One CSV row per file that `apetrap run` was given, with its outcome."""

import logging
from pathlib import Path

from apetrap.console import format_count
from apetrap.storage.output import stage_file
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.project.source_files import read_source_files
from apetrap_export.tables import write_table

logger = logging.getLogger(__name__)

_COLUMNS = "file trap place time kind duration_s status reason tracks blank"


def write_export(survey: Survey, path: Path, _: ExportOptions) -> None:
    places = {id_: row.deployment.place for id_, row in survey.effort.deployments.items()}
    rows = [
        (
            *(survey.format_path(file.trap, file.path), survey.get_trap_name(file.trap)),
            *(places.get(file.deployment_id or 0), (time := file.get_time()) and time.isoformat()),
            *(file.kind, file.duration_s, file.status, survey.format_reason(file.reason)),
            *(file.track_count, str(bool(file.is_blank)).lower()),
        )
        for file in read_source_files(survey.project)
    ]
    with stage_file(path / "files.csv" if path.is_dir() else path, "files export") as staged:
        write_table(staged, _COLUMNS.split(), rows)
    logger.info(f"Exported {format_count(len(rows), 'file')}: {path}")
