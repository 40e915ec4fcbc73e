"""The daemon's files in /run, and the report that `apetrap status` builds from them."""

import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from apetrap.errors import ErrorHandler, InputError, format_error
from apetrap.storage.card import Card
from apetrap.storage.quota import EVICTION_STAGES
from apetrap.storage.record import Timestamp
from apetrap.storage.uptime import EFFORT_STATES, TrapState, compute_intervals, read_runs
from apetrap.trap.board import Board

IMAGE_REQUEST_FILE = "image-request"
IMAGE_FILE = "image.jpg"
HALT_REQUEST_FILE = "halt.json"
CORRUPT_SUFFIX = ".corrupt"
"""Replaces the suffix of a pending track that cannot be read."""
_STATUS_FILE = "status.json"
_STATUS_TIMEOUT_S = 120.0


class DaemonStatus(msgspec.Struct):
    trap_name: str
    card_directory: str
    started_at: Timestamp
    updated_at: Timestamp
    state: TrapState = "stopped"
    frame_count: int = 0
    buffered_frame_count: int = 0
    shed_frame_count: int = 0
    max_capture_gap_s: float = 0.0
    """The longest interval between two analysed frames while the camera was open."""
    camera_start_s: float = 0.0
    """From the latest opening of the camera to its first frame."""
    stored_count: int = 0
    eviction_stage: str = EVICTION_STAGES[0]
    faults: dict[str, str] = msgspec.field(default_factory=dict)
    """Messages by component."""


def write_runtime_file(board: Board, name: str, data: bytes) -> None:
    """Errors are ignored: capture must continue without the runtime directory."""
    with suppress(OSError):
        board.runtime_directory.mkdir(parents=True, exist_ok=True)
        temporary_path = board.runtime_directory / f".{name}"
        temporary_path.write_bytes(data)
        temporary_path.replace(board.runtime_directory / name)


def write_status(board: Board, status: DaemonStatus) -> None:
    write_runtime_file(board, _STATUS_FILE, msgspec.json.encode(status))


def read_status(board: Board) -> DaemonStatus | None:
    with suppress(OSError, msgspec.DecodeError):
        data = (board.runtime_directory / _STATUS_FILE).read_bytes()
        return msgspec.json.decode(data, type=DaemonStatus)
    return None


def is_daemon_running(board: Board, status: DaemonStatus | None) -> bool:
    if status is None or status.state == "stopped":
        return False
    return board.get_monotonic_s() - status.updated_at.monotonic_s < _STATUS_TIMEOUT_S


def build_report(board: Board, card_directory: Path, on_error: ErrorHandler) -> dict[str, Any]:
    """Return the object that `status --json` prints."""
    status = read_status(board)
    if status and Path(status.card_directory) != card_directory.absolute():
        status = None
    faults = list(status.faults.values()) if status else []
    try:
        card = Card(card_directory)
    except InputError as error:
        if status is None:
            raise
        card = None
        faults.append(format_error(error))
    if card:
        corrupt_paths = card.get_pending_path("track").parent.glob(f"*{CORRUPT_SUFFIX}")
        faults += [f"{path}: a damaged track was not identified" for path in sorted(corrupt_paths)]
    records = card.read_track_records(on_error) if card else ()
    track_counts = Counter(record.label for record in records)
    runs = [run for run in read_runs(card_directory) if run] if card else []
    hours: dict[str, float] = {}
    for run in runs:
        for interval in compute_intervals(run):
            hours[interval.state] = hours.get(interval.state, 0) + interval.duration_s / 3600
    is_running = is_daemon_running(board, status)
    ended_runs = runs[:-1] if is_running else runs
    return {
        "running": is_running,
        "state": status.state if status and is_running else "stopped",
        "tracks": dict(track_counts.most_common()),
        "waiting": len(card.list_pending_files()) if card else 0,
        "buffered_frames": status.buffered_frame_count if status else 0,
        "shed_frames": status.shed_frame_count if status else 0,
        "longest_gap_s": status.max_capture_gap_s if status else None,
        "dropped": card.count_drops() if card else Counter(),
        "effort_h": round(sum(hours.get(state, 0) for state in EFFORT_STATES), 3),
        "hours": {state: round(duration_h, 3) for state, duration_h in hours.items()},
        "runs": len(runs),
        "cut_short": sum(run[-1].state != "stopped" for run in ended_runs),
        "clock_trusted": runs[-1][-1].at.trusted if runs else None,
        "free_mb": shutil.disk_usage(card_directory).free // 10**6 if card else 0,
        "given_up": status.eviction_stage if status else EVICTION_STAGES[0],
        "problems": faults,
        "notes": [entry.note for run in runs for entry in run if entry.note][-5:],
    }
