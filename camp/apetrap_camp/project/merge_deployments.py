"""Merge a source project's deployments into a target project."""

import logging
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from apetrap_camp.project import deployments, traps
from apetrap_camp.project.database import Project
from apetrap_camp.project.deployments import Deployment
from apetrap_camp.project.names import find_unused_name, get_name_key

logger = logging.getLogger(__name__)

_MAX_SAME_PLACE_DISTANCE_M = 100.0
"""Two teams' GPS readings of one tree differ by tens of metres under a canopy."""
_METRES_PER_DEGREE = 111_195.0
type _Position = tuple[str, float, float]


def merge_deployments(target: Project, source: Project, trap_ids: Mapping[int, int]) -> None:
    """Where two deployments of a trap overlap, keep the target's."""
    own = list(deployments.read_deployments(target).values())
    merged = own.copy()
    incoming = {
        trap_ids[trap_id]: list(rows.values())
        for trap_id, rows in deployments.read_deployments_by_trap(source).items()
    }
    # Deployments without a card in the source can only be matched by name.
    source_keys = set().union(*traps.read_trap_keys(source).values())
    target_keys = traps.read_trap_keys(target)
    for deployment in deployments.read_deployments(source).values():
        if (key := get_name_key(deployment.trap)) in source_keys:
            continue
        matching_ids = [trap_id for trap_id, keys in target_keys.items() if key in keys]
        for trap_id in matching_ids:
            incoming.setdefault(trap_id, []).append(deployment)
        same_trap = (row for row in merged if get_name_key(row.trap) == key)
        if not (matching_ids or any(map(deployment.overlaps_in_time, same_trap))):
            merged.append(deployment)
    labels = target.fetch_mapping("SELECT id, label FROM traps")
    existing = deployments.read_deployments_by_trap(target)
    for trap_id, candidates in incoming.items():
        accepted = list(existing[trap_id].values())
        for candidate in candidates:
            if not any(map(candidate.overlaps_in_time, accepted)):
                accepted.append(candidate)
        if len(accepted) > len(existing[trap_id]):
            # Rows under a label shadow rows under a directory name, so relabel the target's too.
            relabelled = (replace(row, trap=labels[trap_id]) for row in accepted)
            merged += [row for row in relabelled if row not in merged]
    own_positions = set(map(_get_position, own))
    places = _resolve_places(
        [row for row in merged if _get_position(row) not in own_positions], own
    )
    for index, row in enumerate(merged):
        if place := places.get(_get_position(row)):
            merged[index] = replace(
                row, place=place.place, latitude=place.latitude, longitude=place.longitude
            )
    deployments.replace_deployments(target, merged)


def _resolve_places(
    incoming: Collection[Deployment], own: Collection[Deployment]
) -> dict[_Position, Deployment]:
    """Return, by each incoming position, a deployment with the name and position that it gets."""
    own_places = {get_name_key(row.place): row for row in own}
    incoming_places = {_get_position(row): row for row in incoming}
    used_keys, places = {*own_places, *(get_name_key(row.place) for row in incoming)}, {}
    for position, row in incoming_places.items():
        name = row.place
        # An earlier merge, in either direction, may have added a suffix to the name.
        namesakes = [
            place
            for key, place in own_places.items()
            if _remove_suffix(key) == _remove_suffix(get_name_key(name))
            and _compute_distance_m(place, row) <= _MAX_SAME_PLACE_DISTANCE_M
        ]
        if namesakes:
            row = min(namesakes, key=partial(_compute_distance_m, row))
        elif namesake := own_places.get(get_name_key(name)):
            new_name = find_unused_name(
                _remove_suffix(name), lambda text: get_name_key(text) in used_keys
            )
            used_keys.add(get_name_key(new_name))
            own_places[get_name_key(new_name)] = row = replace(row, place=new_name)
            distance_m = _compute_distance_m(namesake, row)
            logger.warning(
                f"Both projects have a place named {name}, {distance_m:,.0f} m apart."
                f" The imported one is {new_name}"
            )
        places[position] = row
    return places


def _get_position(row: Deployment) -> _Position:
    return row.place, row.latitude, row.longitude


def _remove_suffix(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name)


def _compute_distance_m(first: Deployment, second: Deployment) -> float:
    east_deg = math.remainder(first.longitude - second.longitude, 360)
    east_deg *= math.cos(math.radians(first.latitude))
    return _METRES_PER_DEGREE * math.hypot(east_deg, first.latitude - second.latitude)
