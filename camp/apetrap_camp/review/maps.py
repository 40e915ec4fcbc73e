"""The geometry of the map of places. It has no background, so it needs no network."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from apetrap_camp.census.effort import PlaceEffort

WIDTH_PX, HEIGHT_PX = 640, 420
_MARGIN_X_PX, _MARGIN_Y_PX = 70, 34
_FOOTER_PX = 50
"""Below the lowest marker, for its label and the scale bar."""
_MIN_RADIUS_PX, _MAX_RADIUS_PX = 4.0, 22.0
_MIN_EXTENT_KM = 0.5
_KM_PER_DEGREE = 111.2


class Marker(NamedTuple):
    place: str
    x_px: float
    y_px: float
    radius_px: float
    track_count: int
    effort_days: float


class PlaceMap(NamedTuple):
    markers: list[Marker]
    scale_km: float
    scale_px: float
    size_px: tuple[int, int] = WIDTH_PX, HEIGHT_PX


def compute_map(
    places: Mapping[str, PlaceEffort], track_counts: Mapping[str, int]
) -> PlaceMap | None:
    """Project equirectangularly, north up. A marker's area grows with its track count."""
    if not places:
        return None
    ys_km = [-place.latitude * _KM_PER_DEGREE for place in places.values()]
    km_per_degree_east = _KM_PER_DEGREE * math.cos(math.radians(ys_km[0] / _KM_PER_DEGREE))
    xs_km = [place.longitude * km_per_degree_east for place in places.values()]
    px_per_km = min(
        (WIDTH_PX - 2 * _MARGIN_X_PX) / max(max(xs_km) - min(xs_km), _MIN_EXTENT_KM),
        (HEIGHT_PX - _FOOTER_PX - 2 * _MARGIN_Y_PX) / max(max(ys_km) - min(ys_km), _MIN_EXTENT_KM),
    )
    centre_x_km, centre_y_km = ((max(axis) + min(axis)) / 2 for axis in (xs_km, ys_km))
    max_count, markers = max([1, *track_counts.values()]), []
    for (name, place), x_km, y_km in zip(places.items(), xs_km, ys_km, strict=True):
        track_count = track_counts.get(name, 0)
        radius_px = max(_MAX_RADIUS_PX * math.sqrt(track_count / max_count), _MIN_RADIUS_PX)
        x_px = WIDTH_PX / 2 + (x_km - centre_x_km) * px_per_km
        y_px = (HEIGHT_PX - _FOOTER_PX) / 2 + (y_km - centre_y_km) * px_per_km
        markers.append(Marker(name, x_px, y_px, radius_px, track_count, place.uptime_h / 24))
    max_scale_km = WIDTH_PX / 4 / px_per_km
    magnitude = 10 ** math.floor(math.log10(max_scale_km))
    scale_km = max(step * magnitude for step in (1, 2, 5) if step * magnitude <= max_scale_km)
    # Large markers are drawn first, so that small ones stay visible.
    markers.sort(key=lambda marker: -marker.radius_px)
    return PlaceMap(markers, scale_km, scale_km * px_per_km)
