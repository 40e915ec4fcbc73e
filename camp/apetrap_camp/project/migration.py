"""Create or upgrade a project's schema.

`schema/N/` holds the SQL scripts that turn version N - 1 into version N, run in order of name.
The scripts of a released version never change.
"""

from collections.abc import Iterator
from pathlib import Path

from apetrap.storage.archive import Format

PROJECT_FORMAT = Format("apetrap project", 2)
APPLICATION_ID = int.from_bytes(b"apet")
REFRESH_FUNCTIONS = (f"{__package__}.timeline:assign_deployments",)
"""Each takes the upgraded Project, and recomputes cached columns."""
_SCHEMA_DIRECTORY = Path(__file__).with_name("schema")


def read_upgrade_scripts(from_version: int) -> Iterator[str]:
    for version in range(from_version + 1, PROJECT_FORMAT.version + 1):
        for path in sorted(_SCHEMA_DIRECTORY.glob(f"{version}/*.sql")):
            yield path.read_text(encoding="utf-8")
    yield f"PRAGMA application_id = {APPLICATION_ID}"
    yield f"PRAGMA user_version = {PROJECT_FORMAT.version}"
