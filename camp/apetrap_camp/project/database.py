"""The connection to a project's database. Only this package runs queries on it."""

import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, Literal
from urllib.parse import quote

from apetrap.errors import InputError
from apetrap.storage.archive import Format
from apetrap.storage.atomic import create_directory
from apetrap_camp.project.migration import (
    APPLICATION_ID,
    PROJECT_FORMAT,
    REFRESH_FUNCTIONS,
    read_upgrade_scripts,
)

DATABASE_FILE, MEDIA_DIRECTORY = "project.sqlite", "media"
IN_ARRAY = "IN (SELECT value FROM json_each(?))"
"""Bind `encode_array(ids)` to it, which avoids SQLite's limit on the parameter count."""
_BUSY_TIMEOUT_S = 30.0
type Parameters = Sequence[Any] | Mapping[str, Any]


class ProjectError(InputError, sqlite3.OperationalError):
    """A full disk, a lock or read-only media. It names the database that caused it."""


class Project:
    def __init__(self, directory: Path, connection: sqlite3.Connection) -> None:
        self.directory, self._connection = directory, connection
        self._lock = threading.RLock()

    @property
    def data_version(self) -> int:
        """A counter that changes when another connection commits."""
        return int(self.fetch_scalar("PRAGMA data_version"))

    def fetch_all(self, query: str, parameters: Parameters = ()) -> list[sqlite3.Row]:
        with self._lock:
            return self._execute(query, parameters).fetchall()

    def fetch_one(self, query: str, parameters: Parameters = ()) -> sqlite3.Row | None:
        with self._lock, closing(self._execute(query, parameters)) as cursor:
            return next(cursor, None)

    def fetch_scalar(self, query: str, parameters: Parameters = ()) -> Any:
        row = self.fetch_one(query, parameters)
        return row[0] if row else None

    def fetch_column(self, query: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.fetch_all(query, parameters)]

    def fetch_mapping(self, query: str, parameters: Parameters = ()) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.fetch_all(query, parameters)}

    def execute(self, query: str, parameters: Parameters = ()) -> None:
        self._execute(query, parameters)

    def execute_many(self, query: str, rows: Iterable[Parameters]) -> None:
        self._execute(query, rows, is_many=True)

    def insert_row(self, table: str, on_conflict: str = "ABORT", /, **values: Any) -> int:
        """Return the new row's id. `on_conflict` is ABORT, IGNORE or REPLACE."""
        columns, placeholders = ", ".join(values), ", ".join("?" * len(values))
        query = f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({placeholders})"
        return self._execute(query, tuple(values.values())).lastrowid or 0

    def insert_rows(self, table: str, columns: Sequence[str], rows: Iterable[Parameters]) -> None:
        placeholders = ", ".join("?" * len(columns))
        self.execute_many(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})", rows
        )

    @contextmanager
    def transaction(self, mode: Literal["IMMEDIATE", "DEFERRED"] = "IMMEDIATE") -> Iterator[None]:
        """IMMEDIATE takes the write lock; DEFERRED gives a reader a consistent snapshot."""
        self._execute(f"BEGIN {mode}")
        try:
            yield
            self._execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._execute("ROLLBACK")

    def close(self) -> None:
        """Wait for other threads' queries: closing the connection during one crashes sqlite3."""
        with self._lock:
            self._connection.close()

    def _execute(self, query: str, parameters: Any = (), is_many: bool = False) -> sqlite3.Cursor:
        execute = self._connection.executemany if is_many else self._connection.execute
        try:
            with self._lock:
                return execute(query, parameters)
        except sqlite3.OperationalError as error:
            raise _create_error(self.directory / DATABASE_FILE, error) from error


def encode_array(values: Iterable[object]) -> str:
    return json.dumps(list(values))


def build_record[T](record_type: Callable[..., T], row: sqlite3.Row, **overrides: Any) -> T:
    """Pass every column except `id` to the field of the same name."""
    values = dict(row) | overrides
    values.pop("id", None)
    return record_type(**values)


