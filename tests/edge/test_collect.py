"""`collect`."""

import errno
from pathlib import Path

import pytest
from msgspec.structs import replace

from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track
from apetrap.storage.uptime import read_runs
from support import list_tracks, run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card


@pytest.fixture
def card(tmp_path):
    return Card(create_synthetic_card(tmp_path / "card", Boot("ridge", "a"), [Visit(5, "Fredy")]))


@pytest.fixture
def copy_directory(card, tmp_path):
    assert "Copied 3 files" in run_collect(card).stderr
    return tmp_path / f"card-{card.id[:12]}"


def run_collect(card, exit_code=0):
    return run_cli("collect", card.directory.parent, "--card", card.directory, exit_code=exit_code)


def test_collect_copies_tracks_and_writes_marker(card, copy_directory):
    assert list_tracks(copy_directory) == list_tracks(card.directory) != []
    assert (copy_directory / "COMPLETE.txt").read_text() == "3 files\n"


def test_repeated_collect_copies_only_changed_files(card, copy_directory):
    assert "Copied 0 files" in run_collect(card).stderr
    create_synthetic_card(card.directory, Boot("ridge", "a"), [])  # appends to the uptime log
    assert "Copied 1 file " in run_collect(card).stderr
    assert read_runs(copy_directory) == read_runs(card.directory)


def test_collect_repairs_corrupt_copy_of_equal_size(card, copy_directory):
    (path,) = Card(copy_directory).find_track_files()
    path.write_bytes(bytes(path.stat().st_size))
    run_collect(card)
    assert list_tracks(copy_directory) == list_tracks(card.directory)


def test_collect_keeps_images_that_card_has_since_evicted(card, copy_directory):
    (path,) = card.find_track_files()
    card.store_track(replace(read_track(path), context_jpeg=None))
    run_collect(card)
    assert read_track(copy_directory / path.relative_to(card.directory)).context_jpeg


@pytest.mark.parametrize(("error_number", "exit_code"), [(errno.EIO, 1), (errno.ENOENT, 0)])
def test_marker_is_removed_for_unreadable_but_not_deleted_file(
    card, copy_directory, monkeypatch, error_number, exit_code
):
    (track_path,), read_bytes = card.find_track_files(), Path.read_bytes

    def read_or_fail(path):
        if path == track_path:
            raise OSError(error_number, "read failed", str(path))
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", read_or_fail)
    run_collect(card, exit_code)
    assert (copy_directory / "COMPLETE.txt").exists() == (exit_code == 0)


@pytest.mark.parametrize("name", ["card/sources", "missing"])
def test_collect_rejects_invalid_output_directory(card, tmp_path, name):
    result = run_cli("collect", tmp_path / name, "--card", card.directory, exit_code=1)
    assert "outside the card" in result.stderr


@pytest.mark.parametrize("pattern", ["sources/*/*.zip", "uptime/*.jsonl"])
def test_collect_keeps_valid_copy_of_damaged_file(card, copy_directory, pattern):
    (path,), (copy,) = card.directory.glob(pattern), copy_directory.glob(pattern)
    path.write_bytes(bytes(len(data := path.read_bytes())))
    assert "damaged on the card" in run_collect(card, exit_code=1).stderr
    assert copy.read_bytes() == data


@pytest.mark.parametrize("pattern", ["sources/*/*.zip", "uptime/*.jsonl", "card.json"])
def test_collect_repairs_larger_corrupt_copy(card, copy_directory, pattern):
    (path,), (copy,) = card.directory.glob(pattern), copy_directory.glob(pattern)
    copy.write_bytes(bytes(2 * copy.stat().st_size))
    run_collect(card)
    assert copy.read_bytes() == path.read_bytes()
