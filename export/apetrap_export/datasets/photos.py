"""List labelled photos from a table, or from a directory with one subdirectory per individual."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from apetrap.arrays import Floats
from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.face import LANDMARK_NAMES
from apetrap.files import VIDEO_SUFFIXES, format_path, walk_files
from apetrap_export.tables import MISSING_VALUES, Row, normalise_column_name, read_table

MAX_PHOTOS = 60_000
_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}
# A directory such as "Adult males" or "Femelles" holds individuals' directories, not encounters.
_CLASS_NAME = re.compile(
    r"((sub-?)?adulte?s?|adolescents?|juv[eé]niles?|infants?|(fe)?males?|m[aâ]les?|femelles?|[\W_])+"
)


@dataclass(frozen=True)
class Photo:
    """An image or short video of one animal."""

    path: Path
    individual: str
    """Empty if unlabelled."""
    encounter: str = ""
    """Shared by files recorded within minutes of each other; empty if unknown."""
    sex: str | None = None
    landmarks_px: Floats | None = field(default=None, compare=False)
    """Shape (3, 2), with NaN for unlabelled points."""

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def list_photos(source: Path, on_error: ErrorHandler, where: Sequence[str] = ()) -> list[Photo]:
    """A table row must satisfy every COLUMN=VALUE and COLUMN!=VALUE condition in `where`."""
    if source.is_dir():
        if where:
            raise InputError(f"{source}: is a directory, but --where applies only to a table")
        photos = _scan_directory(source, on_error)
    else:
        rows = _filter_rows(source, read_table(source, ("path", "individual")), where)
        photos = [_parse_row(source, row) for row in rows]
    if len(photos) > MAX_PHOTOS:
        raise InputError(f"{source}: {len(photos):,} photos exceed the limit of {MAX_PHOTOS:,}")
    return _unify_name_case(list(dict.fromkeys(photos)))


def normalise_name(cell: str) -> str:
    """Collapse whitespace, and map MISSING_VALUES to the empty string."""
    name = _normalise_text(cell)
    return "" if name.casefold() in MISSING_VALUES else name


def complete_landmarks(points: Floats | None) -> Floats | None:
    """Replace a missing eye with the other eye. Return None if any point is still missing."""
    if points is None:
        return None
    points = np.where(np.isfinite(points), points, points[[1, 0, 2]])
    return points if np.isfinite(points).all() else None


def _scan_directory(directory: Path, on_error: ErrorHandler) -> list[Photo]:
    """List files of every type, so that extraction reports those that it cannot use."""
    photos = []
    for path in walk_files(directory, on_error):
        names = [*map(_normalise_text, Path(format_path(path.parent.relative_to(directory))).parts)]
        sex = None
        while len(names) > 1 and _CLASS_NAME.fullmatch(names[0].casefold()):
            sex = _parse_class_sex(names.pop(0).casefold()) or sex
        photos.append(Photo(path, normalise_name("".join(names[:1])), "/".join(names[1:]), sex))
    if not photos:
        on_error(InputError(f"{directory}: contains no files"))
    _reject_group_directories(directory, photos)
    return photos


def _normalise_text(text: str) -> str:
    # macOS stores file names in NFD and Windows in NFC.
    return " ".join(unicodedata.normalize("NFC", text).split())


def _parse_class_sex(class_name: str) -> str | None:
    return "female" if "fem" in class_name else "male" if re.search("m[aâ]le", class_name) else None


def _reject_group_directories(directory: Path, photos: list[Photo]) -> None:
    """Refuse North/Fredy and North/Victor, which would enrol two apes as one named North."""
    pairs = {(photo.individual, photo.encounter.partition("/")[0]) for photo in photos}
    pairs = {(parent, child) for parent, child in pairs if parent}
    # Encounters are usually dated, numbered, in lower case, or named alike for all individuals.
    are_names = len({child for _, child in pairs}) == len(pairs) and all(
        child and not re.search(r"\d", child) and (child[0].isupper() or parent[0].islower())
        for parent, child in pairs
    )
    if are_names and len({parent for parent, _ in pairs}) < len(pairs):
        parent, child = min(pairs)
        raise InputError(
            f"{directory}: in {parent}/{child}, the individual may be '{parent}' or '{child}'."
            " Put each individual's directory at the top, and a date or number in the name of"
            " each encounter's directory; or list the photos in a table"
        )


def _filter_rows(path: Path, rows: list[Row], where: Sequence[str]) -> list[Row]:
    for condition in where:
        column, separator, value = condition.partition("=")
        is_negated, column = column.endswith("!"), normalise_column_name(column.rstrip("!"))
        if not separator or (rows and column not in rows[0].cells):
            raise InputError(f"{path}: '{condition}' is not COLUMN=VALUE with an existing column")
        values = {part.strip().casefold() for part in value.split(",")}
        rows = [row for row in rows if (row.cells[column].casefold() in values) != is_negated]
    if not rows:
        raise InputError(f"{path}: no rows" + (f" with {' and '.join(where)}" if where else ""))
    return rows


def _parse_row(table_path: Path, row: Row) -> Photo:
    cells = row.cells
    if not cells["path"] or "\0" in cells["path"]:
        raise InputError(f"{table_path}: row {row.number} has no path")
    columns = [f"{name}_{axis}" for name in LANDMARK_NAMES for axis in "xy"]
    points = np.array([row.parse_float(column, table_path) for column in columns]).reshape(3, 2)
    return Photo(
        table_path.parent / cells["path"].replace("\\", "/"),
        normalise_name(cells["individual"]),
        normalise_name(cells.get("encounter", "")).casefold(),
        _SEXES.get(cells.get("sex", "").lower().rstrip(".")),
        points if np.isfinite(points).any() else None,
    )


def _unify_name_case(photos: list[Photo]) -> list[Photo]:
    """Map names that differ only in letter case to their most frequent spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in photos:
        spellings[photo.individual.casefold()][photo.individual] += 1
    names = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    return [replace(photo, individual=names[photo.individual.casefold()]) for photo in photos]
