"""The record table, station table and operation matrix of R's camtrapR. A place is a station."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path

from apetrap.storage.output import stage_directory
from apetrap_camp.census.events import split_at_gaps
from apetrap_camp.census.privacy import get_public_name
from apetrap_camp.census.sessions import MIN_CAPTURE_EFFORT_H, compute_daily_hours, list_days
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.formats.images import ImageCopier
from apetrap_camp.formats.positions import project_places
from apetrap_camp.project.detections import Detection
from apetrap_export.tables import write_table

_RECORD_COLUMNS = (
    "Station Camera Species Individual DateTimeOriginal Date Time delta.time.secs delta.time.mins"
    " delta.time.hours delta.time.days Directory FileName"
)
_STATION_COLUMNS = "Station Camera x y Setup_date Retrieval_date timeZone grid"
_IMAGE_DIRECTORY = "pictures"
type _DailyHours = dict[date, float]


def write_export(survey: Survey, directory: Path, options: ExportOptions) -> list[Detection]:
    days = list_days(survey.effort.deployments.values())
    tracks = [track for track in survey.detections if track.individual and track.deployment_id]
    hours = {name: compute_daily_hours(place) for name, place in survey.effort.places.items()}
    for track in tracks:
        if not (row := hours[track.place or ""]).get(day := track.start.date()):
            row[day] = MIN_CAPTURE_EFFORT_H
    with stage_directory(directory, "camtrapr export") as staging:
        _write_records(survey, tracks, staging, options)
        _write_stations(survey, hours, staging / "stations.csv", options.exact_coordinates)
        matrix = (
            (name, *(round(row[day] / 24, 6) if day in row else "NA" for day in days))
            for name, row in hours.items()
        )
        write_table(staging / "cameraOperation.csv", ["Station", *map(str, days)], matrix)
    return tracks


def _write_records(
    survey: Survey, tracks: Sequence[Detection], directory: Path, options: ExportOptions
) -> None:
    get_key = attrgetter("place", "individual")
    independent_tracks = [group[0] for group in split_at_gaps(tracks, get_key, survey.interval_s)]
    copier = ImageCopier(survey.project, options.shows_whole_frames)
    (image_directory := directory / _IMAGE_DIRECTORY).mkdir()
    cameras = {
        id_: get_public_name(effort.deployment.trap)
        for id_, effort in survey.effort.deployments.items()
    }
    records, previous_times_s = [], dict[object, int]()
    for track in sorted(independent_tracks, key=get_key):
        key, time_s = get_key(track), int(track.time_s or 0)
        gap_s, previous_times_s[key] = time_s - previous_times_s.get(key, time_s), time_s
        time = track.start.isoformat(" ")[:19]  # without the UTC offset
        image_name = copier.add_image(track, image_directory) if track.has_image else None
        records.append(
            (
                *(track.place, cameras[track.deployment_id or 0]),
                *(options.species, track.individual, time, *time.split()),
                *(gap_s, round(gap_s / 60), round(gap_s / 3600, 1), round(gap_s / 86400, 1)),
                *(_IMAGE_DIRECTORY, image_name),
            )
        )
    copier.copy_images()
    write_table(directory / "recordTableIndividual.csv", _RECORD_COLUMNS.split(), records)


def _write_stations(
    survey: Survey, hours: Mapping[str, _DailyHours], path: Path, is_exact: bool
) -> None:
    grid, stations, problems = project_places(survey.effort, is_exact), [], []
    for name, place in survey.effort.places.items():
        row, deployments = hours[name], [effort.deployment for effort in place.deployments]
        if len(row) == 1:  # camtrapR rejects a retrieval on the setup date
            row = row | {min(row) + timedelta(1): 0}
        cameras = " + ".join(dict.fromkeys(get_public_name(each.trap) for each in deployments))
        period = min(row), max(row), deployments[0].time_zone
        stations.append((name, cameras, *grid.positions_m[name], *period, grid.description))
        problems.append(list(chain.from_iterable(_find_problems(row))))
    cell_count = max(2, *map(len, problems))
    columns = chain.from_iterable(map(_get_problem_columns, range(1, cell_count // 2 + 1)))
    rows = (
        (*station, *dates, *[None] * (cell_count - len(dates)))
        for station, dates in zip(stations, problems, strict=True)
    )
    write_table(path, [*_STATION_COLUMNS.split(), *columns], rows)


def _find_problems(hours: _DailyHours) -> Iterator[tuple[date, date]]:
    """Yield the first and last day of each run of days without uptime."""
    for is_idle, group in groupby(hours, key=lambda day: not hours[day]):
        if is_idle:
            days = list(group)
            yield days[0], days[-1]


def _get_problem_columns(number: int) -> tuple[str, str]:
    """camtrapR searches column names for `Problem\\d\\Sfrom`, so it would ignore Problem10_from."""
    prefix, suffix = f"Problem{min(number, 9)}", f"_{number:04d}" * (number > 9)
    return f"{prefix}_from{suffix}", f"{prefix}_to{suffix}"
