"""Score tables of head-pose estimates against a reference table."""

from collections.abc import Sequence
from pathlib import Path

from scipy.spatial.transform import Rotation

from apetrap.errors import InputError
from apetrap.files import format_path
from apetrap_export.datasets.rotations import RotationTable, read_rotations
from apetrap_export.evaluate.pose.metrics import PoseMetrics, compute_metrics, group_rows


def evaluate_estimates(
    reference: RotationTable, estimates: dict[str, Rotation], table_paths: Sequence[Path] = ()
) -> list[PoseMetrics]:
    """Score `estimates`, then the tables in `table_paths`, row for row against `reference`."""
    estimates, still_ids = dict(estimates), reference.still_ids
    for path in table_paths:
        table = read_rotations(path)
        still_ids = still_ids or table.still_ids
        if len(table.rotations) != len(reference.rotations):
            raise InputError(
                f"{path}: has {len(table.rotations)} rows, but the reference has"
                f" {len(reference.rotations)}"
            )
        if still_ids and table.still_ids and group_rows(table.still_ids) != group_rows(still_ids):
            raise InputError(f"{path}: column 'still' groups the rows differently in another table")
        estimates[format_path(path)] = table.rotations
    return [
        compute_metrics(name, rotations, reference.rotations, still_ids)
        for name, rotations in estimates.items()
    ]
