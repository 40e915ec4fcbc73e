"""`apetrap detect` and `apetrap identify` on rendered photos."""

import shutil

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from apetrap.faces.face import LANDMARK_NAMES
from support import run_cli


def test_every_image_format_yields_same_face(photos, bundle, tmp_path):
    image, exif = Image.open(photos / "Fredy/1.jpg").crop((0, 0, 400, 340)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(tmp_path / "plain.JPG")
    image.rotate(90, expand=True).save(tmp_path / "exif.jpeg", exif=exif)
    image.convert("L").save(tmp_path / "grey.png")
    image.convert("RGBA").save(tmp_path / "Taï.PNG")
    cv2.imwrite(str(tmp_path / "16-bit.tif"), np.asarray(image)[..., ::-1].astype(np.uint16) * 257)
    pillow_heif.from_pillow(image).save(tmp_path / "phone.HEIC")
    (tmp_path / "._plain.jpg").write_bytes(b"AppleDouble metadata")
    lines = run_cli("detect", tmp_path, "--json").json_lines
    assert [len(line["faces"]) for line in lines] == [1] * 6
    for (face,) in (line["faces"] for line in lines):
        assert face["box"] == pytest.approx([125, 70, 150, 160], abs=25)
        landmarks = np.ravel([face["landmarks"][name] for name in LANDMARK_NAMES])
        assert landmarks == pytest.approx([181, 130, 219, 130, 200, 195], abs=12)
    lines = run_cli("identify", tmp_path, "--bundle", bundle, "--json").json_lines
    assert [line["candidates"][0]["individual"] for line in lines] == ["Fredy"] * 6


@pytest.mark.parametrize("face_size_px", [26, 60, 300, 1100])
def test_detect_finds_face_at_any_scale(photos, tmp_path, face_size_px):
    image, scale = cv2.imread(str(photos / "Sumatra/1.jpg")), face_size_px / 150
    image = image[65:235, 120:280] if face_size_px > 1000 else image
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    ((face,),) = [line["faces"] for line in run_cli("detect", tmp_path, "--json").json_lines]
    assert face["box"][2] == pytest.approx(face_size_px, rel=0.25)


def test_detect_reports_unreadable_images_and_continues(photos, tmp_path):
    valid_path = shutil.copy(photos / "Fredy/1.jpg", tmp_path / "z.jpg")
    (tmp_path / "truncated.jpg").write_bytes(valid_path.read_bytes()[:9000])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.heic").write_text("not an image")
    bmp_header = np.array([0, 0, 54, 40, 30_000, 30_000, 0x180001, 0, 0, 0, 0, 0, 0], "<u4")
    (tmp_path / "huge.bmp").write_bytes(b"BM" + bmp_header.tobytes())
    cv2.imwrite(str(tmp_path / "one-pixel.png"), np.zeros((1, 1), np.uint8))
    result = run_cli("detect", tmp_path, "--json", exit_code=1)
    assert [len(line["faces"]) for line in result.json_lines] == [0, 1]
    for expected in ("truncated.jpg", "empty.png", "text.heic", "huge.bmp: larger than the limit"):
        assert expected in result.stderr


def test_identify_assigns_each_name_once_per_image(photos, bundle, tmp_path):
    images = [cv2.imread(str(photos / name / "1.jpg")) for name in ("Fredy", "Victor", "Fredy")]
    cv2.imwrite(str(tmp_path / "three.jpg"), np.hstack(images))
    lines = run_cli("identify", tmp_path, "--bundle", bundle, "--json").json_lines
    names = [line["individual"] for line in lines]
    assert (len(names), names.count("Victor")) == (3, 1)
    assert names.count("Fredy") <= 1
