"""Check deployments against each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from apetrap.errors import InputError
from apetrap_camp.project.deployments import Deployment
from apetrap_camp.project.names import get_name_key

MAX_DEPLOYMENTS = 5_000
_POSITION_TOLERANCE_DEG = 0.002


def check_deployments(
    deployments: Sequence[Deployment], row_names: Sequence[str] = ()
) -> list[Deployment]:
    """Return them with unified place names and trimmed ends. Errors use `row_names`."""
    if len(deployments) > MAX_DEPLOYMENTS:
        raise InputError(
            f"{len(deployments):,} deployments exceed the limit of {MAX_DEPLOYMENTS:,}"
        )
    rows = list(deployments)
    names = row_names or [f"{row.trap} from {row.start}" for row in rows]
    _unify_places(rows, names)
    _resolve_overlaps(rows, names)
    return rows


def _unify_places(rows: list[Deployment], names: Sequence[str]) -> None:
    """Give each place the spelling of its first row, and require a single position for it."""
    first_indices: dict[str, int] = {}
    for index, row in enumerate(rows):
        first = rows[first_index := first_indices.setdefault(get_name_key(row.place), index)]
        distance_deg = max(abs(first.latitude - row.latitude), abs(first.longitude - row.longitude))
        if distance_deg > _POSITION_TOLERANCE_DEG:
            raise InputError(
                f"{names[first_index]} and {names[index]} give different positions for"
                f" {row.place}; use a separate name for each"
            )
        rows[index] = replace(row, place=first.place)


def _resolve_overlaps(rows: list[Deployment], names: Sequence[str]) -> None:
    """Trim a trap's row that ends on the day when its next row at the same place starts."""
    indices_by_trap = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_trap[get_name_key(row.trap)].append(index)
    for indices in indices_by_trap.values():
        for index, next_index in pairwise(sorted(indices, key=lambda key: rows[key].span_s)):
            row, next_row = rows[index], rows[next_index]
            if not row.overlaps_in_time(next_row):
                continue
            is_same_day = row.end and row.end[:10] == next_row.start[:10] != row.start[:10]
            if not (is_same_day and row.place == next_row.place):
                raise InputError(
                    f"{names[index]} and {names[next_index]} overlap for {row.trap};"
                    " on the day of a move, give the times too"
                )
            end = datetime.fromisoformat(next_row.start) - timedelta(seconds=1)
            rows[index] = replace(row, end=end.isoformat(" "))
