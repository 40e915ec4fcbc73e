"""Keep the names up to date while a project is reviewed.

The work runs in another process: a thread would hold the GIL while the pages are served.
"""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

from apetrap.console import configure_logging
from apetrap.errors import InputError, format_error
from apetrap_camp.errors import report_errors
from apetrap_camp.identification.naming import update_names
from apetrap_camp.project.database import open_project

logger = logging.getLogger(__name__)

_START_TIMEOUT_S = 8.0
_EXIT_TIMEOUT_S = 10.0
_EMBEDDING_TIMEOUT_S = 30.0
"""While more tracks remain to be embedded, the names are updated this often."""


class BackgroundNamer:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, Lock()

    def request_refresh(self) -> None:
        """Return at once. Requests that arrive during a refresh cause one more refresh."""
        self.send_request(is_refresh=True)

    def send_request(self, is_refresh: bool) -> None:
        """False asks the worker to exit when it is idle. Review continues if it has died."""
        with self._lock, suppress(OSError):
            self._connection.send(is_refresh)


@contextmanager
def name_in_background(project_directory: Path) -> Iterator[BackgroundNamer]:
    """Wait briefly for a first refresh on entry, and for the requested ones on exit."""
    context = multiprocessing.get_context("spawn")
    connection, worker_connection = context.Pipe()
    worker = context.Process(target=_run_worker, args=(project_directory, worker_connection))
    worker.start()
    worker_connection.close()
    namer = BackgroundNamer(connection)
    try:
        connection.poll(_START_TIMEOUT_S)
        yield namer
    finally:
        try:
            namer.send_request(is_refresh=False)
            worker.join(_EXIT_TIMEOUT_S)
        finally:
            connection.close()
            worker.kill()


def _run_worker(project_directory: Path, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging()
    if sys.platform != "win32":
        os.nice(10)
    requests, log_once = SimpleQueue[bool](), cache(logger.warning)
    Thread(target=_receive_requests, args=(connection, requests), daemon=True).start()

    def log_error(error: InputError | OSError) -> None:
        log_once(f"Failed: {format_error(error)}")

    with open_project(project_directory) as project:

        def refresh_names() -> bool:
            with report_errors(project_directory, log_error):
                return update_names(project, log_error, _EMBEDDING_TIMEOUT_S)
            return True

        is_finished, is_running = refresh_names(), True
        connection.send(None)
        while is_running:
            received = [requests.get() for _ in range(max(requests.qsize(), is_finished))]
            is_running = all(received)
            if any(received) or is_running:
                is_finished = refresh_names()


def _receive_requests(connection: Connection, requests: SimpleQueue[bool]) -> None:
    with suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv())
    os._exit(0)  # the review server was killed; SQLite rolls back an open transaction
