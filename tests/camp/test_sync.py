"""`sync` of cards: idempotence, card identity and crash safety."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from apetrap.settings import CardSettings
from apetrap.storage.card import Card
from apetrap.storage.quota import DiskQuota
from apetrap.storage.record import SourceRecord
from apetrap.storage.tracks import read_track
from apetrap_camp.project.database import open_project
from apetrap_camp.sync import tracks as sync_tracks
from camp_support import (
    export_column,
    export_tracks,
    load_deployments,
    open_review_client,
    read_files,
    read_uptime_h,
    run_clear,
    run_sync,
)
from support import ROOT, run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card, create_synthetic_track


def test_sync_is_idempotent_and_does_not_modify_card(card, project, tmp_path):
    card_files = read_files(card)
    assert run_sync(project, card).json_lines[0]["new"] == 3
    rows = export_tracks(project)
    (usb_stick := tmp_path / "stick").mkdir()
    run_cli("collect", usb_stick, "--card", card)
    summaries = run_sync(project, card, usb_stick).json_lines
    assert [(summary["new"], summary["known"]) for summary in summaries] == [(0, 3)] * 2
    assert (read_files(card), export_tracks(project)) == (card_files, rows)
    assert [row["individual"] for row in rows] == ["Fredy", "Taï", ""]
    assert rows[0]["time"] == "2027-03-01T00:01:40+00:00"


def test_repeated_sync_writes_no_pack_and_removes_partial_ones(card, project):
    run_sync(project, card)
    (pack,) = project.glob("media/*")
    os.utime(pack, (0, 0))
    pack.with_name(f".{pack.name}.0000.partial").touch()
    run_sync(project, card)
    assert [(path, path.stat().st_mtime) for path in project.glob("media/*")] == [(pack, 0)]


def test_sync_imports_pending_track(card, project):
    (pending_path := Card(card).get_pending_path("pending-1")).parent.mkdir()
    next(Card(card).find_track_files()).rename(pending_path)
    assert run_sync(project, card).json_lines[0]["new"] == 3


def test_sync_reports_damaged_uptime_log_and_imports_tracks(card, project):
    (log_path := next(card.glob("uptime/*"))).write_bytes(bytes(100))
    result = run_sync(project, card, exit_code=1)
    assert f"{log_path}: damaged uptime log" in result.stderr
    assert result.json_lines[0]["new"] == 3


def test_sync_keeps_longest_log_and_most_reliable_clock(project, tmp_path):
    card, unset_boot = tmp_path / "card", Boot("ridge", "a1", wall_start_s=0, trusted=False)
    create_synthetic_card(
        card, unset_boot, [Visit(60, "Fredy")], [(0, "watching"), (3600, "watching")]
    )
    old_copy = shutil.copytree(card, tmp_path / "old")
    create_synthetic_card(card, Boot("ridge", "a1"), [], [(7200, "stopped")])
    run_sync(project, old_copy, card, old_copy)
    assert export_column(project, "time") == ["2027-03-01T00:01:00+00:00"]
    assert read_uptime_h(project) == {"ridge": 2}


def test_sync_moves_clip_to_trap_named_by_later_run(project, tmp_path):
    card, track = Card.open_or_create(tmp_path / "card"), create_synthetic_track(0)
    card.store_track(track)
    assert "source.json is missing" in run_sync(project, card.directory, exit_code=1).stderr
    fields = {"source": "a.mp4", "recipe": "", "failure": None, "duration_s": 1, "trap": "north"}
    card.write_source_record(track.record.source_id, SourceRecord(**fields, track_ids=[], drops=[]))
    run_sync(project, card.directory)
    assert export_column(project, "trap") == ["north"]


def test_sync_recognises_card_without_metadata_by_its_runs(card, project):
    run_sync(project, card)
    (card / "card.json").unlink()
    assert run_sync(project, card).json_lines[0]["traps"] == ["ridge"]


def test_open_project_makes_commits_durable(project):
    with open_project(project, "rwc") as database:
        assert database.fetch_scalar("PRAGMA synchronous") == 3  # EXTRA


def test_sync_imports_version_1_card(project):
    run_sync(project, ROOT / "tests/released/v1/card")
    rows = sorted((row["individual"], row["time_source"]) for row in export_tracks(project))
    assert rows == [("", "none"), ("Fredy", "none"), ("Fredy", "trusted_clock")]


def test_sync_keeps_cloned_cards_and_duplicate_trap_names_separate(card, project, tmp_path):
    clone, namesake = shutil.copytree(card, tmp_path / "clone"), tmp_path / "namesake"
    create_synthetic_card(card, Boot("ridge", "aaaa0002", run=2), [Visit(300, "Fredy")])
    create_synthetic_card(clone, Boot("ridge", "bbbb0002", run=2), [Visit(400, "Victor")])
    create_synthetic_card(namesake, Boot("Ridge", "cccc0001"), [Visit(500, "Sumatra")])
    for _ in range(2):
        assert "this one is ridge (2)" in run_sync(project, card, clone, namesake).stderr
    assert export_column(project, "trap") == ["ridge"] * 3 + ["ridge (2)", "Ridge (3)", "ridge"]
    load_deployments(project, "ridge,Hill,5,-7,2027-03-01,2027-03-09,UTC")
    assert export_column(project, "place") == ["Hill"] * 3 + ["", "", "Hill"]


def test_sync_of_stripped_copy_keeps_images_and_takes_new_name(card, project):
    run_sync(project, card)
    create_synthetic_card(card, Boot("ridge", "aaaa0001"), [Visit(9000, "Victor", 0.4, 1)])
    quota = DiskQuota(Card(card), CardSettings(reserve_mb=1e12))
    quota.store_track(read_track(next(Card(card).find_track_files())))
    run_sync(project, card)
    assert export_column(project, "individual") == ["Fredy", "Taï", "Victor"]
    with open_review_client(project) as client:
        assert "/crops/9" in client.get_page("/tracks/1")


@pytest.mark.parametrize("successful_fsync_count", range(6))
def test_sync_after_full_disk_completes(card, project, monkeypatch, successful_fsync_count):
    monkeypatch.setattr(sync_tracks, "FILES_PER_PACK", 1)
    real_fsync, call_indices = os.fsync, iter(range(99))

    def fsync_until_full(descriptor):
        if next(call_indices) >= successful_fsync_count:
            raise OSError(errno.ENOSPC, "No space left on device")
        real_fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync_until_full)
        assert "No space" in run_sync(project, card, exit_code=1).stderr
    run_sync(project, card)
    run_clear(project, card)
    assert export_column(project, "individual") == ["Fredy", "Taï", ""]


# Forks one sync per kill point, until a sync runs all of its SQL statements.
_KILL_SCRIPT = """
import os, signal, sqlite3, sys
from apetrap.cli import main
from apetrap_camp.sync import sources, tracks

