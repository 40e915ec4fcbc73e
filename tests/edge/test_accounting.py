"""`run` gives every file an outcome, a trap and a time."""

import json
import os
import shutil
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from apetrap.pipeline.batch import inventory
from apetrap.sources import times
from files_support import START, list_files, read_sources, run_files, write_empty_clip, write_photo


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "card"


def get_traps(card):
    return sorted(source.trap for source in read_sources(card))


def test_every_file_has_one_outcome(card, monkeypatch):
    directory = Path("SD/DCIM/100EK113")
    write_empty_clip(directory / "a.avi").rename(directory / "260314AA.XYZ")
    shutil.copy(write_photo(directory / "b.jpg"), directory / "c.jpg")
    write_photo(directory / "d.THM")
    write_photo(directory / "e.NEF")
    write_photo(Path("SD/.Trashes/f.jpg"))
    (directory / "g.jpg").write_bytes(write_photo(directory / "g.jpg", 500).read_bytes()[:-300])
    (directory / "h.mp4").touch()
    Path("SD/notes.txt").write_text("battery changed\n" * 500)
    Path("SD/empty.log").touch()
    expected = {
        "260314AA.XYZ": ("processed", None),
        "b.jpg": ("processed", None),
        "c.jpg": ("done_before", f"a copy of {directory / 'b.jpg'}"),
        "d.THM": ("skipped", "the camera's preview of another file"),
        "e.NEF": ("skipped", "raw photo; convert it to JPEG"),
        "f.jpg": ("skipped", "hidden or system file"),
        "g.jpg": ("failed", "truncated or damaged; part of the image is missing"),
        "h.mp4": ("failed", "the file is empty"),
        "notes.txt": ("skipped", "not a photo or a video"),
        "empty.log": ("skipped", "not a photo or a video"),
    }
    stderr = run_files("SD", directory, card=card, exit_code=1)
    assert (
        "10 files: 2 processed (2 with no ape found), 1 done before, 5 skipped, 2 failed" in stderr
    )
    assert all(name in stderr for name in expected.keys() - {"b.jpg", "c.jpg"})
    files = list_files(card)
    assert {Path(f["path"]).name: (f["status"], f["reason"]) for f in files} == expected
    assert {file["trap"] for file in files} == {"SD"}

    hashed_paths, compute_content_id = [], inventory.compute_content_id
    monkeypatch.setattr(
        inventory, "compute_content_id", lambda p: hashed_paths.append(p) or compute_content_id(p)
    )
    assert "10 files: 3 done before, 5 skipped, 2 failed" in run_files("SD", card=card, exit_code=1)
    assert (list_files(card), hashed_paths) == (files, [])

    write_photo(directory / "g.jpg", 500)
    write_empty_clip(directory / "h.avi").replace(directory / "h.mp4")
    run_files("SD", card=card)
    statuses = Counter(file["status"] for file in list_files(card))
    assert statuses == {"processed": 4, "done_before": 1, "skipped": 5}


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["CAM7/DCIM/100EK113", "CAM7/DCIM/101EK113"], ["CAM7", "CAM7"]),
        (["CAM7/100RECNX", "CAM7/PRIVATE/AVCHD/BDMV/STREAM"], ["CAM7", "CAM7"]),
        (["101NORTH", "102SOUTH/dcim"], ["101NORTH", "102SOUTH"]),
    ],
)
def test_camera_directories_are_not_traps(card, directories, expected):
    for directory in directories:
        write_photo(Path(directory, "IMAG0001.JPG"), None)
    run_files(".", card=card)
    assert get_traps(card) == expected


def test_cards_at_one_path_with_equal_names_are_two_traps(card):
    for camera in ("first", "second", "first", "second"):
        os.utime(write_empty_clip(Path("SD/DCIM/100EK113/IMAG0001.AVI"), camera), (1e9, 1e9))
        run_files("SD", card=card)
    write_empty_clip(Path("SD/DCIM/100EK113/IMAG0002.AVI"))
    run_files("SD", card=card)
    assert get_traps(card) == ["SD", "SD (2)", "SD (2)"]


def test_serial_number_decides_between_cards_at_one_path(card):
    for index, (serial, name) in enumerate([("A", "1.jpg"), ("B", "2.jpg"), ("A", "1.jpg")]):
        shutil.rmtree("SD", ignore_errors=True)
        write_photo(Path("SD", name), 1000 * index, serial=serial)
        run_files("SD", card=card)
    assert get_traps(card) == ["SD", "SD", "SD (2)"]


def test_stray_copy_does_not_decide_a_directory_s_trap(card):
    run_files(write_photo(Path("CAM1/1.jpg")), card=card)
    for index in (1, 2):
        write_photo(Path(f"CAM2/{index}.jpg"), 1000 * index)
    shutil.copy("CAM1/1.jpg", "CAM2/stray.jpg")
    run_files("CAM2", card=card)
    assert get_traps(card) == ["CAM1", "CAM2", "CAM2"]


