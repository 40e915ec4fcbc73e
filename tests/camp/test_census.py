"""Effort, totals and the report's headline figures."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap_camp.api import read_events
from apetrap_camp.census import spans
from apetrap_camp.census.effort import compute_effort
from apetrap_camp.census.events import list_event_track_ids
from apetrap_camp.project.annotations import add_to_event
from apetrap_camp.project.database import open_project
from apetrap_camp.project.edits import edit_individual
from apetrap_camp.project.individuals import find_root_id
from camp_support import export_column, export_project, load_deployments, run_sync
from census_support import (
    Clip,
    create_clip_card,
    create_report,
    edit_project,
    read_html_table,
    read_secr_table,
    read_workbook_rows,
    review_track,
)
from support import run_cli
from synthetic.cards import DEFAULT_WALL_START_S, Boot, Visit, create_synthetic_card

DAY_S, HOUR_S, NOON = 86400, 3600, datetime(2027, 3, 1, 12)
SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@given(SPANS, SPANS, st.integers(0, 30))
def test_span_operations_match_set_operations(first, second, time_s):
    def list_seconds(rows):
        return [second for start_s, end_s in rows for second in range(start_s, end_s)]

    first_set, second_set = set(list_seconds(first)), set(list_seconds(second))
    first, second = spans.merge_spans(first), spans.merge_spans(second)
    assert list_seconds(first) == sorted(first_set)
    assert list_seconds(spans.intersect_spans(first, second)) == sorted(first_set & second_set)
    assert list_seconds(spans.subtract_spans(first, second)) == sorted(first_set - second_set)
    assert spans.overlaps_any(first, time_s, time_s) == (time_s in first_set)


@pytest.mark.parametrize(
    ("boot_days", "end", "expected_h", "expected_outages"),
    [
        ([(0, 3)], "2027-03-01", 24, []),
        ([(0, 3)], "2027-03-10", 72, [(168, "no_log")]),
        ([(5, 10)], "2027-03-10", 120, [(120, "no_log")]),
        ([(0, 2), (0, 2)], "2027-03-02", 48, []),
        ([(0, 1), (2, 3)], "", 48, [(24, "stopped")]),
        ([(-3, -1)], "", 0, []),
    ],
)
def test_effort_is_union_of_logs_within_deployment(
    project, tmp_path, boot_days, end, expected_h, expected_outages
):
    for run, (start_day, end_day) in enumerate(boot_days, 1):
        boot = Boot("ridge", f"b{run}", run, DEFAULT_WALL_START_S + start_day * DAY_S)
        states = [(0, "watching"), ((end_day - start_day) * DAY_S, "stopped")]
        create_synthetic_card(tmp_path / "card", boot, [], states)
    run_sync(project, tmp_path / "card")
    load_deployments(project, f"ridge,Hill,5.8,-7.3,2027-03-01,{end},UTC")
    with open_project(project) as database:
        effort = compute_effort(database)
    assert effort.uptime_h == effort.traps[0].uptime_h == expected_h
    assert [(row.duration_h, row.state) for row in effort.traps[0].outages] == expected_outages
    usage = read_secr_table(export_project(project, "secr") / "traps.txt")[0][3:]
    assert 24 * usage.count("1") == expected_h


def test_capture_after_last_log_entry_marks_detector_in_use(project, tmp_path):
    states = [(0, "watching"), (DAY_S, "watching")]
    create_synthetic_card(tmp_path / "card", Boot("a", "a"), [Visit(DAY_S + 60, "Fredy")], states)
    run_sync(project, tmp_path / "card")
    load_deployments(project, "a,Hill,5.8,-7.3,2027-03-01,2027-03-03,UTC")
    directory = export_project(project, "secr")
    assert read_secr_table(directory / "traps.txt")[0][3:] == ["1", "1", "0"]
    assert read_secr_table(directory / "traps_effort.txt")[0][3:] == ["1", "0.0416667", "0"]


def test_party_size_excludes_rejected_faces_and_follows_reviewers_count(project, tmp_path):
    """Fredy and two false faces are in view at once."""
    visits = [
        Visit(second, name, party_size=3) for second, name in enumerate(["Fredy", None, None])
    ]
    run_sync(project, create_synthetic_card(tmp_path / "card", Boot("a", "a"), visits))
    with edit_project(project) as (database, track_ids):
        review_track(database, track_ids[1], "not_an_ape")
    assert export_column(project, "min_party_size") == ["2", "", "2"]
    for count in (7, 1):
        with edit_project(project) as (database, _):
            add_to_event(database, track_ids[0], None, str(count))
        assert [event.min_party_size for event in read_events(project)] == [count]


def test_tracks_without_face_count_for_presence_only(project, tmp_path):
    unknown = (Visit(0, None, 0, party_size=2),)
    clips = [
        Clip(f"A/{hours}.mp4", NOON + timedelta(hours=hours), unknown, subject)
        for hours, subject in enumerate(["ape", "movement", "movement", "movement"])
    ]
    clips.append(Clip("A/face.mp4", NOON + timedelta(1), (Visit(0, "Fredy"),)))
    run_sync(project, create_clip_card(tmp_path / "card", "A", clips).directory)
    load_deployments(project, "A,Hill,5.8,-7.3,2027-03-01,2027-03-02,UTC")
    with edit_project(project) as (database, track_ids):
        review_track(database, track_ids[2], "rejected")
        review_track(database, track_ids[3], "named", "Fredy")
    categories = export_column(project, "category")
    assert categories == ["faceless", "movement", "faceless", "named", "named"]
    assert [event.min_party_size for event in read_events(project)] == [2, 2, 2, 1]
    page = create_report(project)
    assert "1 individual in 4 events" in page
    assert "50.0% of visits are still unnamed" in page
    assert ["Left out: showing only movement", "1"] in read_html_table(page, "tracks")
    assert len(read_secr_table(export_project(project, "secr") / "captures.txt")) == 2
    options = "--project", project, "--format", "wildbook", "--out", tmp_path / "wildbook"
    assert "of 5: 3 without a face, 1 showing only movement" in run_cli("export", *options).stderr
    assert len(read_workbook_rows(tmp_path / "wildbook/batch-001/encounters.xlsx")) == 1


def test_event_of_one_track_matches_exported_event(project, tmp_path):
    for trap, minutes in {"a": (0, 50, 200), "b": (25, 300), "c": (10, 20)}.items():
        visits = [Visit(60 * minute, "Fredy") for minute in minutes]
        run_sync(project, create_synthetic_card(tmp_path / trap, Boot(trap, trap), visits))
    load_deployments(project, *(f"{trap},Hill,5.8,-7.3,2027-03-01,,UTC" for trap in "ab"))
    events = [[track.row_id for track in event.tracks] for event in read_events(project)]
    assert list(map(len, events)) == [3, 2, 1, 1]
    with open_project(project) as database:
        for track_ids in events:
            assert list_event_track_ids(database, track_ids[-1]) == track_ids


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ABC" * 6, "It is too early to say"),
        ("ABC" * 7, "Discovery has levelled off"),
        ("ABC" * 7 + "D", "Discovery has not levelled off"),
    ],
)
def test_report_leads_with_classes_and_discovery(project, tmp_path, names, expected):
    visits = [Visit(index * HOUR_S, name) for index, name in enumerate(names)]
    run_sync(project, create_synthetic_card(tmp_path / "card", Boot("a", "a"), visits))
    with edit_project(project) as (database, _):
        for name, sex, birth_year in (("A", "female", "2012"), ("B", "male", "2013")):
            edit_individual(
                database, find_root_id(database, name), {"sex": sex, "birth_year": birth_year}
            )
    page = create_report(project)
    assert expected in page
    assert read_html_table(page, "classes")[1:3] == [
        ["Adult", "1", "0", "0", "1"],
        ["Adolescent", "0", "1", "0", "1"],
    ]
    assert "`" not in page