tracks.FILES_PER_PACK, real_connect = 2, sqlite3.connect
for statement_count in range(0, 1000, 9):
    if not (child_pid := os.fork()):
        statements = iter(range(statement_count))
        def connect_with_kill(*arguments, **options):
            connection = real_connect(*arguments, **options)
            connection.set_trace_callback(
                lambda _: next(statements, None) is None and os.kill(os.getpid(), signal.SIGKILL)
            )
            return connection
        sqlite3.connect = connect_with_kill
        main(["sync", sys.argv[1], "--project", f"{sys.argv[2]}/{statement_count}"])
    if not os.waitpid(child_pid, 0)[1]:
        break
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork and SIGKILL")
def test_sync_after_sigkill_at_any_statement_completes(card, project, tmp_path, monkeypatch):
    def get_media_size(directory):
        return sum(path.stat().st_size for path in directory.glob("media/*"))

    monkeypatch.setattr(sync_tracks, "FILES_PER_PACK", 2)
    subprocess.run([sys.executable, "-c", _KILL_SCRIPT, card, tmp_path / "killed"], check=True)
    run_sync(project, card)
    interrupted_projects = list((tmp_path / "killed").iterdir())
    assert len(interrupted_projects) > 8
    for interrupted in interrupted_projects:
        run_sync(interrupted, card)
        assert export_tracks(interrupted) == export_tracks(project)
        assert get_media_size(interrupted) < 1.1 * get_media_size(project)


def test_commands_reject_invalid_project(card, project):
    assert "contains --project" in run_sync(card / "project", card, exit_code=1).stderr
    assert "not an apetrap project" in run_cli("review", "--project", project, exit_code=1).stderr
    run_sync(project, card)
    with closing(sqlite3.connect(project / "project.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "upgrade apetrap" in run_sync(project, card, exit_code=1).stderr
    (project / "project.sqlite").write_text("notes" * 99)
    assert "project.sqlite: file is not a database" in run_sync(project, card, exit_code=1).stderr
