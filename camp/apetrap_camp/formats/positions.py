"""Exported coordinates. By default they are obscured, to protect the apes from poachers.

Positions rounded one by one would show where the grid lines cross the study area, and the metric
layout that secr needs would then locate every trap. So a default export depends only on the traps'
offsets from the earliest deployment, and on that deployment's position in whole degrees. Later
seasons do not change which deployment that is.
"""

import math
from typing import NamedTuple

from apetrap_camp.census.effort import Effort, PlaceEffort

ROUNDING_DEG = 1
ROUNDING_NOTE = (
    "To protect the animals, the whole study area has one position, rounded to a whole degree."
)
_METRES_PER_DEGREE = 111_700  # an upper bound
_UNCERTAINTY_STEP_M = 10_000


class PublicPositions(NamedTuple):
    positions_deg: dict[str, tuple[float, float]]
    """Latitude and longitude by place."""
    uncertainty_m: int | None


class Grid(NamedTuple):
    positions_m: dict[str, tuple[int, int]]
    description: str


def get_public_positions(effort: Effort, is_exact: bool) -> PublicPositions:
    if is_exact:
        return PublicPositions(_get_exact_positions(effort), None)
    centre, positions = _translate_to_centre(effort)
    radius_deg = max(math.dist(centre, position) for position in positions.values())
    bound_m = (radius_deg + ROUNDING_DEG / math.sqrt(2)) * _METRES_PER_DEGREE
    uncertainty_m = math.ceil(bound_m / _UNCERTAINTY_STEP_M) * _UNCERTAINTY_STEP_M
    return PublicPositions(dict.fromkeys(positions, centre), uncertainty_m)


def project_places(effort: Effort, is_exact: bool) -> Grid:
    """Project to metres. Unless `is_exact`, distances are preserved but the origin is withheld."""
    from pyproj import Proj

    if is_exact:
        positions = _get_exact_positions(effort)
        latitude, longitude = next(iter(positions.values()))
        zone = int((longitude + 180) // 6) % 60 + 1
        projection = Proj(proj="utm", zone=zone, south=latitude < 0, ellps="WGS84")
        description = f"x and y are exact metres in UTM zone {zone}{'NS'[latitude < 0]} (WGS 84)"
    else:
        # At the true latitude, the length of a degree of longitude would reveal that latitude.
        (latitude, longitude), positions = _translate_to_centre(effort)
        projection = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")
        description = "x and y are metres east and north of the first place, which is not given"
    projected = {place: projection(*position[::-1]) for place, position in positions.items()}
    return Grid({place: (round(x), round(y)) for place, (x, y) in projected.items()}, description)


def _get_exact_positions(effort: Effort) -> dict[str, tuple[float, float]]:
    return {
        name: (round(place.latitude, 7), round(place.longitude, 7))
        for name, place in effort.places.items()
    }


def _translate_to_centre(
    effort: Effort,
) -> tuple[tuple[float, float], dict[str, tuple[float, float]]]:
    """Return the public position, and the places moved so that the earliest is at it."""

    def get_start_s(place: PlaceEffort) -> float:
        return min(row.span_s[0] for row in place.deployments)

    first = min(effort.places.values(), key=get_start_s)
    latitude, longitude = float(round(first.latitude)), float(round(first.longitude))
    return (latitude, longitude), {
        name: (
            latitude + round(place.latitude - first.latitude, 7),
            longitude + round(place.longitude - first.longitude, 7),
        )
        for name, place in effort.places.items()
    }