@pytest.mark.parametrize("zone", ["Africa/Kampala", "America/Los_Angeles"])
def test_file_date_is_independent_of_time_zone(card, monkeypatch, zone):
    os.utime(clip := write_empty_clip(Path("a.avi")), (1_800_000_000,) * 2)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        assert "the file's date is used" in run_files(clip, card=card)
    time.tzset()
    assert read_sources(card)[0].recorded.time == datetime(2027, 1, 15, 8, tzinfo=UTC)


def test_file_date_on_fat_is_the_camera_s_local_time(monkeypatch):
    os.utime(clip := write_empty_clip(Path("a.avi")), (1_800_000_000,) * 2)
    monkeypatch.setattr(times, "_list_fat_devices", lambda: {clip.stat().st_dev})
    assert times.read_file_date(clip) == datetime(2027, 1, 15, 8)


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        ([2026, 1980, 1980, 2026], [0, 1, 1, 0]),
        ([2026, 2020, 2021, 2020, 2026], [0, 1, 1, 2, 0]),
        ([2000, 2026, 2099, 2026], [1, 0, 2, 0]),
    ],
)
def test_reset_clock_is_marked_and_its_time_kept(card, years, expected):
    dates = [datetime(year, 1, day) for day, year in enumerate(years, 1)]
    for index, date in enumerate(dates):
        write_photo(Path(f"SD/DCIM/{100 + index // 2}MEDIA/IMAG000{index % 2 + 1}.JPG"), date)
    for _ in range(2):
        assert "clock was reset" in run_files("SD", card=card)
        recorded = [source.recorded for source in read_sources(card)]
        assert [item.time for item in recorded] == dates
        reset_ids = list(dict.fromkeys([None, *(item.reset_id for item in recorded)]))
        assert [reset_ids.index(item.reset_id) for item in recorded] == expected


def test_file_order_that_is_not_the_camera_s_marks_no_reset(card):
    for name, year in {
        "IMAG9999": 2024,
        "IMAG0001": 2025,
        "forest": 2023,
        "rocks": 2022,
        "20251231": 2025,
        "20260101": 2026,
    }.items():
        write_photo(Path(f"CAM/{name}.JPG"), datetime(year, 1, 1))
    assert "reset" not in run_files("CAM", card=card)


def test_photos_group_by_time_and_trigger(card):
    for index, (time_s, event_number) in enumerate([(0, 1), (0, 1), (30, 1), (31, 2)]):
        write_photo(Path(f"reconyx/{index}.jpg"), time_s, event_number=event_number)
    for index, time_s in enumerate([0, 2, 30, 500, None, None]):
        write_photo(Path(f"other/{index}.jpg"), time_s)
    run_files(".", card=card)
    sources = read_sources(card)
    offsets = [[file.offset_s for file in source.files] for source in sources]
    assert offsets == [[0, 2], [0], [0], [0], [0], [0, 0.1, 30], [0]]
    event_ids = [source.event_id for source in sources]
    assert list(map(event_ids.index, event_ids)) == [0, 0, 2, 3, 4, 5, 5]


def test_hybrid_camera_s_photo_and_undated_video_are_one_event(card):
    write_photo(Path("SD/IMAG0001.JPG"))
    write_empty_clip(Path("SD/IMAG0002.AVI"))
    write_photo(Path("SD/IMAG0003.JPG"), 600)
    os.utime(write_empty_clip(Path("SD/IMAG0004.AVI")), (time.time() + 3600,) * 2)
    run_files("SD", card=card)
    photo, video, later_photo, unrelated_video = read_sources(card)
    assert photo.event_id == video.event_id
    assert 0 < (video.recorded.time - START).total_seconds() <= 60
    assert len({photo.event_id, later_photo.event_id, unrelated_video.event_id}) == 3


def test_file_skipped_by_a_results_file_is_processed_without_it(card):
    path = write_photo(Path("CAM/1.jpg"))
    Path("md.json").write_text(json.dumps({"images": [{"file": str(path), "detections": []}]}))
    assert "1 skipped" in run_files("CAM", "--detections", "md.json", card=card)
    assert "1 processed" in run_files("CAM", card=card)
    assert "1 done before" in run_files("CAM", "--detections", "md.json", card=card)
    assert [file["status"] for file in list_files(card)] == ["processed"]


def test_real_reconyx_burst_is_one_blank_source(data, card):
    run_files(data / "reconyx_burst", card=card)
    (source,) = read_sources(card)
    assert source.recorded.time == datetime(2021, 4, 11, 20, 43, 9)
    assert source.camera == "RECONYX HYPERFIRE 2 COVERT #H2RXEM06043616"
    assert [file.offset_s for file in source.files] == [0, 1, 1.1, 2, 3]
