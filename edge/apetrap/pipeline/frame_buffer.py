"""A bounded buffer of frames that wait for the face stage, and its load shedding."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

_Item = TypeVar("_Item")

MAX_BUFFER_BYTES = 24_000_000
MAX_BUFFER_FRAMES = 400
# The face tracker cannot link the detections of a walking ape across a longer interval.
_MAX_THINNED_INTERVAL_S = 0.32
# A burst is a run of consecutive frames that is long enough to confirm a face track.
_BURST_DURATION_S = 1.5
_MAX_BURST_INTERVAL_S = 0.5


@dataclass(frozen=True, eq=False)
class BufferEntry(Generic[_Item]):
    item: _Item
    time_s: float
    size_bytes: int = 0
    score: float = 0.0  # Among equally spaced frames, the lowest score is shed first.
    target_ids: frozenset[int] = frozenset()
    is_scan: bool = False  # Shed only with its burst.


class FrameBuffer(Generic[_Item]):
    """A FIFO queue for one producer, which never blocks, and one consumer.

    Over its limits, it first thins the frames evenly in time, then sheds whole bursts evenly in
    time. Each target's best burst is shed last. The newest entry is never shed.
    """

    def __init__(self) -> None:
        self._entries: list[BufferEntry[_Item]] = []
        self._condition = threading.Condition()
        self._is_consumer_busy = self._is_closed = False
        self.size_bytes = self.shed_count = 0

    @property
    def entry_count(self) -> int:
        return len(self._entries)

    @property
    def is_idle(self) -> bool:
        """Whether the consumer has finished every entry."""
        with self._condition:
            return not (self._entries or self._is_consumer_busy)

    def put_entry(self, entry: BufferEntry[_Item]) -> None:
        with self._condition:
            entries = self._entries
            entries.append(entry)
            self.size_bytes += entry.size_bytes
            while len(entries) > 1 and (
                self.size_bytes > MAX_BUFFER_BYTES or len(entries) > MAX_BUFFER_FRAMES
            ):
                self._shed_entries(_select_frame(entries) or _select_burst(entries))
            self._condition.notify_all()

    def take_item(self) -> _Item | None:
        """Mark the previous item as finished and wait for the next. Return None once closed."""
        with self._condition:
            self._is_consumer_busy = False
            self._condition.notify_all()
            self._condition.wait_for(lambda: self._entries or self._is_closed)
            if self._is_closed:
                return None
            entry, self._is_consumer_busy = self._entries.pop(0), True
            self.size_bytes -= entry.size_bytes
            return entry.item

    def wait_until_idle(self, timeout_s: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.is_idle or self._is_closed, timeout_s)

    def close(self) -> None:
        """Shed the remaining entries."""
        with self._condition:
            self._shed_entries(slice(None))
            self._is_closed = True
            self._condition.notify_all()

    def _shed_entries(self, indices: slice) -> None:
        sizes_bytes = [entry.size_bytes for entry in self._entries[indices] if entry.size_bytes]
        self.size_bytes -= sum(sizes_bytes)
        self.shed_count += len(sizes_bytes)
        del self._entries[indices]


def _select_frame(entries: Sequence[BufferEntry[_Item]]) -> slice | None:
    """Select the frame with the lowest product of its score and the interval it would leave."""
    min_cost, selection = math.inf, None
    for index in range(1, len(entries) - 1):
        entry, interval_s = entries[index], entries[index + 1].time_s - entries[index - 1].time_s
        cost = interval_s * entry.score
        if interval_s <= _MAX_THINNED_INTERVAL_S and cost < min_cost and not entry.is_scan:
            min_cost, selection = cost, slice(index, index + 1)
    return selection


def _select_burst(entries: Sequence[BufferEntry[_Item]]) -> slice:
    """Select a burst by the same product. The last burst is incomplete, and is no candidate."""
    starts, burst_scores = [0], defaultdict[int, dict[int, float]](lambda: defaultdict(float))
    for index, entry in enumerate(entries):
        has_new_target = not entry.target_ids <= burst_scores.keys()
        max_duration_s = _BURST_DURATION_S / 3 if has_new_target else _BURST_DURATION_S
        if (
            entry.time_s - entries[max(index - 1, 0)].time_s > _MAX_BURST_INTERVAL_S
            or entry.time_s - entries[starts[-1]].time_s > max_duration_s
        ):
            starts.append(index)
        for target_id in entry.target_ids:
            burst_scores[target_id][starts[-1]] += entry.score
    best_starts = {max(scores, key=scores.__getitem__) for scores in burst_scores.values()}

    def compute_cost(burst: slice) -> tuple[bool, float]:
        interval_s = entries[burst.stop].time_s - entries[max(burst.start - 1, 0)].time_s
        return burst.start in best_starts, interval_s * sum(entry.score for entry in entries[burst])

    return min(map(slice, starts, starts[1:]), key=compute_cost, default=slice(0, 1))
