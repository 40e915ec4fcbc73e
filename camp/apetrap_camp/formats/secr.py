"""Capture histories, detector layouts and a script for R's secr. A place is a detector."""

import re
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, count
from pathlib import Path
from typing import NamedTuple

from apetrap.errors import InputError
from apetrap.storage.output import stage_directory
from apetrap_camp.census.ages import get_age_class
from apetrap_camp.census.effort import group_by_place
from apetrap_camp.census.sessions import (
    MIN_CAPTURE_EFFORT_H,
    Session,
    compute_daily_hours,
    split_into_sessions,
)
from apetrap_camp.census.survey import Survey
from apetrap_camp.formats.export import ExportOptions
from apetrap_camp.formats.positions import Grid, project_places
from apetrap_camp.project.detections import Detection
from apetrap_export.tables import MISSING_VALUES, write_table

MAX_OCCASIONS = 3_660
_SCRIPT_PATH = Path(__file__).with_name("fit_density.R")
_SESSION_COLUMNS = "session name first_date last_date occasions trap_file effort_file"
_DROP_COLUMNS = "trap detectors usage_from stored_tracks dropped_unknown share_dropped_unknown"


class _Capture(NamedTuple):
    name: str
    occasion_index: int
    place: str


class _History(NamedTuple):
    session: Session
    label: str
    file_suffix: str
    occasion_starts: list[str]
    uptime_h: dict[str, list[float]]
    """By place, for each occasion."""
    captures: list[_Capture]


def write_export(survey: Survey, directory: Path, options: ExportOptions) -> list[Detection]:
    tracks = [track for track in survey.detections if track.individual and track.deployment_id]
    histories = _build_histories(survey, tracks, options)
    grid = project_places(survey.effort, options.exact_coordinates)
    detectors = _assign_labels(grid.positions_m)
    animals = _assign_labels(track.individual or "" for track in tracks)
    capture_lines = [
        _format_read_call(histories),
        f"# An occasion is {options.occasion_days} day(s) in the site's time; see sessions.csv.",
        "# session animal occasion detector sex age_class",
    ]
    for history in histories:
        capture_lines += _format_captures(survey, history, animals, detectors)
    with stage_directory(directory, "secr export") as staging:
        _write_lines(staging / "captures.txt", capture_lines)
        rows = [_write_session(history, grid, detectors, staging) for history in histories]
        write_table(staging / "sessions.csv", _SESSION_COLUMNS.split(), rows)
        rows = [["detector", label, place] for place, label in detectors.items()]
        rows += [["animal", label, name] for name, label in animals.items()]
        write_table(staging / "labels.csv", ("kind", "label", "name"), rows)
        _write_drop_counts(survey, detectors, staging / "dropped_unknown.csv")
        shutil.copyfile(_SCRIPT_PATH, staging / _SCRIPT_PATH.name)
    return tracks


def _build_histories(
    survey: Survey, tracks: Sequence[Detection], options: ExportOptions
) -> list[_History]:
    sessions = split_into_sessions(survey.effort.deployments.values(), options.session_days)
    if (
        day_count := max(len(row.days) for row in sessions)
    ) > MAX_OCCASIONS * options.occasion_days:
        raise InputError(
            f"a session has {day_count:,} days, over the limit of {MAX_OCCASIONS:,} occasions;"
            " check the deployments' years, or raise --occasion-days"
        )
    sightings = defaultdict(set)
    for track in tracks:
        sightings[survey.get_effort(track).id].add((track.individual or "", track.start.date()))
    histories = []
    for number, session in enumerate(sessions, 1):
        occasions = list(batched(session.days, options.occasion_days, strict=False))
        indices = {day: index for index, days in enumerate(occasions) for day in days}
        uptime_h = {}
        for name, place in group_by_place(session.deployments).items():
            hours = compute_daily_hours(place)
            uptime_h[name] = [sum(hours.get(day, 0.0) for day in days) for days in occasions]
        captures = {
            _Capture(name, indices[day], effort.deployment.place)
            for effort in session.deployments
            for name, day in sightings[effort.id]
            if day in indices
        }
        # secr pairs trap files with sessions in sorted order, which only numbers make certain.
        labels = (str(number), f"-{number}") if len(sessions) > 1 else ("survey", "")
        starts = [str(days[0]) for days in occasions]
        histories.append(_History(session, *labels, starts, uptime_h, sorted(captures)))
    return histories


