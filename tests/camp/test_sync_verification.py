"""Checksums: what `sync` imports, and what `clear` removes."""

import zipfile

import pytest

from apetrap.errors import InputError
from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track, verify_track
from camp_support import export_tracks, open_review_client, run_clear, run_sync
from support import run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card


def list_track_files(card):
    return sorted(Card(card).find_track_files())


def flip_bit(data, offset, bit=0):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


def test_verify_track_rejects_bit_flip_in_any_part(card):
    path = list_track_files(card)[0]
    verify_track(path, data := path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    assert len(parts) == 13
    for part in parts:
        start = part.header_offset + len(part.FileHeader())
        for offset in (part.header_offset, start - 1, start, start + part.file_size - 1):
            with pytest.raises(InputError, match="damaged"):
                verify_track(path, flip_bit(data, offset))


def test_verify_track_accepts_directory_bit_flip_only_if_readable(card):
    path = list_track_files(card)[0]
    data, expected, accepted_count = path.read_bytes(), read_track(path), 0
    for offset in range(data.index(b"PK\1\2"), len(data)):
        for bit in range(8):
            try:
                verified = verify_track(path, damaged := flip_bit(data, offset, bit))
            except InputError:
                continue
            accepted_count += 1
            track = read_track(path, damaged)
            assert track.record == verified.record == expected.record
            assert [damaged[crop] for crop in verified.crop_slices] == expected.crop_jpegs
    assert accepted_count  # unused fields, such as file attributes, have no checksum


def test_sync_reports_damaged_track_and_imports_the_rest(card, project, tmp_path):
    path = list_track_files(card)[0]
    path.write_bytes(flip_bit(data := path.read_bytes(), 9000))
    result = run_sync(project, tmp_path / "absent", card, card / "sources", exit_code=1)
    assert f"{path}: damaged" in result.stderr
    assert "absent: no such directory" in result.stderr
    assert len(export_tracks(project)) == 2
    run_clear(project, card, exit_code=1)
    assert list_track_files(card) == [path]
    path.write_bytes(data)
    run_sync(project, card)
    assert len(export_tracks(project)) == 3


def test_clear_prompts_and_removes_only_files_with_intact_copy(card, project):
    run_sync(project, card)
    create_synthetic_card(card, Boot("ridge", "aaaa0002", run=2), [Visit(50, "Victor")])
    (pack,) = project.glob("media/*.zip")
    pack.write_bytes(pack.read_bytes()[:-30_000])
    for answer, expected_file_count in (("n\n", 4), ("y\n", 2)):
        run_cli("clear", card, "--project", project, stdin=answer, exit_code=1)
        assert len(list_track_files(card)) == expected_file_count
    run_sync(project, card)  # also repairs the project's copy
    run_clear(project, card)
    assert not list_track_files(card)
    assert len(list(card.glob("uptime/*"))) == 2
    with open_review_client(project) as client:
        assert all(client.get_page(f"/tracks/{track_id}") for track_id in client.track_ids)


def test_clear_keeps_track_that_changed_since_sync(card, project):
    run_sync(project, card)
    create_synthetic_card(card, Boot("ridge", "aaaa0001"), [Visit(9000, "Victor", 0.4, 1)])
    run_clear(project, card, exit_code=1)
    assert [read_track(path).record.individual for path in list_track_files(card)] == ["Victor"]
