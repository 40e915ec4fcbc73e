"""Tables of rotation vectors, quaternions or Euler angles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from apetrap.errors import InputError
from apetrap_export.tables import read_table, write_table

_VECTOR = ("rx", "ry", "rz")
_QUATERNION = ("qx", "qy", "qz", "qw")
_EULER = ("yaw_deg", "pitch_deg", "roll_deg")
_COLUMN_SETS = (_VECTOR, _QUATERNION, _EULER)


class RotationTable(NamedTuple):
    rotations: Any
    still_ids: list[str] | None
    """The optional `still` column: rows with equal values have the same head pose."""


def read_rotations(path: Path) -> RotationTable:
    rows = read_table(path, *_COLUMN_SETS)
    if len(rows) < 3:
        raise InputError(f"{path}: needs at least three rotations, but has {len(rows)}")
    columns = next(columns for columns in _COLUMN_SETS if set(columns) <= set(rows[0].cells))
    values = np.array([[row.parse_float(column, path) for column in columns] for row in rows])
    norms = np.linalg.norm(values, axis=1)

    def reject_rows(is_invalid: Any, message: str) -> None:
        if is_invalid.any():
            raise InputError(f"{path}: row {rows[is_invalid.argmax()].number}: {message}")

    reject_rows(~np.isfinite(norms), "a value is missing")
    if columns == _VECTOR:
        reject_rows(norms > 2 * np.pi + 1e-3, "the vector's length exceeds 2 pi; use radians")
        rotations = Rotation.from_rotvec(values)
    elif columns == _QUATERNION:
        reject_rows(np.abs(norms - 1) > 0.01, "the quaternion's length is not 1")
        rotations = Rotation.from_quat(values)
    else:
        rotations = Rotation.from_euler("YXZ", values, degrees=True)
    still_ids = [row.cells["still"] for row in rows] if "still" in rows[0].cells else None
    return RotationTable(rotations, still_ids)


def write_rotations(path: Path, view_names: Sequence[str], table: RotationTable) -> None:
    header, columns = ["view", *_VECTOR], [view_names, *table.rotations.as_rotvec().T.tolist()]
    if table.still_ids:
        header, columns = [*header, "still"], [*columns, table.still_ids]
    write_table(path, header, zip(*columns, strict=True))
