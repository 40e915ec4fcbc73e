"""`run camera` when its workers are late, or raise unexpected exceptions."""

import os
import threading

import pytest

from apetrap.faces.proposals import FaceProposer
from apetrap.inference import OnnxModel
from apetrap.pipeline import frame_buffer
from apetrap.pipeline.frame_buffer import FrameBuffer
from apetrap.pipeline.track_classifier import TrackClassifier
from apetrap.pipeline.track_matcher import TrackMatcher
from apetrap.tracking.tracker import BodyTracker
from apetrap.trap import daemon, status_reporter, threads
from support import list_individuals, list_tracks


@pytest.fixture
def block_networks(pi, monkeypatch):
    """No network can load or run before the given time on the virtual clock."""

    def block_networks(until_s):
        def load_when_released(model):
            assert threading.current_thread() is not threading.main_thread()
            released.wait()
            return load(model)

        released, load, pi.is_synchronous = threading.Event(), OnnxModel.load, False
        monkeypatch.setattr(OnnxModel, "load", load_when_released)
        monkeypatch.setattr(daemon, "_STOP_TIMEOUT_S", 300)
        pi.board.schedule_action(until_s, released.set)

    return block_networks


def raise_on_calls(monkeypatch, owner, name, is_failing):
    method = getattr(owner, name)

    def call_or_raise(*arguments, **options):
        if is_failing():
            raise ZeroDivisionError("injected")
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, call_or_raise)


@pytest.mark.parametrize("max_bytes", [frame_buffer.MAX_BUFFER_BYTES, 2_000_000])
def test_visits_are_stored_after_networks_were_blocked(pi, block_networks, monkeypatch, max_bytes):
    monkeypatch.setattr(frame_buffer, "MAX_BUFFER_BYTES", max_bytes)
    monkeypatch.setattr(status_reporter, "_FLUSH_INTERVAL_S", 10)
    pi.visits_s = [(4, 5.5), (17, 25), (37, 38.5)]
    block_networks(40)
    pi.run_daemon(40)
    starts_s = [track["started"]["monotonic_s"] - 1000 for track in list_tracks(pi.card)]
    for start_s, end_s in pi.visits_s:
        assert any(start_s < time_s < end_s for time_s in starts_s), starts_s
    assert set(list_individuals(pi.card)) == {"Fredy"}
    status = pi.get_status()
    assert (status["longest_gap_s"], status["problems"]) == (0.2, [])
    has_note = any("shed under overload" in note for note in status["notes"])
    assert (status["shed_frames"] > 0) == has_note == (max_bytes == 2_000_000)


def test_stationary_ape_at_start_is_stored_after_networks_were_blocked(pi, block_networks):
    pi.visits_s = [(-5, 3)]
    block_networks(5)
    pi.run_daemon(5)
    (track,) = list_tracks(pi.card)
    assert (track["individual"], track["start_s"]) == ("Fredy", 0)


def test_networks_use_every_core_at_lower_priority_than_capture(pi, monkeypatch):
    def record_session(model):
        session = load(model)
        observed.add((session.get_session_options().intra_op_num_threads, os.nice(0)))
        return session

    load, observed, niceness = OnnxModel.load, set(), os.nice(0)
    monkeypatch.setattr(OnnxModel, "load", record_session)
    monkeypatch.setattr(threads, "get_cpu_count", lambda: 4)
    monkeypatch.setattr(threads, "_WORKER_NICENESS", 1)
    pi.run_daemon(1)
    assert (observed, os.nice(0)) == ({(4, min(niceness + 1, 19))}, niceness)


def test_track_is_split_at_shed_frames_if_embeddings_differ(pi, monkeypatch):
    def put_or_shed(buffer, entry):
        if not 4.5 < pi.board.elapsed_s < 5.8:  # The ape is stationary by then.
            put_entry(buffer, entry)

    put_entry = FrameBuffer.put_entry
    monkeypatch.setattr(FrameBuffer, "put_entry", put_or_shed)
    monkeypatch.setattr(TrackMatcher, "match_tracks", lambda *_: False)
    pi.visits_s = [(1, 99)]
    pi.run_daemon(7.5)
    first, second = list_tracks(pi.card)
    assert first["end_s"] < 4.5 < 5.7 < second["start_s"]


@pytest.mark.parametrize(
    ("owner", "name", "stage"),
    [
        (BodyTracker, "update_targets", "motion detection"),
        (FaceProposer, "search_window", "face tracking"),
    ],
)
def test_exception_in_one_frame_is_reported_and_skipped(pi, monkeypatch, owner, name, stage):
    raise_on_calls(monkeypatch, owner, name, lambda: 2.5 < pi.board.elapsed_s < 2.71)
    pi.visits_s = [(1, 4)]
    assert "ZeroDivisionError" in pi.run_daemon(4).stderr
    assert list_individuals(pi.card) == ["Fredy"]
    (problem,) = pi.get_status()["problems"]
    assert stage in problem


def test_exceptions_in_every_frame_end_the_daemon(pi, monkeypatch):
    raise_on_calls(monkeypatch, BodyTracker, "update_targets", lambda: True)
    with pytest.raises(ZeroDivisionError):
        pi.run_daemon(999)
    assert pi.board.elapsed_s == pytest.approx(10, abs=1)


def test_track_that_raises_is_kept_for_next_run(pi, monkeypatch):
    failures = [True]
    raise_on_calls(
        monkeypatch, TrackClassifier, "classify_track", lambda: failures and failures.pop()
    )
    pi.visits_s = [(1, 3), (15, 17)]
    pi.run_daemon(17)
    status = pi.get_status()
    assert (status["tracks"], status["waiting"]) == ({"Fredy": 1}, 1)
    assert "identification" in status["problems"][0]
    pi.run_daemon(1)
    assert list_individuals(pi.card) == ["Fredy"] * 2
