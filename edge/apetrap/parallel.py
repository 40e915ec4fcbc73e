"""An ordered, bounded map over a thread pool."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from apetrap.console import track_progress
from apetrap.errors import ErrorHandler, InputError, attribute_errors_to

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Bounds memory: each thread may hold a decoded full-size image.
_MAX_THREADS = 8


def get_cpu_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], label: str, on_error: ErrorHandler
) -> Iterator[tuple[_Item, _Result]]:
    """Yield (item, result) in input order. An item that raises goes to `on_error` instead."""
    # Threads are sufficient: OpenCV and ONNX Runtime release the GIL.
    thread_count = min(get_cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as pool, track_progress(label, len(items)) as progress:
        submissions = ((item, pool.submit(function, item)) for item in items)
        pending = deque(islice(submissions, 2 * thread_count))
        while pending:
            item, future = pending.popleft()
            pending.extend(islice(submissions, 1))
            try:
                with attribute_errors_to(item):
                    result = future.result()
            except (InputError, OSError) as error:
                on_error(error)
            else:
                yield item, result
            progress.update()
