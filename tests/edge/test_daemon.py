"""`run camera`: capture, camera faults and timestamps."""

import os
import threading
from itertools import groupby

import numpy as np
import pytest

from apetrap.identity.embedder import Embedder
from apetrap.settings import CameraSettings
from apetrap.sources.camera import Camera
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap.trap import daemon
from support import list_individuals, list_tracks
from synthetic.cards import create_synthetic_track
from synthetic.pi import NOON_UTC_S


def test_sigterm_stores_open_track_with_timestamps(pi):
    pi.visits_s = [(5, 99)]
    pi.run_daemon(9)
    (track,) = list_tracks(pi.card)
    started = track["started"]
    assert track["individual"] == "Fredy"
    assert (started["boot_id"], started["trusted"]) == ("0a1b2c3d0000", True)
    assert 1005 < started["monotonic_s"] < 1006.5
    assert started["wall_s"] - NOON_UTC_S == pytest.approx(started["monotonic_s"] - 1000, abs=0.01)
    status = pi.get_status()
    assert (status["tracks"], status["cut_short"], status["problems"]) == ({"Fredy": 1}, 0, [])
    assert status["effort_h"] * 3600 == pytest.approx(9, abs=3)


def test_daemon_stores_one_track_for_real_clip(pi, data):
    images = [frame.image for frame in VideoReader(data / "clips/apes/rocks.mp4")]
    pi.cameras.render_scene = lambda time_s: images[min(round(30 * time_s), len(images) - 1)]
    pi.run_daemon(6, "", "--keep-unknown")
    assert list_individuals(pi.card) == [None]


def test_static_scene_uses_idle_frame_rate_and_low_res_stream(pi):
    pi.run_daemon(60)
    assert pi.cameras.instances[0].capture_request.call_count == pytest.approx(300, abs=20)
    assert pi.cameras.main_read_count < 15


def test_camera_frames_are_unpadded_bgr(pi):
    pi.cameras.render_scene = lambda _: np.full((90, 160, 3), (200, 100, 30), np.uint8)
    frames = Camera(CameraSettings()).capture_frames()
    frame = next(frames)
    assert (frame.low_res_image.shape, frame.bounds[2:]) == ((180, 320, 3), (1920, 1080))
    assert np.abs(frame.low_res_image.astype(int) - (200, 100, 30)).max() < 4
    assert pi.cameras.configuration["sensor"]["output_size"] == (2304, 1296)


def test_camera_starts_at_30_hz_until_first_frame(pi):
    frames = Camera(CameraSettings()).capture_frames()
    assert pi.cameras.controls["FrameDurationLimits"] == (33_333, 33_333)
    next(frames)
    assert pi.cameras.controls["FrameDurationLimits"] == (200_000, 200_000)


@pytest.mark.parametrize("dusk_us", [20_000, 25_000, 28_000, 33_000, 200_000])
def test_exposure_cap_is_stable_despite_control_latency(pi, dusk_us):
    """`dusk_us` is the exposure time x gain that the scene needs, with an IMX708's minimum gain."""
    frames, controls_us = Camera(CameraSettings()).capture_frames(), [0] * 3
    for required_us in [dusk_us] * 20 + [5000] * 20:
        exposure_us = controls_us[-3] or min(required_us / 1.12, 30_000)
        gain = max(required_us / exposure_us, 1.12)
        pi.cameras.metadata = {"ExposureTime": exposure_us, "AnalogueGain": gain}
        next(frames)
        controls_us.append(pi.cameras.controls.get("ExposureTime", 0))
    expected = [0, 20_000, 0] if dusk_us > 27_000 else [0]
    assert [value for value, _ in groupby(controls_us)] == expected


def test_long_visit_is_stored_as_linked_segments(pi, monkeypatch):
    monkeypatch.setattr(daemon, "_MAX_SEGMENT_S", 3)
    pi.visits_s = [(-5, 99)]
    pi.run_daemon(8)
    tracks = list_tracks(pi.card)
    assert [track["individual"] for track in tracks] == ["Fredy"] * 3
    assert [track["continues"] for track in tracks] == [None, tracks[0]["id"], tracks[1]["id"]]


def test_stalled_camera_is_reopened_and_logged_as_fault(pi):
    pi.visits_s = [(20, 23)]
    pi.board.schedule_action(4, lambda: setattr(pi.cameras, "is_stalled", True))
    pi.board.schedule_action(14, lambda: setattr(pi.cameras, "is_stalled", False))
    pi.run_daemon(25)
    calls = [name for name, *_ in pi.cameras.instances[0].method_calls]
    assert calls[-2:] == ["cancel_all_and_flush", "close"]
    assert list_individuals(pi.card) == ["Fredy"]
    assert pi.get_status()["hours"]["camera_fault"] * 3600 > 6


def test_missing_camera_exits_with_error(pi):
    pi.cameras.is_missing = True
    assert "check its cable" in pi.run_daemon(999, exit_code=1).stderr
    assert "camera" in pi.get_status()["problems"][0]


@pytest.mark.parametrize("jump_s", [-86_400 * 30, 86_400])
def test_clock_jump_is_logged_and_preserves_track_order(pi, jump_s):
    pi.visits_s, offset_s = [(1, 4), (20, 23)], pi.board.wall_offset_s + jump_s
    pi.board.schedule_action(17, lambda: setattr(pi.board, "wall_offset_s", offset_s))
    pi.run_daemon(24)
    before, after = (track["started"] for track in list_tracks(pi.card))
    assert (before["trusted"], after["trusted"]) == (True, False)
    assert after["monotonic_s"] - before["monotonic_s"] == pytest.approx(19, abs=1)
    assert f"the clock jumped by {jump_s:+d} s" in pi.get_status()["notes"]
    assert pi.get_status()["effort_h"] * 3600 == pytest.approx(24, abs=3)


def test_rejoining_track_embeds_outside_capture_thread(pi, monkeypatch):
    embed, threads = Embedder.embed, set()

    def record_thread(*arguments):
        threads.add(threading.current_thread())
        return embed(*arguments)

    monkeypatch.setattr(Embedder, "embed", record_thread)
    pi.visits_s, render_scene = [(-5, 99)], pi.cameras.render_scene
    pi.cameras.render_scene = lambda time_s: render_scene(-9 if 2 < time_s < 4 else time_s)
    pi.run_daemon(7)
    (track,) = list_tracks(pi.card)
    assert (track["individual"], track["end_s"] > 6) == ("Fredy", True)
    assert len(threads) == 2
    assert threading.current_thread() not in threads


def test_start_up_does_not_scan_stored_tracks(pi, monkeypatch):
    Card.open_or_create(pi.card).store_track(create_synthetic_track(0))
    pi.run_daemon(1)
    scandir, paths = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: paths.append(str(path)) or scandir(path))
    pi.run_daemon(2)
    assert paths
    assert not [path for path in paths if "sources" in path]
