"""Set operations on time spans. A `Spans` list is sorted, and its spans are disjoint."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

type Span = tuple[float, float]
"""A half-open range of Unix times."""
type Spans = list[Span]


def merge_spans(spans: Iterable[Span]) -> Spans:
    """Return the union of `spans`, which may overlap and be in any order."""
    merged: Spans = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_s)
        elif start_s < end_s:
            merged.append((start_s, end_s))
    return merged


def intersect_spans(first: Spans, second: Spans) -> Spans:
    intersection = []
    for start_s, end_s in first:
        index = bisect_right(second, start_s, key=itemgetter(1))
        while index < len(second) and second[index][0] < end_s:
            intersection.append((max(start_s, second[index][0]), min(end_s, second[index][1])))
            index += 1
    return intersection


def subtract_spans(spans: Spans, removed: Spans) -> Spans:
    bounds_s = [-math.inf, *(bound_s for span in removed for bound_s in span), math.inf]
    return intersect_spans(spans, list(zip(bounds_s[::2], bounds_s[1::2], strict=True)))


def overlaps_any(spans: Spans, start_s: float, end_s: float) -> bool:
    """`start_s` may equal `end_s`, to test one instant."""
    index = bisect_right(spans, start_s, key=itemgetter(1))
    return index < len(spans) and spans[index][0] <= end_s


def sum_hours(spans: Spans) -> float:
    return sum(end_s - start_s for start_s, end_s in spans) / 3600
