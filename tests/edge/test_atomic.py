"""Atomic writes, under I/O errors and emulated power cuts."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from apetrap.storage.atomic import write_all_atomically, write_atomically
from apetrap.storage.card import Card
from support import list_tracks, run_cli
from synthetic.cards import create_synthetic_track
from synthetic.power_cuts import count_failed_trials, mount_image

requires_root = pytest.mark.skipif(
    not (hasattr(os, "geteuid") and os.geteuid() == 0 and Path("/dev/loop-control").exists()),
    reason="mounting a file-system image needs root and loop devices",
)


@pytest.mark.skipif(os.name != "posix", reason="only POSIX can fsync a directory")
def test_write_syncs_file_before_rename_and_directory_after(tmp_path, monkeypatch):
    path, calls = tmp_path / "new/file", []

    def record_fsync(descriptor):
        calls.append((os.fstat(descriptor), path.exists()))

    monkeypatch.setattr(os, "fsync", record_fsync)
    write_atomically(path, b"data")
    assert [(stat.st_ino, is_renamed) for stat, is_renamed in calls] == [
        (tmp_path.stat().st_ino, False),
        (path.stat().st_ino, False),
        (path.parent.stat().st_ino, True),
    ]
    assert calls[1][0].st_size == 4


def test_failed_write_keeps_old_content_and_removes_temporary_files(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "old").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left") as raised:
        write_all_atomically({path: b"new", tmp_path / "new": b"new"})
    assert raised.value.filename == str(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@requires_root
def test_run_on_full_disk_reports_error_and_keeps_card_valid(fredy_clip, bundle, tmp_path):
    with mount_image(tmp_path / "card.img", 4) as mount_point:
        card = Card.open_or_create(mount_point / "card")
        card.store_track(create_synthetic_track(0))
        (mount_point / "filler").write_bytes(bytes(shutil.disk_usage(mount_point).free - 20_000))
        command = ("run", fredy_clip, "--bundle", bundle, "--card", card.directory)
        assert "No space left" in run_cli(*command, exit_code=1).stderr
        (mount_point / "filler").unlink()
        run_cli(*command)
        assert len(list_tracks(card.directory)) == 2


@requires_root
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_power_cuts_lose_tracks_only_without_fsync():
    assert count_failed_trials(8, cut_power=True) == 0
    assert count_failed_trials(4, cut_power=False) == 0
    assert count_failed_trials(3, cut_power=True, fsync=False) > 0
