"""Fit the tracker's settings to a labelled video by coordinate search."""

import time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from msgspec import to_builtins
from msgspec.structs import fields, replace

from apetrap.arrays import Floats
from apetrap.console import track_progress
from apetrap.errors import InputError
from apetrap.settings import MotionSettings, Settings
from apetrap.sources.frame import Frame
from apetrap.sources.video import VideoReader
from apetrap.storage.atomic import write_atomically
from apetrap_export.datasets.mot import BoxesByFrame, read_mot
from apetrap_export.evaluate.tracking.metrics import count_boxes, match_boxes
from apetrap_export.evaluate.tracking.protocol import track_bodies

_MAX_FRAME_COUNT = 10_000
_MIN_IOU = 0.3
_MIN_RELATIVE_GAIN = 0.02  # smaller gains are noise and do not generalise
_SWEEP_VALUES: dict[str, tuple[float, ...]] = {  # by settings-file key
    "sensitivity": (10.0, 14.0, 20.0, 26.0, 34.0, 45.0),
    "min_size": (0.02, 0.03, 0.04, 0.05, 0.065),
    "min_fill": (0.08, 0.12, 0.16, 0.25),
    "min_density": (0.1, 0.2, 0.35, 0.5),
    "split_share": (0.1, 0.3, 0.6, 1.0),
    "background_memory_s": (2.0, 8.0, 30.0),
    "stride_area_px": (50, 150, 500, 1500, 1_000_000),
}


class TrackingError(NamedTuple):
    linear_px: float
    quadratic_px: float
    total_px: float
    """Per true box: the linear error, plus one body size for each miss and false positive."""


class Trial(NamedTuple):
    error: TrackingError
    cpu_ms_per_frame: float


class TuningResult(NamedTuple):
    settings: Settings
    errors: dict[tuple[str, str], TrackingError]
    """By frame range ("tuned on", "held out") and settings ("start", "tuned")."""
    sweeps: dict[str, dict[float, Trial]]

    @property
    def is_improvement(self) -> bool:
        return self.errors["held out", "tuned"].total_px < self.errors["held out", "start"].total_px


class _LabelledVideo:
    """Low-resolution frames, decoded once, and their ground truth."""

    def __init__(self, path: Path, truth: BoxesByFrame) -> None:
        frame_count = max(truth, default=-1) + 1
        if frame_count > _MAX_FRAME_COUNT:
            raise InputError(
                f"{path}: {frame_count:,} labelled frames exceed the limit of {_MAX_FRAME_COUNT:,}"
            )
        self.truth, self.frames = truth, list[Frame]()
        for frame in islice(VideoReader(path), frame_count):
            get_image, size = frame.low_res_image.view, (frame.image.shape[1], frame.image.shape[0])
            self.frames.append(Frame(frame.index, frame.time_s, get_image, get_image, size))
        if len(self.frames) < frame_count:
            raise InputError(
                f"{path}: has {len(self.frames)} frames, but --truth has {frame_count}"
            )

    def run_trial(self, settings: MotionSettings, frames: range) -> Trial:
        start_s = time.process_time()
        predictions = track_bodies(self.frames[: frames.stop], settings)
        cpu_ms = 1000 * (time.process_time() - start_s) / frames.stop
        return Trial(compute_tracking_error(self.truth, predictions, frames), cpu_ms)


def tune_settings(
    settings: Settings, video_path: Path, truth_path: Path, tuning_frame_count: int | None
) -> TuningResult:
    """Tune on the first `tuning_frame_count` frames (default: half) and validate on the rest."""
    video = _LabelledVideo(video_path, read_mot(truth_path))
    split_index = tuning_frame_count or len(video.frames) // 2
    ranges = {"tuned on": range(split_index), "held out": range(split_index, len(video.frames))}
    if not all(count_boxes(video.truth, frames) for frames in ranges.values()):
        raise InputError(f"{truth_path}: needs boxes both up to frame {split_index} and after it")
    best, sweeps = _search_settings(video, settings.motion, ranges["tuned on"])
    errors = {
        (range_name, settings_name): video.run_trial(motion, frames).error
        for range_name, frames in ranges.items()
        for settings_name, motion in (("start", settings.motion), ("tuned", best))
    }
    return TuningResult(replace(settings, motion=best), errors, sweeps)


def compute_tracking_error(
    truth: BoxesByFrame, predictions: BoxesByFrame, frames: range
) -> TrackingError:
    """Return the paper's error: the residual of a polynomial map from predictions to truth."""
    matches = match_boxes(truth, predictions, frames, _MIN_IOU)
    true_sizes_px = [target.box.size for index in frames for target in truth.get(index, [])]
    linear_px = quadratic_px = mean_size_px = float(np.mean(true_sizes_px))
    if matches:
        boxes = [(match.prediction.box, match.truth.box) for match in matches]
        vectors = np.array([[(*box.centre, *box[2:]) for box in pair] for pair in boxes])
        linear_px, quadratic_px = (
            _compute_fit_residual(vectors[:, 0], vectors[:, 1], degree) for degree in (1, 2)
        )
    # Without this penalty, a tracker with no output would have zero error.
    unmatched_count = len(true_sizes_px) + count_boxes(predictions, frames) - 2 * len(matches)
    total_px = (linear_px * len(matches) + mean_size_px * unmatched_count) / len(true_sizes_px)
    return TrackingError(linear_px, quadratic_px, total_px)


def write_settings(path: Path, settings: Settings) -> None:
    write_atomically(path, tomlkit.dumps(_remove_nulls(to_builtins(settings))).encode())


def _search_settings(
    video: _LabelledVideo, best: MotionSettings, frames: range
) -> tuple[MotionSettings, dict[str, dict[float, Trial]]]:
    attributes = {field.encode_name: field.name for field in fields(MotionSettings)}
    best_error_px = video.run_trial(best, frames).error.total_px
    sweeps: dict[str, dict[float, Trial]] = {key: {} for key in _SWEEP_VALUES}
    with track_progress("settings tried", sum(map(len, _SWEEP_VALUES.values()))) as progress:
        for key, trials in sweeps.items():
            variants = {
                value: replace(best, **{attributes[key]: value}) for value in _SWEEP_VALUES[key]
            }
            for value, variant in variants.items():
                trials[value] = video.run_trial(variant, frames)
                progress.update()
            # Values ascend, so a tie selects the smallest.
            error_px, value = min((trial.error.total_px, value) for value, trial in trials.items())
            if error_px < (1 - _MIN_RELATIVE_GAIN) * best_error_px:
                best, best_error_px = variants[value], error_px
    return best, sweeps


def _compute_fit_residual(inputs: Floats, targets: Floats, degree: int) -> float:
    powers = (inputs**exponent for exponent in range(1, degree + 1))
    terms = np.column_stack([np.ones(len(inputs)), *powers])
    fitted = terms @ np.linalg.lstsq(terms, targets, rcond=None)[0]
    return float(np.linalg.norm(targets - fitted, axis=1).mean())


def _remove_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _remove_nulls(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
