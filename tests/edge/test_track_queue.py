"""Pending tracks, and the daemon on a failing card."""

import errno
import os
import threading
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track, write_track
from apetrap.storage.uptime import read_runs
from apetrap.trap import daemon, track_queue
from apetrap.trap.track_worker import TrackWorker
from support import list_individuals, list_tracks


def run_with_blocked_worker(pi, duration_s):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(daemon, "_STOP_TIMEOUT_S", 0)
        patch.setattr(TrackWorker, "_drain_queue", lambda _: threading.Event().wait())
        pi.run_daemon(duration_s)


@pytest.fixture
def pending_path(pi):
    pi.visits_s = [(1, 4)]
    run_with_blocked_worker(pi, 4)
    (path,) = Card(pi.card).list_pending_files()
    return path


def test_queued_tracks_spill_to_card_and_are_stored_by_next_run(pi, monkeypatch):
    monkeypatch.setattr(track_queue, "_SPILL_THRESHOLD", 1)
    pi.visits_s, pending_counts = [(1, 4), (16, 19), (31, 34)], []
    pi.board.schedule_action(35, lambda: pending_counts.append(pi.get_status()["waiting"]))
    run_with_blocked_worker(pi, 36)
    assert pending_counts == [1]
    assert (list_tracks(pi.card), pi.get_status()["waiting"]) == ([], 3)
    pi.run_daemon(1)
    assert (list_individuals(pi.card), pi.get_status()["waiting"]) == (["Fredy"] * 3, 0)


def test_pending_track_that_is_already_stored_is_only_deleted(pi, pending_path):
    data = pending_path.read_bytes()
    assert "Stored" in pi.run_daemon(1).stderr
    pending_path.write_bytes(data)
    assert "Stored" not in pi.run_daemon(1).stderr
    assert (pending_path.exists(), pi.get_status()["dropped"]) == (False, {})


def test_corrupt_pending_file_does_not_block_queue(pi, pending_path):
    pending_path.with_name("0.zip").write_bytes(b"corrupt")
    assert "0.zip" in pi.run_daemon(1).stderr
    assert list_individuals(pi.card) == ["Fredy"]
    status = pi.get_status()
    assert status["waiting"] == 0
    assert "0.corrupt: a damaged track" in status["problems"][0]
    assert pending_path.with_name("0.corrupt").read_bytes() == b"corrupt"


def test_pending_file_is_kept_if_storing_fails(pi, pending_path):
    (pi.card / "sources").write_text("not a directory")
    pi.run_daemon(1)
    assert pending_path.exists()


def test_pending_track_cannot_reuse_name_of_concurrent_stored_track(pi, pending_path):
    track = read_track(pending_path)
    pi.run_daemon(1)
    record = replace(track.record, id=f"{track.record.id}0")
    write_track(pending_path.with_stem(record.id), replace(track, record=record))
    pi.run_daemon(1)
    assert list_individuals(pi.card) == ["Fredy", None]


def test_full_queue_drops_track(pi, monkeypatch):
    monkeypatch.setattr(track_queue, "_MAX_IN_MEMORY", 0)
    pi.visits_s = [(1, 4)]
    pi.run_daemon(4)
    assert pi.get_status()["dropped"] == {"card_failed": 1}


def test_unknown_track_over_quota_is_logged_as_dropped(pi):
    pi.visits_s = [(1, 4)]
    pi.run_daemon(4, "[card]\nunknown_quota_mb = 0", "--keep-unknown")
    assert pi.get_status()["dropped"] == {"card_full": 1}


@pytest.mark.parametrize("fault", ["Read-only", "not mounted"])
def test_tracks_are_stored_after_card_recovers(pi, tmp_path, monkeypatch, fault):
    failure, snapshots, fsync = threading.Event(), [], os.fsync

    def fsync_or_fail(descriptor):
        if failure.is_set() and fault == "Read-only":
            raise OSError(errno.EROFS, "Read-only file system", str(pi.card))
        fsync(descriptor)

    def recover_card():
        snapshots.append((pi.get_status()["problems"], list_tracks(pi.card)))
        failure.clear()

    monkeypatch.setattr(os, "fsync", fsync_or_fail)
    monkeypatch.setattr(Path, "is_mount", lambda _: not failure.is_set() or fault == "Read-only")
    pi.visits_s = [(3, 6)]
    pi.board.schedule_action(2, failure.set)
    pi.board.schedule_action(400, recover_card)
    pi.board.schedule_action(405, lambda: time.sleep(2))  # real time for the worker's retry
    pi.run_daemon(420, f'[card]\nvolume = "{tmp_path}"')
    ((problems, tracks),) = snapshots
    assert fault in problems[0]
    assert tracks == []
    assert (list_individuals(pi.card), pi.get_status()["problems"]) == (["Fredy"], [])
    assert "card_fault" in {entry.state for entry in read_runs(pi.card)[0]}
