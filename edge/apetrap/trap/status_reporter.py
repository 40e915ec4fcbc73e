"""Update the uptime log, the status file and systemd's watchdog, with few writes to the card."""

import logging
import os
import socket
from collections import deque
from contextlib import suppress

from apetrap.console import format_count
from apetrap.errors import InputError, format_error
from apetrap.storage.record import Timestamp
from apetrap.storage.uptime import (
    EFFORT_STATES,
    TrapState,
    UptimeEntry,
    append_entries,
    get_next_run_number,
)
from apetrap.trap.board import Board, compute_clock_jump_s
from apetrap.trap.face_worker import FaceWorker
from apetrap.trap.status import DaemonStatus, write_status
from apetrap.trap.track_worker import TrackWorker

logger = logging.getLogger(__name__)

_STATUS_INTERVAL_S = 2.0
_FLUSH_INTERVAL_S = 300.0  # the most survey effort that a power cut can leave unlogged
_RETRY_INTERVAL_S = 10.0
_WORKER_TIMEOUT_S = 600.0


class _ProgressMonitor:
    """Detects a worker that has input but makes no progress."""

    def __init__(self, now_s: float) -> None:
        self._progress_count, self._progress_s = 0, now_s

    def is_progressing(self, now_s: float, progress_count: int, is_idle: bool) -> bool:
        if is_idle or progress_count != self._progress_count:
            self._progress_count, self._progress_s = progress_count, now_s
        return now_s - self._progress_s < _WORKER_TIMEOUT_S


class StatusReporter:
    def __init__(
        self, board: Board, face_worker: FaceWorker, worker: TrackWorker, status: DaemonStatus
    ) -> None:
        self._board, self._worker, self._queue, self.status = board, worker, worker.queue, status
        self._face_worker, self._logged_shed_count = face_worker, 0
        self.run_number: int | None = None
        self._buffered_entries: deque[UptimeEntry] = deque(maxlen=5000)
        self._logged_state: TrapState | None = None
        self._next_flush_s = self._next_status_s = 0.0
        self._face_monitor = _ProgressMonitor(board.get_monotonic_s())
        self._track_monitor = _ProgressMonitor(board.get_monotonic_s())
        self._log_error: str | None = None

    def set_fault(self, component: str, message: str | None) -> None:
        """Set the fault of `component`, or clear it if `message` is None."""
        if message != self.status.faults.get(component):
            self.status.faults.pop(component, None)
            if message:
                self.status.faults[component] = message
                logger.warning(f"Problem: {message}")

    def get_timestamp(self) -> Timestamp:
        """Extrapolate from the last update, because Board.get_timestamp reads the RTC."""
        updated_at = self.status.updated_at
        return updated_at.add_seconds(self._board.get_monotonic_s() - updated_at.monotonic_s)

    def report_state(self, state: TrapState, note: str = "") -> bool:
        """Call for every frame and idle step. Return True if the wall clock has jumped."""
        now_s, status = self._board.get_monotonic_s(), self.status
        if now_s < self._next_status_s and state == status.state and not note:
            return False
        self._next_status_s, now = now_s + _STATUS_INTERVAL_S, self._board.get_timestamp()
        if jump_s := compute_clock_jump_s(status.updated_at, now):
            note = f"the clock jumped by {jump_s:+.0f} s"
            self.set_fault("clock", None if now.trusted else note)
        logged_state: TrapState = "card_fault" if self._card_error and state != "stopped" else state
        is_flush_due = now_s >= self._next_flush_s
        if is_flush_due or note or logged_state != self._logged_state:
            note = note or self._create_shedding_note()
            entry = UptimeEntry(now, logged_state, status.trap_name, self._queue.pop_drops(), note)
            self._buffered_entries.append(entry)
            # PIR transitions are frequent, so they stay buffered until the periodic flush.
            is_pir_transition = {logged_state, self._logged_state} == set(EFFORT_STATES)
            if is_flush_due or not is_pir_transition:
                self._flush_entries(now_s)
            self._logged_state = logged_state

        status.state, status.updated_at = state, now
        self._read_workers()
        write_status(self._board, status)
        if self._are_workers_progressing(now_s):
            notify_systemd(
                f"WATCHDOG=1\nSTATUS={logged_state}, {status.stored_count} tracks stored"
            )
        return bool(jump_s)

    @property
    def _card_error(self) -> str | None:
        return self._queue.card_error or self._log_error

    def _flush_entries(self, now_s: float) -> None:
        try:
            card_directory = self._queue.open_card().directory
            self.run_number = self.run_number or get_next_run_number(card_directory)
            run_id = f"{self.run_number:06d}-{self.status.started_at.boot_id[:8]}"
            append_entries(card_directory, run_id, list(self._buffered_entries))
        except (InputError, OSError) as error:
            self._log_error, self._next_flush_s = format_error(error), now_s + _RETRY_INTERVAL_S
        else:
            self._buffered_entries.clear()
            self._log_error, self._next_flush_s = None, now_s + _FLUSH_INTERVAL_S

    def _create_shedding_note(self) -> str:
        """The status file does not survive a reboot, so the uptime log records overload too."""
        previous_count = self._logged_shed_count
        self._logged_shed_count = self._face_worker.buffer.shed_count
        count = self._logged_shed_count - previous_count
        return f"{format_count(count, 'frame')} shed under overload" if count else ""

    def _read_workers(self) -> None:
        status, buffer = self.status, self._face_worker.buffer
        status.buffered_frame_count, status.shed_frame_count = buffer.entry_count, buffer.shed_count
        status.stored_count = self._worker.stored_count
        status.eviction_stage = self._worker.eviction_stage
        self.set_fault("card", self._card_error)
        self.set_fault("face tracking", self._face_worker.guard.fault)
        self.set_fault("identification", self._worker.guard.fault)

    def _are_workers_progressing(self, now_s: float) -> bool:
        faces, tracks = self._face_worker, self._worker
        return self._face_monitor.is_progressing(
            now_s, faces.progress_count, faces.buffer.is_idle
        ) & self._track_monitor.is_progressing(now_s, tracks.progress_count, not tracks.queue.size)


def notify_systemd(message: str) -> None:
    """Send an sd_notify datagram, if running as a service."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.setblocking(False)
            client.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
