"""An unexpected exception on one card or track is reported, and the others are processed."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track, write_track
from apetrap_camp.identification import embedding
from apetrap_camp.project.database import open_project
from apetrap_camp.sync import card as sync_card
from apetrap_camp.sync import clear, sources
from apetrap_camp.sync import tracks as sync_tracks
from camp_support import export_column, run_clear, run_sync
from support import run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card

CAUSE = "unexpected RuntimeError: injected"


@pytest.fixture
def inject_error(monkeypatch):
    def patch_function(owner, name, is_faulty):
        real_function = getattr(owner, name)

        def call_or_raise(*arguments, **options):
            if any(map(is_faulty, arguments)):
                raise RuntimeError("injected")
            return real_function(*arguments, **options)

        monkeypatch.setattr(owner, name, call_or_raise)

    return patch_function


@pytest.fixture
def cards(tmp_path):
    """Three cards in one directory, with one track each."""
    return [
        create_synthetic_card(tmp_path / "stick" / trap, Boot(trap, trap), [Visit(1, "Fredy")])
        for trap in "abc"
    ]


@pytest.mark.parametrize(("owner", "name"), [(sources, "Card"), (sync_card, "list_run_files")])
def test_sync_continues_after_exception_on_card(cards, project, inject_error, owner, name):
    inject_error(owner, name, lambda argument: argument == cards[1])
    result = run_sync(project, cards[0].parent, exit_code=1)
    assert f"{cards[1]}: {CAUSE}" in result.stderr
    assert [summary["traps"] for summary in result.json_lines] == [["a"], ["c"]]
    assert export_column(project, "trap") == ["a", "c"]


@pytest.mark.parametrize(
    ("owner", "name"), [(sync_card, "read_track_bytes"), (sync_tracks, "verify_track")]
)
def test_sync_continues_after_exception_on_track_file(card, project, inject_error, owner, name):
    path = sorted(Card(card).find_track_files())[1]
    inject_error(owner, name, lambda argument: argument == path)
    result = run_sync(project, card, exit_code=1)
    assert f"{path}: {CAUSE}" in result.stderr
    assert [(summary["new"], summary["failed"]) for summary in result.json_lines] == [(2, 1)]
    assert export_column(project, "individual") == ["Fredy", ""]


@pytest.mark.parametrize(
    ("fields", "error_type"),
    [({"frame_size": (0, 0)}, "ZeroDivisionError"), ({"frames": 2**63}, "OverflowError")],
)
def test_sync_commits_rest_of_batch_when_insert_fails(card, project, fields, error_type):
    path = sorted(Card(card).find_track_files())[1]
    track = read_track(path)
    write_track(path, replace(track, record=replace(track.record, **fields)))
    # Without the log, the trap's row is first inserted in the transaction that is rolled back.
    next(card.glob("uptime/*")).unlink()
    result = run_sync(project, card, exit_code=1)
    assert f"{path}: unexpected {error_type}" in result.stderr
    assert [(summary["new"], summary["known"]) for summary in result.json_lines] == [(2, 0)]
    assert export_column(project, "individual") == ["Fredy", ""]


def test_clear_continues_after_exception_on_card(cards, project, inject_error):
    run_sync(project, *cards)
    inject_error(clear, "Card", lambda argument: argument == cards[1])
    assert f"{cards[1]}: {CAUSE}" in run_clear(project, cards[0].parent, exit_code=1).stderr
    assert [len(list(Card(card).find_track_files())) for card in cards] == [0, 1, 0]


@pytest.mark.parametrize(("owner", "name"), [(clear, "read_track_bytes"), (Path, "unlink")])
def test_clear_continues_after_exception_on_track_file(card, project, inject_error, owner, name):
    run_sync(project, card)
    path = sorted(Card(card).find_track_files())[1]
    inject_error(owner, name, lambda argument: argument == path)
    stderr = run_clear(project, card, exit_code=1).stderr
    assert f"{path}: {CAUSE}" in stderr
    assert "Removed 2 tracks" in stderr
    assert list(Card(card).find_track_files()) == [path]


def test_reidentify_continues_after_exception_on_track(project, tmp_path, bundle, inject_error):
    visits = [Visit(start_s, None) for start_s in (100, 102, 200)]
    run_sync(project, create_synthetic_card(tmp_path / "card", Boot("ridge", "a1"), visits))
    inject_error(embedding, "has_sufficient_embeddings", lambda track: track.record.start_s == 100)
    result = run_cli("reidentify", "--project", project, "--bundle", bundle, exit_code=1)
    assert f"{project}: track 1: {CAUSE}" in result.stderr
    with open_project(project, "ro") as opened:
        assert opened.fetch_column("SELECT track FROM embeddings ORDER BY track") == [2, 3]
