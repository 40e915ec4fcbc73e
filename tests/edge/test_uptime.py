"""The uptime log, and its summary in `status`."""

import os

import pytest

from apetrap.storage.record import Timestamp
from apetrap.storage.uptime import UptimeEntry, append_entries, list_run_files, read_runs
from apetrap.trap import status_reporter
from support import run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card

ENTRY = UptimeEntry(Timestamp("boot", 1, 2, True), "watching", "trap")


def test_read_runs_skips_truncated_line(tmp_path):
    append_entries(tmp_path, "000001-boot", [ENTRY])
    with list_run_files(tmp_path)[0].open("ab") as log:
        log.write(b'{"at":{"boot_id":"\xc3')
    append_entries(tmp_path, "000001-boot", [ENTRY])
    assert read_runs(tmp_path) == [[ENTRY, ENTRY]]


def test_append_entries_syncs_appended_data(tmp_path, monkeypatch):
    append_entries(tmp_path, "000001-boot", [ENTRY])
    synced_runs = []
    monkeypatch.setattr(os, "fsync", lambda _: synced_runs.append(read_runs(tmp_path)))
    append_entries(tmp_path, "000001-boot", [ENTRY])
    assert synced_runs == [[[ENTRY, ENTRY]]]


def test_daemon_run_number_follows_highest_on_card(pi):
    append_entries(pi.card, "000009-boot", [ENTRY])
    pi.run_daemon(1)
    assert [path.stem for path in list_run_files(pi.card)] == ["000009-boot", "000010-0a1b2c3d"]


def test_daemon_logs_unchanged_state_once_per_flush_interval(pi, monkeypatch):
    monkeypatch.setattr(status_reporter, "_FLUSH_INTERVAL_S", 10)
    entries = []
    pi.board.schedule_action(25, lambda: entries.extend(*read_runs(pi.card)))
    pi.run_daemon(26)
    times_s = [entry.at.monotonic_s - entries[0].at.monotonic_s for entry in entries]
    assert times_s == pytest.approx([0, 10, 20], abs=3)


def test_status_summarises_tracks_and_uptime(pi):
    states = [(0, "watching"), (3600, "waiting_for_pir"), (7200, "camera_fault"), (9000, "stopped")]
    create_synthetic_card(pi.card, Boot("ridge", "a"), [Visit(5, "Fredy")], states, 2)
    create_synthetic_card(pi.card, Boot("ridge", "b", 2, trusted=False), [], states[:2])
    lines = run_cli("status", "--card", pi.card).stdout.splitlines()
    assert lines[:2] == ["State: stopped", "Stored 1 track: Fredy 1"]
    assert lines[2].startswith("Dropped 2 tracks")
    assert lines[3] == "Effort: 3.0 h in 2 runs, 1 cut short, 0.5 h camera_fault"
    assert lines[4] == "Clock: NOT trusted"
    assert lines[5].endswith("MB free; given up: nothing")
