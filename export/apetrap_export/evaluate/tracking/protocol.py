"""Run the body tracker, or read its output, and score it against ground truth."""

from collections.abc import Iterable
from pathlib import Path

from apetrap.errors import InputError
from apetrap.files import VIDEO_SUFFIXES
from apetrap.settings import MotionSettings, read_settings
from apetrap.sources.frame import Frame
from apetrap.sources.video import VideoReader
from apetrap.tracking.tracker import BodyTracker
from apetrap_export.datasets.mot import BoxesByFrame, TrackedBox, read_mot
from apetrap_export.evaluate.tracking.metrics import TrackingMetrics, compute_metrics, count_boxes


def track_bodies(frames: Iterable[Frame], settings: MotionSettings) -> BoxesByFrame:
    tracker = BodyTracker(settings)
    return {
        frame.index: [
            TrackedBox(target.id, target.box, target.slant_deg)
            for target in tracker.update_targets(frame)
            if not target.is_obscured
        ]
        for frame in frames
    }


def evaluate_tracks(
    source: Path, truth_path: Path, first_frame: int, last_frame: int | None, config: Path | None
) -> TrackingMetrics:
    """Score a video or MOTChallenge file. The frame numbers are 1-based and inclusive."""
    truth = read_mot(truth_path)
    frame_count = max(truth, default=-1) + 1
    frames = range(first_frame - 1, min(last_frame or frame_count, frame_count))
    if not count_boxes(truth, frames):
        raise InputError(
            f"{truth_path}: has no boxes from frame {first_frame} to {last_frame or 'the end'}"
        )
    if source.suffix.lower() in VIDEO_SUFFIXES:
        predictions = track_bodies(VideoReader(source), read_settings(config).motion)
    else:
        predictions = read_mot(source)
    return compute_metrics(truth, predictions, frames)
