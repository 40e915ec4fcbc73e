"""Association indices. The sampling period is an event, and those in one event are associated."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from apetrap_camp.census.events import Event


class Association(NamedTuple):
    first_name: str
    second_name: str
    shared_event_count: int
    first_event_count: int
    second_event_count: int

    @property
    def simple_ratio_index(self) -> float:
        """The events with both, over the events with either."""
        total = self.first_event_count + self.second_event_count
        return self.shared_event_count / (total - self.shared_event_count)

    @property
    def half_weight_index(self) -> float:
        return 2 * self.shared_event_count / (self.first_event_count + self.second_event_count)


def compute_associations(events: Iterable[Event]) -> list[Association]:
    """Return the pairs that shared an event, the most frequent first."""
    event_counts, pair_counts = Counter[str](), Counter[tuple[str, str]]()
    for event in events:
        event_counts.update(names := sorted(event.by_individual))
        pair_counts.update(combinations(names, 2))
    return [
        Association(first, second, count, event_counts[first], event_counts[second])
        for (first, second), count in pair_counts.most_common()
    ]
