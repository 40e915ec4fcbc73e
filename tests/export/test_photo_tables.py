"""Tables of labelled photos."""

import openpyxl
import pytest

from apetrap_export.datasets.photos import list_photos
from support import run_cli

TABLE = """path,individual,encounter,mouth_x,mouth_y
A/1.jpg,Taï,e1,1.5,2
A/2.jpg,Taï,e2,,
B/1.jpg,,,,
"""


@pytest.fixture
def expected_photos(tmp_path):
    (tmp_path / "expected.csv").write_text(TABLE, encoding="utf-8")
    return list_photos(tmp_path / "expected.csv", pytest.fail)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace("1.5", "1,5"),
        TABLE.replace(",", "\t"),
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "Survey 2027,,,,\n\n" + TABLE + ",,,,\n\n",
        TABLE.replace("path,individual", "Path , INDIVIDUAL").replace("mouth_x", "Mouth X"),
        TABLE.replace("/", "\\").replace("Taï,e2,,", " TAÏ ,E2,NA,NA").replace(",,,,", ",NA,,,"),
    ],
)
def test_list_photos_reads_csv_dialects_identically(expected_photos, tmp_path, text):
    (tmp_path / "photos.csv").write_bytes(text.encode())
    photos = list_photos(tmp_path / "photos.csv", pytest.fail)
    assert photos == expected_photos
    assert [photo.individual for photo in photos] == ["Taï", "Taï", ""]
    assert photos[0].landmarks_px[2].tolist() == [1.5, 2]


def test_list_photos_reads_workbook_like_csv(expected_photos, tmp_path):
    workbook = openpyxl.Workbook()
    for line in TABLE.splitlines():
        workbook.active.append(line.split(","))
    workbook.save(tmp_path / "photos.xlsx")
    assert list_photos(tmp_path / "photos.xlsx", pytest.fail) == expected_photos


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [
        (b"file,name\na.jpg,A", "no header row"),
        (TABLE.encode("cp1252"), "not UTF-8"),
        (TABLE.replace("1.5", "left").encode(), "row 2: mouth_x"),
        (TABLE.replace("1.5", "1,5").encode(), "row 2 has more cells"),
    ],
)
def test_enrol_rejects_malformed_table(tmp_path, content, expected_cause):
    (tmp_path / "photos.csv").write_bytes(content)
    result = run_cli("enrol", tmp_path / "photos.csv", "--out", tmp_path / "a.bundle", exit_code=1)
    assert expected_cause in result.stderr
