"""A repeated run changes only what it was asked to change."""

import os
import shutil
from itertools import islice
from pathlib import Path

import msgspec
import pytest

from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from files_support import list_files, read_sources, run_files, write_empty_clip, write_photo
from support import list_tracks, run_cli, write_video


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "card"


@pytest.fixture
def clip():
    os.utime(path := write_empty_clip(Path("rigde/a.avi")), (1.7e9, 1.7e9))
    return path


def test_other_settings_keep_the_trap(card, clip):
    run_files(clip, "--trap", "ridge", card=card)
    Path("settings.toml").write_text("motion.sensitivity = 30")
    assert "1 processed" in run_files(clip, "--config", "settings.toml", card=card)
    assert [source.trap for source in read_sources(card)] == ["ridge"]


def test_annotating_a_copy_keeps_path_trap_and_time(card, clip):
    run_files(clip, card=card)
    expected = read_sources(card)
    shutil.copytree("rigde", "copy", copy_function=shutil.copyfile)
    (card / "annotated").mkdir()
    (card / "annotated/.0123abcd.partial.mp4").touch()
    run_files("copy", "--annotate", card=card)
    assert read_sources(card) == expected
    assert [path.name[:2] for path in card.glob("annotated/*.mp4")] == ["a-"]


def test_only_trap_option_renames_a_trap(card, clip):
    run_files("rigde", card=card)
    (expected,) = read_sources(card)
    Path("rigde").rename("ridge")
    assert "kept the trap 'rigde'" in run_files("ridge", card=card)
    assert read_sources(card) == [expected]
    assert "1 done before" in run_files("ridge", "--trap", "Ridge", card=card)
    assert read_sources(card) == [msgspec.structs.replace(expected, trap="Ridge")]
    assert {file["trap"] for file in list_files(card)} == {"Ridge"}


@pytest.mark.parametrize(("intact_path", "is_padded"), [("CAM/a.avi", False), ("copy/b.avi", True)])
def test_intact_clip_completes_its_truncated_copy(card, fredy_clip, intact_path, is_padded):
    images = [frame.image for frame in islice(VideoReader(fredy_clip), 24)]
    data = write_video(Path("a.avi"), images, codec="mjpeg").read_bytes()
    for directory in ("CAM", "copy"):
        Path(directory).mkdir()
    Path("CAM/a.avi").write_bytes(data[: len(data) * 3 // 4].ljust(len(data) * is_padded, b"\0"))
    os.utime("CAM/a.avi", (1.7e9, 1.7e9))
    run_files("CAM", "--trap", "ridge", card=card, exit_code=1)
    (first_track,), (first_source,) = list_tracks(card), read_sources(card)

    Path(intact_path).write_bytes(data)
    for _ in range(2):
        run_files("CAM", intact_path, card=card)
        (track,), (source,) = list_tracks(card), read_sources(card)
        assert (track["id"], source.trap) == (first_track["id"], "ridge")
        assert (source.recorded, source.failure) == (first_source.recorded, None)
        assert track["end_s"] > first_track["end_s"]
        assert [f["path"] for f in list_files(card) if f["status"] != "done_before"] == [
            intact_path
        ]

    Path("short.avi").write_bytes(data[: len(data) // 2])
    assert f"a truncated copy of {intact_path}" in run_files("short.avi", card=card, exit_code=1)
    assert list_tracks(card) == [track]


def test_stored_face_is_not_also_counted_as_dropped(card, bundle, photos):
    write_photo(Path("CAM/1.jpg"), image=read_image(photos / "Fredy/1.jpg"))
    run_files("CAM", card=card)
    Path("settings.toml").write_text("identity.min_confidence = 1.0\ncard.keep_tentative = false")
    result = run_cli("run", "CAM", "--bundle", bundle, "--card", card, "--config", "settings.toml")
    assert "Already on the card: 1 track" in result.stderr
    (source,) = read_sources(card)
    assert (len(source.track_ids), source.drops, source.files[0].is_blank) == (1, [], False)


def test_version_1_source_keeps_its_trap_and_time(card, clip):
    run_files(clip, card=card)
    (source_id,), (source,) = Card(card).list_source_ids(), read_sources(card)
    old = msgspec.structs.replace(source, recipe="0.3.0", trap=None, files=(), event_id=None)
    Card(card).write_source_record(source_id, old)
    assert [(file["status"], file["is_blank"]) for file in list_files(card)] == [
        ("processed", True)
    ]
    run_files(shutil.copyfile(clip, "copy.avi"), card=card)
    (new,) = read_sources(card)
    assert (new.source, new.trap, new.recorded) == (old.source, None, old.recorded)


def test_deleting_photos_of_a_burst_changes_nothing(card):
    paths = [write_photo(Path(f"CAM/{index}.jpg"), index) for index in range(3)]
    run_files("CAM", card=card)
    expected = read_sources(card)
    paths[0].unlink()
    assert "2 done before" in run_files("CAM", card=card)
    assert read_sources(card) == expected
