"""Match a sheet's headings to deployment fields, and turn each row into those fields."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from apetrap.errors import InputError
from apetrap_camp.deployments.parsing import DateOrder, get_hemisphere
from apetrap_camp.project.names import get_name_key
from apetrap_export.tables import MISSING_VALUES

logger = logging.getLogger(__name__)

_START = (
    "(deployment|sampling)?(start|begin)|from|deployed|deploy(ment)?|set(up)?|install(ed|ation)"
)
_END = "(deployment|sampling)?end|to|until|collect(ed|ion)|retriev(ed|al)|remov(ed|al)|pickup"
_OUTAGE = r"(?:problem|outage)(\d*)(?:(from|start)|to|end)(?:date)?(\d*)"
# Each role's patterns are in order of precedence. They match a heading without its punctuation.
_PATTERNS = {
    "trap": ("trap(name|id)?", "camera(trap)?name", "camera(trap)?|cam", "cam(era)?(trap)?id"),
    "deployment": ("deployment(id|name)",),
    "place": (
        "place(name)?",
        "station(name)?",
        "(location|site)(name)?",
        "(station|location|site)id",
    ),
    "latitude": ("(gps)?lat(itude)?",),
    "longitude": ("(gps)?(lon|long|lng|longitude)",),
    "hemisphere": ("ns|ew|sn|we|hemisphere|(lat|lon|long)(itude)?(hem(i|isphere)?|ref|dir|ns|ew)",),
    "x": ("(utm)?(x|easting)",),
    "y": ("(utm)?(y|northing)",),
    "crs": ("crs|epsg",),
    "start": (f"(date(time|of)?)?({_START})(date(time)?)?",),
    "end": (f"(date(time|of)?)?({_END})(date(time)?)?",),
    "start_time": (f"time(of)?({_START})|({_START})time",),
    "end_time": (f"time(of)?({_END})|({_END})time",),
    "time_zone": ("(site)?(timezone|tz)", "utcoffset", "zone"),
    "camera_time_zone": ("camera(clock)?(timezone|tz|utcoffset)",),
    "camera_follows_dst": ("camerafollowsdst",),
    "session": ("session", "season"),
    "outages": ("outages",),
    "outage": (_OUTAGE,),
}
_COORDINATE_NOISE = r"\b(decimal|deg(rees)?|dd|wgs|84|wgs84|[nsew]|north|south|east|west)\b"


class SheetOptions(NamedTuple):
    date_order: DateOrder | None = None
    time_zone: str | None = None
    crs: str | None = None


def is_header(cells: Sequence[str]) -> bool:
    return len({match[0] for match in map(_match_heading, cells) if match}) >= 4


class Columns:
    def __init__(
        self, header: list[str], rows: list[list[str]], options: SheetOptions, trap_keys: set[str]
    ) -> None:
        """`trap_keys`, the project's trap names, decide which column is the trap."""
        self._header, self._options = header, options
        matches: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for index, heading in enumerate(header):
            if match := _match_heading(heading):
                matches[match[0]].append((match[1], index))
        self._hemispheres = [index for _, index in matches.pop("hemisphere", [])]
        self._outages = self._pair_outages(index for _, index in matches.pop("outage", []))
        self._indices = {role: self._select_column(ranked) for role, ranked in matches.items()}
        for role in ("start", "end"):
            if role not in self._indices and f"{role}_time" in self._indices:
                self._indices[role] = self._indices.pop(f"{role}_time")
        self._check_required_roles()
        self._trap_indices = self._select_trap(sorted(matches["trap"]), rows, trap_keys)
        unused_roles = ("x", "y", "crs") if "latitude" in self._indices else ()
        for role in ("trap", "deployment", *unused_roles):
            self._indices.pop(role, None)

    def list_ignored_headings(self, rows: list[list[str]]) -> list[str]:
        used = {*self._indices.values(), *self._trap_indices, *self._hemispheres}
        used.update(index for pair in self._outages for index in pair)
        return [
            heading or f"column {index + 1}"
            for index, heading in enumerate(self._header)
            if index not in used and (heading or any(row[index] for row in rows))
        ]

    def get_date_order(self) -> DateOrder | None:
        """Read it from a heading such as "start (dd/mm/yyyy)"."""
        heading = self._header[self._indices["start"]].lower()
        match = re.search(r"\b([dmy])\1*[/.-]([dmy])\2*[/.-]([dmy])\3*\b", heading)
        orders: dict[str, DateOrder] = {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"}
        return orders.get("".join(match.groups())) if match else None

    def extract_fields(self, cells: list[str]) -> dict[str, str]:
        """Return the input of `parse_deployment`."""
        fields = {role: cells[index] for role, index in self._indices.items()}
        fields["trap"] = _join_cells(cells, self._trap_indices)
        fields["time_zone"] = fields.get("time_zone") or self._options.time_zone or ""
        for role in ("start", "end"):
            if re.search(r"\b(utc|gmt)\b(?! ?[+-])", self._get_heading(role), re.IGNORECASE):
                fields[f"{role}_is_utc"] = "yes"
        periods = (
            [
                cells[index] if cells[index].casefold() not in MISSING_VALUES else ""
                for index in pair
            ]
            for pair in self._outages
        )
        texts = (" to ".join(period) for period in periods if any(period))
        fields["outages"] = "; ".join(filter(None, (fields.get("outages"), *texts)))
        if "latitude" in fields:
            self._add_hemispheres(fields, cells)
        elif fields["x"] or fields["y"]:
            fields |= _convert_to_degrees(fields, fields.get("crs") or self._options.crs or "")
        return fields

    def _get_heading(self, role: str) -> str:
        return self._header[self._indices[role]] if role in self._indices else ""

    def _add_hemispheres(self, fields: dict[str, str], cells: list[str]) -> None:
        texts = [cells[index] for index in self._hemispheres if cells[index]]
        if invalid := [text for text in texts if not get_hemisphere(text)]:
            raise InputError(f"hemisphere '{invalid[0]}': not N, S, E or W")
        for role, letters in (("latitude", "NS"), ("longitude", "EW")):
            stated = {get_hemisphere(text) for text in texts} & set(letters)
            cell_letters = set(letters) & set(fields[role].upper())
            # "Degrees north" may be negative, so only a heading's S or W changes a value.
            if not (stated or cell_letters):
                stated = {get_hemisphere(self._get_heading(role))} & {letters[1]}
            if fields[role]:
                fields[role] += "".join(f" {letter}" for letter in stated - cell_letters)

    def _select_column(self, ranked: list[tuple[int, int]]) -> int:
        (rank, index), *others = sorted(ranked)
        if others and others[0][0] == rank:
            names = f"'{self._header[index]}' and '{self._header[others[0][1]]}'"
            raise InputError(f"the columns {names} mean the same; rename or delete one")
        return index

    def _pair_outages(self, indices: Iterable[int]) -> list[tuple[int, int]]:
        starts: dict[tuple[str, str], int] = {}
        ends: dict[tuple[str, str], int] = {}
        for index in indices:
            ((number, is_start, suffix),) = re.findall(_OUTAGE, _get_key(self._header[index]))
            (starts if is_start else ends)[number, suffix] = index
        for key in starts.keys() ^ ends.keys():
            heading = self._header[(starts | ends)[key]]
            raise InputError(f"the column '{heading}' needs both a 'from' and a 'to' column")
        return [(index, ends[key]) for key, index in starts.items()]

    def _check_required_roles(self) -> None:
        is_projected = "latitude" not in self._indices and {"x", "y"} <= self._indices.keys()
        roles = ("place", *(() if is_projected else ("latitude", "longitude")), "start", "end")
        if missing := [role for role in roles if role not in self._indices]:
            raise InputError(f"has no column for {', '.join(missing)}")
        if is_projected and self._get_heading("time_zone").lower() == "zone":
            del self._indices["time_zone"]  # it is the UTM zone

    def _select_trap(
        self, ranked: list[tuple[int, int]], rows: list[list[str]], trap_keys: set[str]
    ) -> tuple[int, ...]:
        """Return the columns that, joined by slashes, name most of the project's traps."""
        if ranked and ranked[0][0] == 0:
            return (ranked[0][1],)
        place = self._indices["place"]
        candidates: list[tuple[int, ...]] = [(index,) for _, index in ranked]
        candidates += [(place, index) for _, index in ranked]
        candidates += [
            (self._indices[role],) for role in ("deployment", "place") if role in self._indices
        ]

        def score_candidate(indices: tuple[int, ...]) -> tuple[int, bool]:
            match_count = sum(get_name_key(_join_cells(row, indices)) in trap_keys for row in rows)
            return match_count, any(row[indices[-1]] for row in rows)

        indices = max(candidates, key=score_candidate)
        logger.info(f"Took the traps' names from '{_join_cells(self._header, indices)}'")
        return indices


def _join_cells(cells: list[str], indices: tuple[int, ...]) -> str:
    return "/".join(cells[index] for index in indices)


def _get_key(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.lower())


def _match_heading(heading: str) -> tuple[str, int] | None:
    """Return the role, and the precedence within it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_°º]", " ", heading).lower()
    coordinate_key = _get_key(re.sub(_COORDINATE_NOISE, "", words)).removeprefix("decimal")
    is_hemisphere = re.fullmatch(_PATTERNS["hemisphere"][0], key := _get_key(heading))
    for role, patterns in _PATTERNS.items():
        is_coordinate = role in ("latitude", "longitude") and not is_hemisphere
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, coordinate_key if is_coordinate else key):
                return role, rank
    return None


def _convert_to_degrees(fields: dict[str, str], crs: str) -> dict[str, str]:
    if not crs:
        raise InputError("x and y need their coordinate system, such as --crs EPSG:32629")
    try:
        x, y = (float(fields[role].replace(",", ".")) for role in "xy")
        longitude, latitude = _create_transformer(crs).transform(x, y, errcheck=True)
    except ValueError, RuntimeError:
        position = f"x '{fields['x']}', y '{fields['y']}'"
        raise InputError(f"{position}: not a position in the system '{crs}'") from None
    return {"latitude": str(latitude), "longitude": str(longitude)}


@cache
def _create_transformer(crs: str) -> Any:
    from pyproj import Transformer

    return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
