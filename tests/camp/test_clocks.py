"""Clock corrections of trail cameras: selection, resets, drift, later syncs and disputes."""

import pytest
from clip_support import add_clip

from apetrap_camp.project import history
from apetrap_camp.project.database import open_project
from camp_support import DEPLOYMENT_HEADER, export_column, load_deployments, run_sync
from support import run_cli


def run_clock(project, *options, exit_code=0):
    return run_cli("clock", "--project", project, "--json", *options, exit_code=exit_code)


def read_shifts(project):
    return {line["recording"]: line["shift"] for line in run_clock(project).json_lines}


@pytest.fixture
def clips(tmp_path, project):
    add_clip(tmp_path / "clips", "CAM1/a.mp4", "2027-03-01T08:00")
    run_sync(project, add_clip(tmp_path / "clips", "CAM10/b.mp4", "2027-03-11T08:00"))
    return tmp_path / "clips"


def test_clip_matches_whole_words_and_outranks_a_later_trap_correction(clips, project):
    run_clock(project, "--clip", "cam1", "--shift", "+2h")
    assert read_shifts(project) == {"CAM1/a.mp4": "+2h", "CAM10/b.mp4": ""}
    run_clock(project, "--trap", "north", "--shift", "+1h")
    assert read_shifts(project) == {"CAM1/a.mp4": "+2h", "CAM10/b.mp4": "+1h"}
    run_clock(project, "--trap", "north", "--undo")
    assert set(read_shifts(project).values()) == {""}
    assert len(run_clock(project, "--clip", "CAM1*").json_lines) == 2


@pytest.mark.parametrize("reset_id", ["r1", None])
def test_showed_corrects_only_the_period_of_its_reading(clips, project, reset_id):
    notices = run_sync(project, add_clip(clips, "c.mp4", "2020-01-02T00:00", reset_id=reset_id))
    assert ("after a reset" in notices.stderr) == bool(reset_id)
    assert (
        "was reset" in run_clock(project, "--trap", "north", "--shift", "2000d", exit_code=1).stderr
    )
    run_clock(project, "--trap", "north", "--showed", "2020-01-05T00:00", "2027-03-20T10:00")
    expected = ["2027-03-01T08:00:00", "2027-03-11T08:00:00", "2027-03-17T10:00:00"]
    assert export_column(project, "time") == expected


def test_two_resets_need_a_selection(clips, project):
    add_clip(clips, "c.mp4", "2020-01-02T00:00", reset_id="r1")
    run_sync(project, add_clip(clips, "d.mp4", "2020-01-03T00:00", reset_id="r2"))
    options = "--trap", "north", "--showed", "2020-01-05T00:00", "2027-03-20T10:00"
    assert "--reset" in run_clock(project, *options, exit_code=1).stderr
    run_clock(project, *options, "--reset", "r2")
    assert [name for name, shift in read_shifts(project).items() if shift] == ["d.mp4"]


def test_two_readings_correct_drift(clips, project):
    first = "--trap", "north", "--showed", "2027-02-19T08:00", "2027-02-19T08:00", "--showed"
    assert (
        "drift of"
        in run_clock(project, *first, "2027-03-21T08:00", "2027-03-29T08:00", exit_code=1).stderr
    )
    run_clock(project, *first, "2027-03-21T08:00", "2027-03-21T08:30")
    assert export_column(project, "time") == ["2027-03-01T08:10:00", "2027-03-11T08:20:00"]


def test_trap_correction_extends_to_later_syncs_until_ended(clips, project, tmp_path):
    run_clock(project, "--trap", "north", "--shift", "+1h")
    run_sync(project, add_clip(tmp_path / "second", "c.mp4", "2027-04-01T08:00"))
    assert read_shifts(project)["c.mp4"] == "+1h"
    run_clock(project, "--trap", "north", "--since", "2027-03-20", "--undo")
    run_sync(project, add_clip(tmp_path / "second", "d.mp4", "2027-04-02T08:00"))
    assert list(read_shifts(project).values()) == ["+1h", "+1h", "", ""]


def test_reading_at_a_visit_covers_only_clips_before_it(clips, project):
    run_clock(project, "--trap", "north", "--showed", "2027-03-20T09:00", "2027-03-20T10:00")
    add_clip(clips, "c.mp4", "2027-03-19T08:00")
    result = run_sync(project, add_clip(clips, "d.mp4", "2027-03-21T08:00"))
    assert list(read_shifts(project).values()) == ["+1h", "+1h", "+1h", ""]
    assert "1 recording not corrected" in result.stderr


def test_undo_and_redo_follow_the_history(clips, project):
    for shift in ("+1h", "+2h"):
        run_clock(project, "--trap", "north", "--shift", shift)
    for step, expected in ((history.undo_last_action, "+1h"), (history.redo_last_action, "+2h")):
        with open_project(project) as database, database.transaction():
            step(database)
        assert set(read_shifts(project).values()) == {expected}


@pytest.mark.parametrize("selector", [("--clip", "a.mp4"), ("--trap", "north")])
def test_differing_corrections_are_disputed_until_settled(clips, project, tmp_path, selector):
    run_sync(other := tmp_path / "other", clips)
    run_clock(project, *selector, "--shift", "+1h")
    run_clock(other, *selector, "--shift", "+5h")
    for target, source in ((project, other), (other, project)):
        assert "disagree" in run_sync(target, source).stderr
        assert export_column(target, "time_source")[0] == "disputed"
        assert export_column(target, "time")[0] == "2027-03-01T08:00:00"
    run_clock(other, "--trap", "north", "--shift", "+5h")
    run_sync(project, other)
    assert set(read_shifts(project).values()) == {"+5h"}


def test_camera_keeps_the_offset_of_the_deployments_start(clips, project):
    run_sync(project, add_clip(clips, "c.mp4", "2027-04-10T08:00"))
    row = "north,Zoo,51,12,2027-03-01,2027-05-01,Europe/Berlin"
    load_deployments(project, f"{row},yes", header=f"{DEPLOYMENT_HEADER},camera_follows_dst")
    assert export_column(project, "time")[-1] == "2027-04-10T08:00:00+02:00"
    load_deployments(project, row)
    assert export_column(project, "time")[-1] == "2027-04-10T09:00:00+02:00"
    # In summer, an accurate clock that still shows winter time needs no shift.
    run_clock(project, "--trap", "north", "--showed", "2027-05-01T09:00", "2027-05-01T10:00")
    assert set(read_shifts(project).values()) == {"+0s"}
