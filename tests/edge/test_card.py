"""Track files and the card's layout, intact and corrupt."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from apetrap.errors import InputError
from apetrap.storage.archive import Format, write_archive
from apetrap.storage.card import Card
from apetrap.storage.tracks import MAX_TRACK_BYTES, read_track
from support import list_individuals, run_cli
from synthetic.cards import create_synthetic_track


@given(st.text(min_size=1), st.integers(0, 10**6), st.data())
def test_read_track_returns_original_or_raises(name, index, data):
    expected = create_synthetic_track(index, name)
    with tempfile.TemporaryDirectory() as directory:
        path = Card.open_or_create(Path(directory)).store_track(expected)
        actual = read_track(path)
        assert replace(actual, embeddings=None) == replace(expected, embeddings=None)
        assert actual.embeddings == pytest.approx(expected.embeddings, abs=1e-3)

        content = bytearray(path.read_bytes())
        # The manifest is at the start of the file, and the ZIP's central directory at its end.
        content[data.draw(st.integers(-900, 1500))] ^= data.draw(st.integers(1, 255))
        path.write_bytes(content)
        try:
            assert read_track(path).record == expected.record
        except InputError as error:
            assert path.name in str(error)  # noqa: PT017


@pytest.mark.parametrize("offset", [100, -1], ids=["data", "header"])
def test_list_reports_bit_flip_in_image_part(tmp_path, offset):
    track = create_synthetic_track(0)
    path = Card.open_or_create(tmp_path).store_track(track)
    content = bytearray(path.read_bytes())
    content[content.index(track.context_jpeg) + offset] ^= 1
    path.write_bytes(content)
    assert "wrong checksum for context.jpg" in run_cli("list", tmp_path, exit_code=1).stderr


def test_list_reports_track_without_crops_and_oversized_file(tmp_path):
    track = replace(create_synthetic_track(0), crop_jpegs=[])
    path = Card.open_or_create(tmp_path).store_track(track)
    path.with_name("large.zip").write_bytes(bytes(MAX_TRACK_BYTES + 1))
    stderr = run_cli("list", tmp_path, exit_code=1).stderr
    assert "are missing" in stderr
    assert "under 5 MB" in stderr


@pytest.mark.parametrize(
    ("format_", "message"),
    [(Format("apetrap track", 3), "upgrade apetrap"), (Format("apetrap bundle", 1), "not an")],
)
def test_read_track_rejects_incompatible_format(tmp_path, format_, message):
    write_archive(tmp_path / "track.zip", format_, create_synthetic_track(0).record, {})
    with pytest.raises(InputError, match=message):
        read_track(tmp_path / "track.zip")


def test_list_skips_empty_track_and_corrupt_card_metadata(tmp_path):
    card = Card.open_or_create(tmp_path)
    first_path, *_ = [card.store_track(create_synthetic_track(index)) for index in range(3)]
    first_path.write_bytes(b"")
    (tmp_path / "card.json").write_bytes(b"\0" * 50)
    result = run_cli("list", tmp_path, "--json", exit_code=1)
    assert [line["id"] for line in result.json_lines] == ["synthetic-1", "synthetic-2"]
    assert first_path.name in result.stderr


def test_named_track_supersedes_unknown_version(tmp_path):
    card, unknown_track = Card.open_or_create(tmp_path), create_synthetic_track(0, None)
    unknown_path = card.store_track(unknown_track)
    card.store_track(create_synthetic_track(0))
    assert not unknown_path.exists()
    card.store_track(unknown_track)  # the state after a power cut before the deletion
    assert list_individuals(tmp_path) == ["Taï"]
