"""The tracking paper's metrics, and TrackEval's if it is installed."""

import io
import math
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from scipy.optimize import linear_sum_assignment

from apetrap.arrays import Floats
from apetrap_export.datasets.mot import BoxesByFrame, TrackedBox

_MIN_IOU = 0.5


class Match(NamedTuple):
    frame_index: int
    truth: TrackedBox
    prediction: TrackedBox


class TrackingMetrics(Struct):
    frame_count: int = field(name="frames")
    recall: float
    precision: float
    position_error_px: float | None
    size_error: float | None
    """Mean relative error in area."""
    orientation_error_deg: float | None
    """Angle to the true box's long axis. None for MOTChallenge input, which has no slant."""
    entry_lag_frames: float | None
    exit_lag_frames: float | None
    missed_track_count: int = field(name="never_found")
    curve: list[tuple[float, float, float]]
    """IoU threshold, false discovery rate and recall."""
    hota: float | None = None
    mota: float | None = None
    id_switches: int | None = None


def count_boxes(boxes: BoxesByFrame, frames: range) -> int:
    return sum(len(boxes.get(index, [])) for index in frames)


def match_boxes(
    truth: BoxesByFrame, predictions: BoxesByFrame, frames: range, min_iou: float
) -> list[Match]:
    return [
        Match(index, truth[index][row], predictions[index][column])
        for index, ious in _compute_ious(truth, predictions, frames)
        for row, column in zip(
            *linear_sum_assignment(ious * (ious >= min_iou), maximize=True), strict=True
        )
        if ious[row, column] >= min_iou
    ]


def compute_metrics(
    truth: BoxesByFrame, predictions: BoxesByFrame, frames: range
) -> TrackingMetrics:
    true_count = max(count_boxes(truth, frames), 1)
    predicted_count = max(count_boxes(predictions, frames), 1)
    curve = []
    for min_iou in (step / 10 for step in range(1, 10)):
        match_count = len(match_boxes(truth, predictions, frames, min_iou))
        curve.append((min_iou, 1 - match_count / predicted_count, match_count / true_count))

    matches = match_boxes(truth, predictions, frames, _MIN_IOU)
    position_errors, size_errors, orientation_errors = [], [], []
    for _, (_, true_box, _), (_, box, slant_deg) in matches:
        position_errors.append(math.dist(true_box.centre, box.centre))
        size_errors.append(abs(box.area / true_box.area - 1))
        if slant_deg is not None:
            is_upright = true_box.height >= true_box.width
            orientation_errors.append(abs(slant_deg) if is_upright else 90 - abs(slant_deg))

    true_starts, true_ends = _find_first_and_last_frames(
        [(target.id, index) for index in frames for target in truth.get(index, [])]
    )
    starts, ends = _find_first_and_last_frames(
        [(match.truth.id, match.frame_index) for match in matches]
    )
    metrics = TrackingMetrics(
        len(frames),
        recall=len(matches) / true_count,
        precision=len(matches) / predicted_count,
        position_error_px=_compute_mean(position_errors),
        size_error=_compute_mean(size_errors),
        orientation_error_deg=_compute_mean(orientation_errors),
        entry_lag_frames=_compute_mean([starts[id_] - true_starts[id_] for id_ in starts]),
        exit_lag_frames=_compute_mean([true_ends[id_] - ends[id_] for id_ in starts]),
        missed_track_count=len(true_starts) - len(starts),
        curve=curve,
    )
    if find_spec("trackeval"):
        metrics.hota, metrics.mota, metrics.id_switches = _run_trackeval(truth, predictions, frames)
    return metrics


def _compute_ious(
    truth: BoxesByFrame, predictions: BoxesByFrame, frames: range
) -> Iterator[tuple[int, Floats]]:
    for index in frames:
        rows, columns = truth.get(index, []), predictions.get(index, [])
        ious = [[row.box.compute_iou(column.box) for column in columns] for row in rows]
        yield index, np.reshape(ious, (len(rows), len(columns)))


def _find_first_and_last_frames(
    ids_and_frames: list[tuple[int, int]],
) -> tuple[dict[int, int], dict[int, int]]:
    return dict(reversed(ids_and_frames)), dict(ids_and_frames)


def _run_trackeval(
    truth: BoxesByFrame, predictions: BoxesByFrame, frames: range
) -> tuple[float, float, int]:
    with redirect_stdout(io.StringIO()):  # trackeval prints each dataset that it cannot import
        from trackeval.metrics import CLEAR, HOTA

    sequence: dict[str, object] = {
        "num_timesteps": len(frames),
        "similarity_scores": [ious for _, ious in _compute_ious(truth, predictions, frames)],
    }
    for prefix, boxes in (("gt", truth), ("tracker", predictions)):
        ids_by_frame = [[target.id for target in boxes.get(index, [])] for index in frames]
        unique_ids = np.unique(np.concatenate(ids_by_frame))
        sequence[f"{prefix}_ids"] = [np.searchsorted(unique_ids, ids) for ids in ids_by_frame]
        sequence[f"num_{prefix}_ids"] = len(unique_ids)
        sequence[f"num_{prefix}_dets"] = count_boxes(boxes, frames)
    clear = CLEAR({"PRINT_CONFIG": False, "THRESHOLD": _MIN_IOU}).eval_sequence(sequence)
    hota = HOTA().eval_sequence(sequence)["HOTA"].mean()
    return float(hota), float(clear["MOTA"]), int(clear["IDSW"])


def _compute_mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
