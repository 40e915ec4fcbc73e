"""The daemon's notifications to systemd."""

import socket
import threading
import time
from contextlib import suppress

import pytest

from apetrap.pipeline.track_classifier import TrackClassifier
from apetrap.trap import daemon, status_reporter


@pytest.fixture
def receive_messages(pi, tmp_path, monkeypatch):
    def receive_messages():
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages.append(server.recv(999).decode().split("\n")[0])
        return messages

    monkeypatch.chdir(tmp_path)  # an absolute path can exceed AF_UNIX's length limit
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind("notify")
        server.setblocking(False)
        yield receive_messages


def test_keep_alive_stops_while_capture_blocks(pi, receive_messages, monkeypatch):
    monkeypatch.setattr(status_reporter, "_STATUS_INTERVAL_S", 0.1)
    before, during = [], []

    def block_capture():
        before.extend(receive_messages())
        pi.board.elapsed_s += 3
        time.sleep(0.5)  # real time, in which a keep-alive from another thread would arrive
        during.extend(receive_messages())

    pi.board.schedule_action(1, block_capture)
    pi.run_daemon(4.5)
    assert before[:3] == ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]
    assert during == []
    after = receive_messages()
    assert "WATCHDOG=1" in after[: after.index("STOPPING=1")]


def test_keep_alive_stops_after_worker_timeout(pi, receive_messages, monkeypatch):
    monkeypatch.setattr(status_reporter, "_WORKER_TIMEOUT_S", 10)
    monkeypatch.setattr(daemon, "_STOP_TIMEOUT_S", 0)
    monkeypatch.setattr(TrackClassifier, "classify_track", lambda *_: threading.Event().wait())
    pi.visits_s, batches = [(1, 4)], []  # the track is queued at about 14 s
    for time_s in range(10, 50, 10):
        pi.board.schedule_action(time_s, lambda: batches.append(receive_messages()))
    pi.run_daemon(41)
    assert "WATCHDOG=1" in batches[1]
    assert batches[3] == []
