"""Tracking accuracy on PETS09, and the face search rate on real and simulated forest scenes."""

import cv2
import pytest

from apetrap.sources.frame import Frame
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap_export.evaluate.detection import measure_search_rate
from support import run_cli
from synthetic import weather


def test_track_meets_pets09_baseline_deterministically(data, tmp_path):
    video, config = data / "pets09/s2l1.avi", tmp_path / "settings.toml"
    first_mot, second_mot = tmp_path / "first.txt", tmp_path / "second.txt"
    for mot in (first_mot, second_mot):
        run_cli("track", video, "--mot", mot)
    assert first_mot.read_text() == second_mot.read_text()
    command = "evaluate", "tracking", "--truth", data / "pets09/gt.txt", "--json"
    (metrics,) = run_cli(*command, first_mot).json_lines
    assert metrics["hota"] >= 0.5
    assert metrics["recall"] >= 0.8
    assert metrics["precision"] >= 0.9
    assert metrics["entry_lag_frames"] <= 10
    config.write_text("[motion]\nrecover_identity = false")
    (ablation_metrics,) = run_cli(*command, video, "--config", config).json_lines
    assert metrics["id_switches"] < ablation_metrics["id_switches"]


def test_reverification_ends_false_positive_track_on_rock(data):
    video = VideoReader(data / "clips/no_apes/rocks.mp4")
    images = [cv2.resize(frame.image, (640, 360)) for frame in video]
    frames = (Frame(index, index / 5, image.view) for index, image in enumerate(images))
    assert measure_search_rate(frames) == pytest.approx((0, 0), abs=0.02)


def test_search_rate_is_low_with_leaf_at_lens(data):
    video = VideoReader(data / "clips/tiny/leaf_at_lens.AVI")
    assert measure_search_rate(video).searched_fraction <= 0.02


@pytest.mark.parametrize("effect", weather.EFFECTS)
def test_search_rate_is_low_in_weather_without_missing_ape(data, effect):
    frames = weather.render_frames(read_image(data / "scenes/empty/05.jpg"), effect)
    searched_fraction, ape_track_count = measure_search_rate(frames, end_s=weather.APE_ENTRY_S)
    assert searched_fraction <= 0.02
    assert ape_track_count == 1
