"""`run --jobs` and `run --scheduler`, with real worker processes that are killed."""

import subprocess
import sys
import time

import psutil
import pytest
from distributed import LocalCluster

from support import list_individuals, list_tracks, run_cli

CLIP_COUNT = 5


@pytest.fixture(scope="module")
def clips(fredy_clip, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    for index in range(CLIP_COUNT):
        (directory / f"{index}.mp4").write_bytes(fredy_clip.read_bytes() + bytes(8 + index))
    (directory / "duplicate.mp4").write_bytes((directory / "4.mp4").read_bytes())
    (directory / "invalid.mp4").write_text("not a video")
    return directory


@pytest.fixture(scope="module")
def serial_tracks(clips, bundle, tmp_path_factory):
    card = tmp_path_factory.mktemp("card")
    run_cli("run", clips, "--bundle", bundle, "--card", card, "--jobs", "1", exit_code=1)
    assert list_individuals(card) == ["Fredy"] * CLIP_COUNT
    return list_tracks_without_source(card)


def list_tracks_without_source(card):
    return [{**track, "source": None} for track in list_tracks(card)]


def run_until_first_track(clips, bundle, card, *options):
    command = [sys.executable, "-m", "apetrap", "run", clips, "--bundle", bundle, "--card", card]
    process = psutil.Popen([*command, *options], stderr=subprocess.PIPE, text=True)
    while not list(card.glob("sources/*/*.zip")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def assert_final_tracks(process, card, expected):
    stderr = process.communicate(timeout=200)[1]
    assert stderr.count("Failed:") == 1, stderr
    assert "invalid.mp4: not a video" in stderr
    assert list_tracks_without_source(card) == expected


def test_process_pool_matches_serial_run_after_worker_dies(clips, bundle, serial_tracks, tmp_path):
    process = run_until_first_track(clips, bundle, tmp_path, "--jobs", "2")
    max(process.children(recursive=True), key=lambda child: child.cpu_times().user).kill()
    assert_final_tracks(process, tmp_path, serial_tracks)


def test_workers_exit_when_parent_is_killed(clips, bundle, tmp_path):
    process = run_until_first_track(clips, bundle, tmp_path, "--jobs", "2")
    workers = process.children(recursive=True)
    process.kill()
    process.communicate(timeout=30)  # returns once every worker has closed stderr
    assert len(workers) >= 2


def test_cluster_matches_serial_run_after_worker_dies(clips, bundle, serial_tracks, tmp_path):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster:
        address = cluster.scheduler_address
        process = run_until_first_track(clips, bundle, tmp_path, "--scheduler", address)
        psutil.Process(cluster.workers[0].pid).kill()
        assert_final_tracks(process, tmp_path, serial_tracks)