@contextmanager
def open_project(directory: Path, mode: Literal["ro", "rw", "rwc"] = "rw") -> Iterator[Project]:
    """Mode `rwc` creates a missing project. A database error in the block becomes an InputError."""
    path = directory / DATABASE_FILE
    if directory.is_file():
        raise InputError(f"{directory}: is a file, but a project is a directory")
    if mode == "rwc":
        create_directory(directory)
    elif not path.is_file():
        raise InputError(f"{directory}: not an apetrap project; create one with `apetrap sync`")
    try:
        with ExitStack() as stack:
            uri = format_uri(path.absolute(), mode)
            connection = _connect_read_only(path, stack) if mode == "ro" else _connect(uri, stack)
            project = stack.enter_context(closing(Project(directory, connection)))
            if _read_version(connection, path, mode == "rwc") < PROJECT_FORMAT.version:
                _upgrade_schema(project, connection, path)
            connection.execute("PRAGMA foreign_keys = ON")
            yield project
    except ProjectError:
        raise
    except sqlite3.DatabaseError as error:
        raise _create_error(path, error) from error


def _create_error(path: Path, error: sqlite3.DatabaseError) -> ProjectError:
    is_read_only = str(error).endswith("readonly database")
    cause = "is read-only; copy the project to a writable disk" if is_read_only else error
    return ProjectError(f"{path}: {cause}")


def format_uri(absolute_path: PurePath, mode: str) -> str:
    """Unlike `Path.as_uri`, leave the authority empty for a network share, as SQLite requires."""
    text = quote(os.fsencode(absolute_path.as_posix()), safe="/:")
    return f"file://{'' if text.startswith('/') else '/'}{text}?mode={mode}"


def _connect(uri: str, stack: ExitStack) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, timeout=_BUSY_TIMEOUT_S, autocommit=True, check_same_thread=False, uri=True
    )
    stack.callback(connection.close)
    connection.row_factory = sqlite3.Row
    # The default journal keeps the database in one file. EXTRA makes commits durable, and
    # fullfsync makes macOS flush the drive's cache.
    connection.executescript(
        "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_size = -64000"
    )
    return connection


def _connect_read_only(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """Use a copy if the database needs a rollback or an upgrade, so that `path` never changes."""
    try:
        stored = _connect(format_uri(path.absolute(), "ro"), stack)
        version = _read_version(stored, path, allow_empty=False)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
            raise
        directory = Path(stack.enter_context(TemporaryDirectory()))
        modified_ns = path.stat().st_mtime_ns
        for name in (f"{DATABASE_FILE}-journal", DATABASE_FILE):
            shutil.copyfile(path.with_name(name), directory / name)
        if path.stat().st_mtime_ns != modified_ns:  # another process has rolled it back
            return _connect_read_only(path, stack)
        return _connect(format_uri(directory / DATABASE_FILE, "rw"), stack)
    if version == PROJECT_FORMAT.version:
        return stored
    stored.backup(copy := _connect(":memory:", stack))
    return copy


def _upgrade_schema(project: Project, connection: sqlite3.Connection, path: Path) -> None:
    """Use one transaction, so that a kill leaves the old version intact."""
    with project.transaction():
        # Another process may have upgraded it while this one waited for the lock.
        version = _read_version(connection, path, allow_empty=True)
        for script in read_upgrade_scripts(version):
            connection.executescript(script)
        if 0 < version < PROJECT_FORMAT.version:
            for name in REFRESH_FUNCTIONS:
                resolve_name(name)(project)


def _read_version(connection: sqlite3.Connection, path: Path, allow_empty: bool) -> int:
    application_id, version, object_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application_id != APPLICATION_ID and (object_count or not allow_empty):
        raise InputError(f"{path}: not an apetrap project's database")
    PROJECT_FORMAT.require_compatible(Format(PROJECT_FORMAT.kind, version), path)
    return int(version)


def check_outside_project(output_path: Path, project_directory: Path) -> None:
    target, root = output_path.resolve(), project_directory.resolve()
    if target in (root, root / DATABASE_FILE) or target.is_relative_to(root / MEDIA_DIRECTORY):
        raise InputError(f"{output_path}: belongs to the project itself; choose another --out")
