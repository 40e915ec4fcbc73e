"""Read and write the deployment sheet."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from apetrap.errors import InputError
from apetrap_camp.deployments.columns import Columns, SheetOptions, is_header
from apetrap_camp.deployments.consistency import MAX_DEPLOYMENTS, check_deployments
from apetrap_camp.deployments.parsing import infer_date_order
from apetrap_camp.deployments.rows import format_deployment, parse_deployment, split_outages
from apetrap_camp.project.deployments import COLUMNS, Deployment
from apetrap_export.tables import Table, read_tables, write_table

logger = logging.getLogger(__name__)


def read_sheet(path: Path, options: SheetOptions, trap_keys: set[str]) -> list[Deployment]:
    """Read every worksheet that has a header. `trap_keys` are the project's trap names."""
    if not (tables := read_tables(path, is_header, MAX_DEPLOYMENTS)):
        raise InputError(f"{path}: no header row with the columns {', '.join(COLUMNS[:7])}")
    deployments: dict[str, Deployment] = {}
    with _prefix_errors(path):
        for table in tables:
            prefix = f"worksheet '{table.name}' " if len(tables) > 1 else ""
            deployments |= _parse_table(table, prefix, options, trap_keys)
        if not deployments:
            raise InputError("has no deployments")
        return check_deployments(list(deployments.values()), list(deployments))


def write_sheet(path: Path, deployments: Iterable[Deployment], new_traps: Iterable[str]) -> None:
    """Add a placeholder row for each of `new_traps`."""
    # As numbers, negative coordinates are not escaped as formulas.
    rows = [
        (format_deployment(row) | {"latitude": row.latitude, "longitude": row.longitude}).values()
        for row in deployments
    ]
    placeholders = ((trap, *[""] * (len(COLUMNS) - 1)) for trap in new_traps)
    write_table(path, COLUMNS, chain(rows, placeholders), "utf-8-sig")


def _parse_table(
    table: Table, prefix: str, options: SheetOptions, trap_keys: set[str]
) -> dict[str, Deployment]:
    """Return the deployments by the name of their row."""
    cell_rows, fields_by_name = list(table.rows.values()), {}
    with _prefix_errors(f"{prefix}header"):
        columns = Columns(table.header, cell_rows, options, trap_keys)
    if ignored := columns.list_ignored_headings(cell_rows):
        logger.warning(f"Ignored {prefix}columns: {', '.join(ignored)}")
    for number, cells in table.rows.items():
        with _prefix_errors(name := f"{prefix}row {number}"):
            fields = columns.extract_fields(cells)
        if any(fields.get(column) for column in COLUMNS[2:6]):
            fields_by_name[name] = fields
        else:
            logger.warning(
                f"Skipped {name} ({' '.join(filter(None, cells))}): no position or dates"
            )
    dates = (
        text
        for fields in fields_by_name.values()
        for text in chain((fields["start"], fields["end"]), *split_outages(fields["outages"]))
    )
    date_order = options.date_order or columns.get_date_order() or infer_date_order(dates)
    deployments = {}
    for name, fields in fields_by_name.items():
        with _prefix_errors(name):
            deployments[name] = parse_deployment(fields, date_order)
    return deployments


@contextmanager
def _prefix_errors(prefix: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None
