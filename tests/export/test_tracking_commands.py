"""`track`, `evaluate tracking` and `tune` on synthetic input."""

import cv2
import numpy as np
import pytest

from apetrap.boxes import Box
from apetrap.settings import read_settings
from apetrap_export.datasets.mot import TrackedBox, read_mot
from apetrap_export.evaluate.tracking.tuning import compute_tracking_error
from support import run_cli, write_video


@pytest.fixture
def clip(tmp_path):
    """A rectangle whose contrast of 16 grey levels is below the default sensitivity."""
    background = np.full((120, 160, 3), 100, np.uint8)
    boxes = ((3 * (index % 50) - 20, 40, 20, 50) for index in range(100))
    images = [cv2.rectangle(background.copy(), box, (116,) * 3, -1) for box in boxes]
    return write_video(tmp_path / "clip.mp4", images, rate=10)


@pytest.fixture
def truth(tmp_path):
    path = tmp_path / "gt.txt"
    indices = (index for index in range(100) if index % 50 > 3)
    lines = (f"{index + 1},{index // 50},{3 * (index % 50) - 19},41,20,50,1\n" for index in indices)
    path.write_text("".join(lines))
    return path


def test_tracking_error_penalises_misses_but_not_constant_offset():
    frames = range(50)
    expected = {index: [TrackedBox(1, Box(index, 0, 20, 50))] for index in frames}
    shifted = {index: [TrackedBox(1, Box(index + 3, 4, 20, 50))] for index in frames}
    assert compute_tracking_error(expected, shifted, frames).total_px == pytest.approx(0, abs=1e-6)
    assert compute_tracking_error(expected, {}, frames).total_px == pytest.approx(1000**0.5)


@pytest.mark.parametrize("line", ["1,1,,20,30,40,1,-1", "1,1,nan,20,30,40", "0,1,5,20,30,40"])
def test_evaluate_tracking_rejects_invalid_mot_line(tmp_path, line):
    path = tmp_path / "gt.txt"
    path.write_text(line)
    assert "line 1" in run_cli("evaluate", "tracking", path, "--truth", path, exit_code=1).stderr


def test_evaluate_tracking_scores_ground_truth_as_perfect(truth):
    (metrics,) = run_cli("evaluate", "tracking", truth, "--truth", truth, "--json").json_lines
    assert [metrics[key] for key in ("hota", "mota", "recall", "entry_lag_frames")] == [1, 1, 1, 0]


def test_tuned_settings_track_low_contrast_body(clip, truth, tmp_path):
    config, mot = tmp_path / "tuned.toml", tmp_path / "mot.txt"
    run_cli("tune", clip, "--truth", truth, "--out", config)
    assert read_settings(config).motion.sensitivity < 16
    assert "data:image/png" in (tmp_path / "tuned.sweeps.html").read_text()
    run_cli("track", clip, "--mot", mot, "--config", config, "--annotate", tmp_path / "boxes.mp4")
    assert read_mot(mot)[80][0].box.compute_iou(read_mot(truth)[80][0].box) > 0.7


def test_track_refuses_to_overwrite_input(clip):
    assert "overwrit" in run_cli("track", clip, "--mot", clip, exit_code=1).stderr
