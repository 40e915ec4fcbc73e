"""The options of an export, and its dispatch to a format's module."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from apetrap.console import format_count
from apetrap.errors import InputError
from apetrap_camp.census.survey import Survey, pause_garbage_collection
from apetrap_camp.project.database import check_outside_project, open_project
from apetrap_camp.project.detections import Detection
from apetrap_camp.project.totals import EXCLUSION_REASONS

logger = logging.getLogger(__name__)

_SPATIAL_FORMATS = ("camtrap-dp", "wildbook", "secr", "camtrapr")


class ExportOptions(NamedTuple):
    reviewed_only: bool
    interval_min: float
    exact_coordinates: bool
    whole_frames: bool
    species: str
    title: str | None
    contact: str
    sampling_design: str
    occasion_days: int
    session_days: int | None
    location_id: str

    @property
    def shows_whole_frames(self) -> bool:
        return self.whole_frames or self.exact_coordinates


def export_project(directory: Path, format_name: str, path: Path, options: ExportOptions) -> None:
    if len(options.species.split()) < 2:
        raise InputError(f"--species takes a genus and a species, not '{options.species}'")
    check_outside_project(path, directory)
    options = options._replace(title=options.title or directory.resolve().name)
    module_name = "table" if format_name == "csv" else format_name.replace("-", "_")
    write_export = resolve_name(f"{__package__}.{module_name}:write_export")
    with open_project(directory, "ro") as project, pause_garbage_collection():
        interval_s = 60 * options.interval_min
        survey = Survey(project, options.reviewed_only, interval_s, options.exact_coordinates)
        if is_spatial := format_name in _SPATIAL_FORMATS:
            if not survey.effort.deployments:
                raise InputError(
                    f"{directory}: --format {format_name} needs each trap's place and dates;"
                    " load them with `apetrap deployments`"
                )
            for warning in survey.get_warnings():
                logger.warning(warning)
        if (exported := write_export(survey, path, options)) is not None:
            _log_track_counts(survey, exported, is_spatial, path)


def _log_track_counts(
    survey: Survey, exported: Sequence[Detection], is_spatial: bool, path: Path
) -> None:
    """Account for every stored track."""
    exported_ids = {track.row_id for track in exported if track.has_image}
    logger.info(f"Exported {format_count(len(exported_ids), 'track')}: {path}")
    omitted = Counter[str]()
    for track in survey.stored_detections:
        if track.row_id in exported_ids or not track.has_image:
            continue
        if survey.reviewed_only and not track.is_reviewed and track.category != "person":
            omitted[EXCLUSION_REASONS["unreviewed"]] += 1
        elif track.category in EXCLUSION_REASONS:
            omitted[EXCLUSION_REASONS[track.category]] += 1
        elif is_spatial and not track.deployment_id:
            omitted["in no deployment"] += 1
        else:
            omitted["without a name" if track.has_face else "without a face"] += 1
    if omitted:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in omitted.items())
        logger.info(f"Left out, of {len(exported_ids) + omitted.total():,}: {reasons}")
