"""Opening and upgrading a project: kills, read-only media and concurrent processes."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from apetrap_camp.project import database, timeline
from apetrap_camp.project.database import format_uri, open_project
from camp_support import export_tracks, read_files, run_sync
from support import ROOT, run_cli

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests/released/0.3.0/project", tmp_path / "released")


def kill_in_transaction(project):
    """Exit with changed pages in the database file, as a kill during a commit does."""
    project.execute("PRAGMA cache_size = 1")
    project.execute("UPDATE tracks SET frames = 0")
    project.execute("CREATE TABLE filler AS SELECT zeroblob(1000000)")
    os._exit(0)


def run_in_child(function):
    if (pid := os.fork()) == 0:
        try:
            function()
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def read_version(directory):
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_read_only_command_works_after_kill_in_commit(card, project):
    def write_until_killed():
        with open_project(project) as opened, opened.transaction():
            kill_in_transaction(opened)

    run_sync(project, card)
    expected_rows = export_tracks(project)
    run_in_child(write_until_killed)
    files = read_files(project)
    assert project / "project.sqlite-journal" in files
    assert export_tracks(project) == expected_rows
    assert read_files(project) == files


def test_killed_upgrade_leaves_version_1_whole(released, monkeypatch):
    files, expected_rows = read_files(released), export_tracks(released)
    assert read_files(released) == files
    with monkeypatch.context() as patch:
        patch.setattr(timeline, "assign_deployments", kill_in_transaction)
        run_in_child(open_project(released).__enter__)
    assert export_tracks(released) == expected_rows
    assert read_version(released) == 1
    with open_project(released) as project:
        assert not project.fetch_all("PRAGMA foreign_key_check")
    assert (read_version(released), export_tracks(released)) == (2, expected_rows)


@pytest.mark.parametrize("name", ["released", "new"])
def test_two_connections_upgrade_at_once(released, monkeypatch, name):
    barrier, upgrade_schema = threading.Barrier(2, timeout=60), database._upgrade_schema

    def upgrade_together(*arguments):
        barrier.wait()
        upgrade_schema(*arguments)

    def read_upgraded_version(directory):
        with open_project(directory, "rwc") as project:
            return project.fetch_scalar("PRAGMA user_version")

    monkeypatch.setattr(database, "_upgrade_schema", upgrade_together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read_upgraded_version, [released.with_name(name)] * 2)) == [2, 2]


def test_write_to_read_only_media_names_the_cause(released, monkeypatch):
    # SQLite opens a write-protected file like this. Permissions would not restrict root.
    monkeypatch.setattr(database, "format_uri", lambda path, _: format_uri(path, "ro"))
    result = run_cli("clock", "--project", released, "--trap", "hill", "--undo", exit_code=1)
    assert "is read-only; copy the project" in result.stderr
    assert export_tracks(released)


def test_uri_of_network_share_has_no_authority(tmp_path):
    uri = format_uri(PureWindowsPath(r"\\host\share\a b\project.sqlite"), "ro")
    assert uri == "file:////host/share/a%20b/project.sqlite?mode=ro"
    assert format_uri(PureWindowsPath(r"C:\a"), "rw") == "file:///C:/a?mode=rw"
    with open_project(directory := tmp_path / "Taï #1? 100%", "rwc") as project:
        assert project.fetch_scalar("PRAGMA fullfsync") == 1
    assert (directory / "project.sqlite").exists()
