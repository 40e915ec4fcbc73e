"""Process a batch's sources serially, in a process pool or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

from apetrap.console import track_progress
from apetrap.errors import InputError
from apetrap.identity.bundle import read_bundle
from apetrap.parallel import get_cpu_count
from apetrap.pipeline.batch.config import BatchConfig
from apetrap.pipeline.batch.plan import SourceJob
from apetrap.pipeline.batch.processor import (
    ProgressCallback,
    SourceProcessor,
    SourceResult,
    store_failure,
)
from apetrap.pipeline.models import Models
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card

# Starting a worker costs as much as processing a short clip. `run --help` quotes this value.
_SOURCES_PER_WORKER = 5
_CONNECT_TIMEOUT_S = 10
_ISOLATED_ATTEMPTS = 2
_MAX_WORKERS = 61 if sys.platform == "win32" else 256  # Windows waits on at most 63 handles.


def process_jobs(
    config: BatchConfig, jobs: Sequence[SourceJob], worker_count: int | None, scheduler: str | None
) -> Iterator[SourceResult]:
    """Yield one result per job, in order."""
    default_count = min(len(jobs) // _SOURCES_PER_WORKER, get_cpu_count())
    worker_count = min(worker_count or default_count, len(jobs), _MAX_WORKERS)
    with track_progress("files", sum(len(job.paths) for job in jobs)) as progress:

        def show_position(video: VideoReader) -> None:
            progress.set_postfix_str(f"{video.path.name} at {video.duration_s:.0f} s", False)
            progress.update(0)

        if scheduler:
            config = replace(config, working_directory=Path.cwd())
            results = _process_on_cluster(config, jobs, scheduler)
        elif worker_count > 1:
            results = _process_with_retries(config, jobs, worker_count)
        else:
            results = (_process_job(config, job, show_position) for job in jobs)
        for result in results:
            yield result
            progress.set_postfix_str("", False)
            progress.update(len(result.files))


@lru_cache(maxsize=1)
def load_resources(config: BatchConfig) -> tuple[Card, Models]:
    root = config.working_directory
    bundle = read_bundle(root / config.bundle_path) if config.bundle_path else None
    return Card.open_or_create(root / config.card_directory), Models.from_bundle(bundle)


def _process_job(
    config: BatchConfig, job: SourceJob, on_progress: ProgressCallback | None = None
) -> SourceResult:
    """Idempotent, so a job can be resubmitted after its worker dies."""
    return SourceProcessor(config, *load_resources(config), job).process_source(on_progress)


def _process_with_retries(
    config: BatchConfig, jobs: Sequence[SourceJob], worker_count: int
) -> Iterator[SourceResult]:
    pending = deque(jobs)
    while pending:
        for result in _process_in_pool(config, list(pending), worker_count):
            pending.popleft()
            yield result
        if pending:
            # Retry in isolation, to distinguish a decoder crash from a killed worker.
            job = pending.popleft()
            attempts = (_process_in_pool(config, [job], 1) for _ in range(_ISOLATED_ATTEMPTS))
            yield next(chain.from_iterable(attempts), None) or _store_crash(config, job)


def _process_in_pool(
    config: BatchConfig, jobs: Sequence[SourceJob], worker_count: int
) -> Iterator[SourceResult]:
    """Stop early, without an error, if a worker dies."""
    existing_children = set(multiprocessing.active_children())
    with ProcessPoolExecutor(min(worker_count, len(jobs)), initializer=_initialise_worker) as pool:
        try:
            yield from pool.map(_process_job, [config] * len(jobs), jobs)
        except BrokenProcessPool:
            return
        except BaseException:  # on Ctrl-C, do not wait for the running jobs
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.terminate()
            raise


def _process_on_cluster(
    config: BatchConfig, jobs: Sequence[SourceJob], address: str
) -> Iterator[SourceResult]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot connect to a Dask scheduler") from error
    with client:
        if not client.nthreads():
            raise InputError(f"{address}: the scheduler has no workers")
        card = config.card_directory
        if not all(client.run(Path.is_dir, config.working_directory / card).values()):
            raise InputError(f"{card}: not accessible to every worker; use a shared drive")
        futures = client.map(_process_job, [config] * len(jobs), jobs, pure=False)
        for job, future in zip(jobs, futures, strict=True):
            try:
                yield future.result()
            except KilledWorker:
                yield _store_crash(config, job)


def _initialise_worker() -> None:
    """Leave SIGINT to the parent process, and exit when the parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _store_crash(config: BatchConfig, job: SourceJob) -> SourceResult:
    cause = "its worker died on every attempt; check free memory"
    return store_failure(load_resources(config)[0], job, cause)
