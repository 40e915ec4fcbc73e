"""Photo formats, and faces across a burst."""

import cv2
import numpy as np
import PIL.Image
import pytest

from apetrap.errors import InputError, raise_error
from apetrap.sources.images import read_image
from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track
from apetrap_export.demo.render import paste_sprite, render_ape, render_foliage
from files_support import list_files, run_files, write_photo
from support import list_tracks, run_cli


@pytest.fixture(scope="module")
def scene():
    return render_foliage((640, 360), seed=0)


def render_photo(scene, **x_by_name):
    image = scene.copy()
    for name, x in x_by_name.items():
        paste_sprite(image, render_ape(f"{name}-clip", 110), (x, 150))
    return image


def test_burst_links_each_face_although_the_apes_move(scene, bundle, tmp_path):
    positions = [{}, {"Fredy": 120}, {"Fredy": 490, "Sumatra": 150}, {"Fredy": 480}]
    for index, (time_s, x_by_name) in enumerate(zip((0, 1, 4, 5), positions, strict=True)):
        write_photo(tmp_path / f"CAM/{index}.jpg", time_s, render_photo(scene, **x_by_name))
    run_cli("run", tmp_path / "CAM", "--bundle", bundle, "--card", (card := tmp_path / "card"))
    tracks = [(t["individual"], t["start_s"], t["end_s"], t["frames"]) for t in list_tracks(card)]
    assert tracks == [("Fredy", 1, 5, 3), ("Sumatra", 4, 4, 1)]
    files = [(len(file["track_ids"]), file["is_blank"]) for file in list_files(card)]
    assert files == [(0, True), (1, False), (2, False), (1, False)]


def test_burst_separates_apes_that_swap_positions(scene, tmp_path):
    for index, name in enumerate(("Fredy", "Sumatra")):
        write_photo(tmp_path / f"CAM/{index}.jpg", index, render_photo(scene, **{name: 300}))
    run_files(tmp_path / "CAM", card=tmp_path / "card")
    assert [track["frames"] for track in list_tracks(tmp_path / "card")] == [1, 1]


def test_large_rotated_photo_gives_full_size_crop_in_source_pixels(scene, tmp_path):
    image = cv2.resize(scene, (4000, 2250))
    paste_sprite(image, render_ape("Fredy-clip", 200), (3000, 900))
    run_files(
        write_photo(tmp_path / "a.jpg", 0, np.rot90(image), orientation=6), card=tmp_path / "c"
    )
    (record,) = Card(tmp_path / "c").read_track_records(raise_error)
    left, top, width, height = record.crops[0].box
    assert record.frame_size == (4000, 2250)
    assert (left + width / 2, top + height / 2) == pytest.approx((3000, 900), abs=25)
    (jpeg,) = read_track(*Card(tmp_path / "c").find_track_files()).crop_jpegs
    assert max(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape) == 160


@pytest.mark.parametrize("tail", [b"", bytes(5000), b"\xff\xd9trailer"])
def test_jpeg_with_all_its_pixels_is_read_whatever_its_tail(scene, tmp_path, tail):
    path = write_photo(tmp_path / "a.HEIC", image=scene)
    expected, data = cv2.imread(str(path)), path.read_bytes()
    path.write_bytes(data[:-2] + tail)
    assert np.array_equal(read_image(path), expected)
    path.write_bytes(data[:-500] + tail.strip(b"\xff\xd9trailer"))
    with pytest.raises(InputError, match="part of the image is missing"):
        read_image(path)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "I;16"])
def test_read_image_converts_each_pixel_format_like_opencv(scene, tmp_path, mode):
    image = PIL.Image.fromarray(scene[..., 0].astype(np.uint16) << 8 if mode == "I;16" else scene)
    image.convert(mode).save(path := tmp_path / "a.jpg", "PNG")
    assert np.array_equal(read_image(path), cv2.imread(str(path)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_rotates_like_opencv(scene, tmp_path, orientation):
    path = write_photo(tmp_path / "a.jpg", image=scene, orientation=orientation)
    assert np.array_equal(read_image(path), cv2.imread(str(path)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_run_processes_photos_with_corrupt_exif(tmp_path):
    data = write_photo(tmp_path / "a.jpg", serial="A", event_number=1, orientation=6).read_bytes()
    start, rng = data.index(b"Exif") + 6, np.random.default_rng(0)
    for index in range(60):
        corrupt = np.frombuffer(data, np.uint8).copy()
        corrupt[start + rng.integers(110, size=4)] = rng.integers(256, size=4)
        corrupt.tofile(tmp_path / f"{index}.jpg")
    assert "61 files: 61 processed" in run_files(tmp_path, card=tmp_path / "card")


def test_detect_names_the_files_that_it_skips(tmp_path):
    write_photo(tmp_path / "a.jpg")
    (tmp_path / "b.NEF").touch()
    assert "b.NEF: unsupported file type" in run_cli("detect", tmp_path).stderr
