"""`sync` finds every card, names what a card lacks, and keeps one trap across its cards."""

import shutil

import pytest
from clip_support import add_clip

from apetrap.storage.card import Card
from apetrap.storage.record import FileRecord
from apetrap_camp.project.database import open_project
from apetrap_camp.project.file_records import count_files
from camp_support import export_column, load_deployments, read_uptime_h, run_clear, run_sync
from support import run_cli
from synthetic.cards import DEFAULT_WALL_START_S, Boot, Visit, create_synthetic_card


@pytest.fixture
def copy_directory(card, tmp_path):
    (tmp_path / "stick").mkdir()
    run_cli("collect", tmp_path / "stick", "--card", card)
    return next((tmp_path / "stick").iterdir())


def create_later_card(directory, start_day, boot_id="bbbb0001"):
    boot = Boot("ridge", boot_id, wall_start_s=DEFAULT_WALL_START_S + start_day * 86400)
    return create_synthetic_card(directory, boot, [Visit(20_000, "Victor")])


def test_cards_are_found_at_any_depth_and_without_metadata(card, project, tmp_path):
    shutil.copytree(card, tmp_path / "drive/2027/march/team/ridge")
    (add_clip(tmp_path / "drive/b", "a.mp4", "2027-03-01T08:00") / "card.json").unlink()
    assert [line["new"] for line in run_sync(project, tmp_path / "drive").json_lines] == [3, 1]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("COMPLETE.txt", "the copy is incomplete"), ("sources/*/*.zip", "lacks 1 file")],
)
def test_incomplete_copy_is_reported(copy_directory, project, pattern, cause):
    next(copy_directory.glob(pattern)).unlink()
    result = run_sync(project, copy_directory.parent, exit_code=1)
    assert cause in result.stderr
    assert result.json_lines[0]["new"] >= 2


def test_missing_uptime_log_is_reported(card, project):
    shutil.rmtree(card / "uptime")
    assert "no log of 1 boot" in run_sync(project, card, exit_code=1).stderr


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("*.zip", "lacks 1 track of a.mp4"), ("*.json", "is missing"), ("*", "is missing")],
)
def test_missing_part_of_clip_is_reported(project, tmp_path, pattern, cause):
    card = add_clip(tmp_path / "clips", "a.mp4", "2027-03-01T08:00")
    for path in card.glob(f"sources/*/{pattern}"):
        path.unlink()
    assert cause in run_sync(project, card, exit_code=1).stderr


def test_cleared_tracks_are_not_missing(copy_directory, project, tmp_path):
    stick = add_clip(copy_directory.with_name("clips"), "a.mp4", "2027-03-01T08:00").parent
    run_sync(project, stick)
    run_clear(project, stick)
    assert [line["failed"] for line in run_sync(tmp_path / "new", stick).json_lines] == [0, 0]


def test_second_card_continues_the_trap_and_its_deployment(card, project, tmp_path):
    load_deployments(project, "ridge,Hill,5,-7,2027-03-01,2027-03-31,UTC")
    run_sync(project, card, create_later_card(tmp_path / "c", 20, "cccc0001"))
    run_sync(project, create_later_card(tmp_path / "b", 10))
    run_sync(merged := tmp_path / "merged", project)
    for directory in (project, merged):
        assert export_column(directory, "place") == ["Hill"] * 5
        assert read_uptime_h(directory) == {"ridge": 216}


def test_trap_of_second_card_follows_clock_and_sheet(card, project, tmp_path):
    run_sync(project, card, create_later_card(tmp_path / "b", 1))
    assert export_column(project, "trap")[-1] == "ridge (2)"
    run_cli("clock", "--project", project, "--boot", "bbbb", "--shift", "+9d")
    assert read_uptime_h(project) == {"ridge": 144}
    load_deployments(project, "ridge (2),Vale,5,-7,2027-03-10,2027-03-20,UTC")
    assert export_column(project, "place") == ["", "", "", "Vale"]


@pytest.mark.parametrize(("camera", "label"), [("Reconyx 1", "north"), ("Reconyx 2", "north (2)")])
def test_second_card_must_be_from_the_same_camera(project, tmp_path, camera, label):
    run_sync(project, add_clip(tmp_path / "a", "a.mp4", "2027-03-01T08:00", camera="Reconyx 1"))
    run_sync(project, add_clip(tmp_path / "b", "b.mp4", "2027-04-01T08:00", camera=camera))
    assert export_column(project, "trap") == ["north", label]


def test_file_records_follow_renames_repairs_and_merges(project, tmp_path):
    def read_counts(directory):
        with open_project(directory, "ro") as database:
            labels = database.fetch_column("SELECT label FROM traps")
            return labels, sorted(map(tuple, count_files(database)))

    card, time = tmp_path / "clips", "2027-03-01T08:00"
    add_clip(card, "a.mp4", time, "nroth", failure="truncated", duration_s=2)
    run_sync(project, old_copy := shutil.copytree(card, tmp_path / "old"))
    assert read_counts(project) == (["nroth"], [("nroth", "failed", "truncated", 0, 1)])
    add_clip(card, "a.mp4", time)
    blank = FileRecord(path="b.jpg", status="processed", kind="photo", is_blank=True)
    add_clip(card, "b.jpg", time, kind="burst", files=(blank, blank))
    skipped = FileRecord(path="x.txt", status="skipped", reason="not media", trap="north")
    Card(card).write_sourceless_files([skipped])
    run_sync(project, card, card, old_copy)
    run_sync(merged := tmp_path / "merged", project)
    rows = [("processed", None, 0, 1), ("processed", None, 1, 2), ("skipped", "not media", 0, 1)]
    expected = ["north"], [("north", *row) for row in rows]
    assert read_counts(project) == read_counts(merged) == expected