def _format_read_call(histories: Sequence[_History]) -> str:
    trap_files = ", ".join(f'"traps{history.file_suffix}.txt"' for history in histories)
    counts = ", ".join(str(len(history.occasion_starts)) for history in histories)
    if len(histories) > 1:
        trap_files, counts = f"c({trap_files})", f"c({counts})"
    arguments = f'"captures.txt", {trap_files}, detector = "proximity", noccasions = {counts}'
    return f"# read.capthist({arguments})"


def _format_captures(
    survey: Survey, history: _History, animals: Mapping[str, str], detectors: Mapping[str, str]
) -> list[str]:
    year, covariates = history.session.days[0].year, {}
    for name in {capture.name for capture in history.captures}:
        row = survey.individuals[name]
        covariates[name] = f"{row['sex'] or 'NA'} {get_age_class(row['birth_year'], year) or 'NA'}"
    return [
        f"{history.label} {animals[name]} {index + 1} {detectors[place]} {covariates[name]}"
        for name, index, place in history.captures
    ] or [f"{history.label} NONE {len(history.occasion_starts)} 0 NA NA"]


def _write_session(
    history: _History, grid: Grid, detectors: Mapping[str, str], directory: Path
) -> list[object]:
    """Write the detectors with binary usage, and with effort. Return the row of sessions.csv."""
    effort_h = {place: hours.copy() for place, hours in history.uptime_h.items()}
    for _, index, place in history.captures:
        effort_h[place][index] = effort_h[place][index] or MIN_CAPTURE_EFFORT_H
    names = [f"{stem}{history.file_suffix}.txt" for stem in ("traps", "traps_effort")]
    for name, is_binary in zip(names, (True, False), strict=True):
        lines = [f"# {grid.description}", f"# detector x y {'usage' if is_binary else 'days'}"]
        for place, row in effort_h.items():
            usage = (int(hours > 0) if is_binary else f"{hours / 24:g}" for hours in row)
            lines.append(" ".join(map(str, (detectors[place], *grid.positions_m[place], *usage))))
        _write_lines(directory / name, lines)
    write_table(
        directory / f"effort_hours{history.file_suffix}.csv",
        ["detector", *history.occasion_starts],
        sorted(
            (detectors[place], *(round(hours, 3) for hours in row))
            for place, row in history.uptime_h.items()
        ),
    )
    session, occasion_count = history.session, len(history.occasion_starts)
    return [history.label, session.name, session.days[0], session.days[-1], occasion_count, *names]


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("\n".join(lines) + "\n", "ascii")


def _write_drop_counts(survey: Survey, detectors: Mapping[str, str], path: Path) -> None:
    """Density from named animals is biased low by about the fraction dropped as unknown."""
    rows = [
        (
            survey.trap_names[trap.label],
            " ".join(sorted({detectors[row.place] for row in trap.deployments.values()})),
            "uptime log" if trap.has_uptime_log else "deployment dates",
            trap.track_count,
            trap.unknown_drop_count,
            trap.unknown_drop_fraction and round(trap.unknown_drop_fraction, 4),
        )
        for trap in survey.effort.traps
    ]
    write_table(path, _DROP_COLUMNS.split(), rows)


def _assign_labels(names: Iterable[str]) -> dict[str, str]:
    """Labels are alphanumeric: secr parses spaces, underscores, quotes and # as syntax."""
    labels, used_labels = dict[str, str](), set(MISSING_VALUES)
    for name in sorted(set(names)):
        stem = re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", name))
        stem = stem if stem[:1].isalpha() else f"X{stem}"
        candidates = (stem if number == 1 else f"{stem}{number}" for number in count(1))
        labels[name] = next(label for label in candidates if label.lower() not in used_labels)
        used_labels.add(labels[name].lower())
    return labels
