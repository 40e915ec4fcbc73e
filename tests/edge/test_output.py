"""An output replaces only apetrap's own unedited output of the same kind."""

import itertools
import os
import shutil
import sys

import pytest

from apetrap.errors import InputError
from apetrap.storage import atomic
from apetrap.storage.output import stage_directory, stage_file
from support import ROOT

RELEASED = ROOT / "tests/released/0.3.0"
OLD_FILES = {"table.csv": "old", "media/a.jpg": "old", "stale/day/b.jpg": "old"}
NEW_FILES = {"table.csv": "new!", "media/a.jpg": "new!", "media/c.jpg": "new!"}


def write_file(path, text, kind="csv export"):
    with stage_file(path, kind) as staged:
        staged.write_text(text)


def write_tree(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def write_directory(directory, files, kind="secr export"):
    with stage_directory(directory, kind) as staged:
        write_tree(staged, files)


def read_tree(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def run_until_killed(function, step):
    """Exit a child process before its `step`th file operation. Return whether it got that far."""
    if (pid := os.fork()) == 0:
        steps = itertools.count()
        events = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir")
        sys.addaudithook(lambda event, _: event in events and next(steps) == step and os._exit(9))
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, 9)
    return exit_code == 9


def test_file_is_replaced_unless_edited_or_of_another_kind(tmp_path):
    write_file(path := tmp_path / "out.csv", "first")
    write_file(path, "second")
    assert read_tree(tmp_path) == {"out.csv": "second"}
    with pytest.raises(InputError, match="not an earlier MOT file"):
        write_file(path, "third", "MOT file")
    path.write_text("edited")
    with pytest.raises(InputError, match="was changed after"):
        write_file(path, "third")
    assert path.read_text() == "edited"


@pytest.mark.parametrize("name", ["site.bundle", "card/card.json", "project/project.sqlite"])
def test_unrelated_file_is_refused(tmp_path, name):
    shutil.copy(RELEASED / name, path := tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        write_file(path, "new")
    assert path.read_bytes() == (RELEASED / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "kind"), [("site.bundle", "bundle"), ("tracks.csv", "csv export")]
)
def test_released_output_is_backed_up_once(tmp_path, name, kind):
    shutil.copy(RELEASED / name, path := tmp_path / name)
    write_file(path, "first", kind)
    write_file(path, "second", kind)
    (backup,) = tmp_path.glob("*.before-*")
    assert (path.read_text(), backup.read_bytes()) == ("second", (RELEASED / name).read_bytes())


def test_released_directory_is_backed_up(tmp_path):
    write_tree(directory := tmp_path / "out", OLD_FILES | {"fit.R": "mine"})
    (directory / ".apetrap-export").write_text("table.csv\nmedia\nstale")
    write_directory(directory, NEW_FILES)
    assert read_tree(directory) == NEW_FILES | {"fit.R": "mine"}
    assert read_tree(tmp_path / "out.before-1") == OLD_FILES


@pytest.mark.parametrize("user_files", [{}, {"fit.R": "mine"}, {"media/notes.txt": "mine"}])
@pytest.mark.parametrize("can_exchange", [True, False])
def test_directory_keeps_user_files(tmp_path, monkeypatch, user_files, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(atomic, "exchange_paths", lambda *_: False)
    write_directory(directory := tmp_path / "out", OLD_FILES)
    write_tree(directory, user_files)
    write_directory(directory, NEW_FILES)
    assert read_tree(directory) == NEW_FILES | user_files
    assert not (directory / "stale").exists()
    assert not list(tmp_path.rglob("*.staging"))


@pytest.mark.parametrize(
    ("user_files", "kind", "message"),
    [
        ({"table.csv": "OLD"}, "secr export", "table.csv: was changed"),
        ({"media/c.jpg": "mine"}, "secr export", "c.jpg: already exists"),
        ({}, "wildbook export", "contains an earlier secr export"),
    ],
)
def test_directory_is_refused_unchanged(tmp_path, user_files, kind, message):
    write_directory(directory := tmp_path / "out", OLD_FILES)
    write_tree(directory, user_files)
    with pytest.raises(InputError, match=message):
        write_directory(directory, NEW_FILES, kind)
    assert read_tree(directory) == OLD_FILES | user_files


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kill_at_any_step_leaves_the_old_or_the_new_output(tmp_path):
    def write_outputs(files):
        write_directory(tmp_path / "out", files)
        write_file(tmp_path / "out.csv", files["table.csv"])

    for step in itertools.count():
        write_outputs(OLD_FILES)
        assert not list(tmp_path.rglob("*.staging"))
        if not run_until_killed(lambda: write_outputs(NEW_FILES), step):
            break
        assert read_tree(tmp_path / "out") in (OLD_FILES, NEW_FILES)
        assert (tmp_path / "out.csv").read_text() in ("old", "new!")
    assert step > 20
