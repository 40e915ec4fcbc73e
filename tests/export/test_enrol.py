"""`apetrap enrol` on rendered photos."""

import shutil
import unicodedata
from pathlib import Path

import cv2
import msgspec
import numpy as np
import onnx
import pytest

from apetrap.identity.bundle import read_bundle, read_gallery
from apetrap.identity.embedder import DEFAULT_EMBEDDER_PATH, METADATA_KEY, Embedder
from apetrap_export.datasets import faces
from apetrap_export.demo.render import ENROLLED_NAMES, FACES_DIRECTORY, UNKNOWN_NAME, render_foliage
from support import run_cli


def enrol_crops(directory, crop_names_by_individual, *options):
    """Enrol the demo's face crops into `directory / "site.bundle"`; return the JSON report."""
    rows = [
        f"{FACES_DIRECTORY / crop_name}.jpg,{individual},F"
        for individual, crop_names in crop_names_by_individual.items()
        for crop_name in crop_names.split()
    ]
    (directory / "faces.csv").write_text("\n".join(["path,individual,sex", *rows]))
    arguments = (directory / "faces.csv", "--cropped", "--out", directory / "site.bundle")
    return run_cli("enrol", *arguments, "--json", *options).json_lines[0]


def get_skip_reasons(report):
    return {Path(entry["path"]).name: entry["reason"] for entry in report["skipped"]}


def test_enrol_reports_reason_for_each_skipped_file(photos, fredy_clip, tmp_path):
    directory, bundle_path = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "site.bundle"
    (directory / "Victor").rename(directory / unicodedata.normalize("NFD", "Taï"))
    shutil.rmtree(directory / "Fredy")
    (directory / "Fredy").mkdir()
    shutil.copy(fredy_clip, directory / "Fredy/walk.MP4")
    images = [cv2.imread(str(photos / name / "1.jpg")) for name in ("Sumatra", "Fredy")]
    cv2.imwrite(str(directory / "Sumatra/two.jpg"), np.hstack(images))
    cv2.imwrite(str(directory / "Sumatra/empty.jpg"), render_foliage((300, 300), 1))
    shutil.copy(photos / "Fredy/1.jpg", directory / "unlabelled.jpg")
    (report,) = run_cli("enrol", directory, "--out", bundle_path, "--json").json_lines
    assert report["individuals"] == ["Fredy", "Sumatra", "Taï"]
    expected = {"two.jpg": "several faces", "empty.jpg": "no face", "unlabelled.jpg": "no name"}
    assert get_skip_reasons(report) == expected
    assert report["needs_photos"]["Fredy"] == "one encounter"
    assert list(report["expected"])[:4] == ["tracks", "rank_1", "named_rightly", "strangers_named"]
    assert cv2.imread(report["contact_sheet"]).shape[0] == 4 * 112
    result = run_cli("identify", photos / "Fredy/2.jpg", "--bundle", bundle_path, "--json")
    assert [line["individual"] for line in result.json_lines] == ["Fredy"]


@pytest.mark.parametrize(
    ("reader_name", "file_name"), [("read_image", "0.jpg"), ("VideoReader", "0.mp4")]
)
def test_enrol_continues_after_unexpected_exception_on_one_file(
    photos, tmp_path, monkeypatch, reader_name, file_name
):
    directory, bundle_path = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "site.bundle"
    failing_path = shutil.copy(photos / "Fredy/1.jpg", directory / "Fredy" / file_name)
    original_reader = getattr(faces, reader_name)

    def read_or_raise(path, **options):
        if path == failing_path:
            raise RuntimeError("injected fault")
        return original_reader(path, **options)

    monkeypatch.setattr(faces, reader_name, read_or_raise)
    result = run_cli("enrol", directory, "--out", bundle_path, "--json", exit_code=1)
    assert f"{failing_path}: unexpected RuntimeError: injected fault" in result.stderr
    assert get_skip_reasons(result.json_lines[0]) == {file_name: "unreadable"}
    gallery = read_gallery(bundle_path)
    face_counts = {individual.name: len(crops) for individual, crops in gallery.items()}
    assert face_counts == dict.fromkeys(ENROLLED_NAMES, 2)


def test_blurred_face_is_neither_enrolled_nor_named(bundle, tmp_path):
    (tmp_path / "Fredy").mkdir()
    face = cv2.imread(str(FACES_DIRECTORY / "Fredy-clip.jpg"))
    cv2.imwrite(str(tmp_path / "Fredy/blur.png"), cv2.GaussianBlur(face, (0, 0), 8))
    result = run_cli("enrol", tmp_path, "--cropped", "--out", tmp_path / "a.bundle", exit_code=1)
    assert "too blurred" in result.stderr
    assert not (tmp_path / "a.bundle").exists()
    for options in ((), ("--track-by-folder",)):
        result = run_cli("identify", tmp_path, "--cropped", "--bundle", bundle, "--json", *options)
        (line,) = result.json_lines
        assert (line["individual"], len(line["candidates"])) == (None, 3)


@pytest.mark.parametrize(
    ("recogniser_kind", "names"),
    [
        ("neural", ["Fredy"]),
        ("neural", ["Fredy", "Victor"]),
        ("classic", ["Fredy", "Victor"]),
        ("classic", ENROLLED_NAMES),
    ],
)
def test_gallery_of_one_photo_each_ranks_correctly(tmp_path, recogniser_kind, names):
    crop_names = {name: f"{name}-photo-1" for name in names}
    enrol_crops(tmp_path, crop_names, "--recogniser", recogniser_kind)
    path = tmp_path / "site.bundle"
    queries = [FACES_DIRECTORY / f"{name}-clip.jpg" for name in (*names, UNKNOWN_NAME)]
    result = run_cli("identify", *queries, "--cropped", "--bundle", path, "--json")
    *known, unknown = result.json_lines
    assert [line["candidates"][0]["individual"] for line in known] == list(names)
    assert unknown["individual"] is None
    assert {individual.sex for individual in read_bundle(path).individuals} == {"female"}
    shapes = [face.decode_crop().pixels.shape for (face,) in read_gallery(path).values()]
    assert shapes == [(160, 160, 3)] * len(names)


def test_enrol_reports_mislabelled_face(tmp_path):
    crops = {"A": "Fredy-photo-1 Fredy-photo-2 Victor-clip", "B": "Victor-photo-1 Victor-photo-2"}
    expected = {"path": str(FACES_DIRECTORY / "Victor-clip.jpg"), "looks_like": "B"}
    assert enrol_crops(tmp_path, crops)["suspects"] == [expected]


def test_enrol_reports_two_names_for_one_individual(tmp_path):
    report = enrol_crops(tmp_path, {"A": "Fredy-photo-1", "B": "Fredy-clip", "C": "Victor-clip"})
    assert report["duplicates"] == [["A", "B"]]


def test_calibration_compensates_for_impostor_score_shift(photos, bundle, tmp_path):
    model, shifted_bundle = onnx.load(DEFAULT_EMBEDDER_PATH), tmp_path / "shifted.bundle"
    metadata = msgspec.structs.replace(Embedder().metadata, impostor_score_shift=0.2)
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(metadata).decode()})
    onnx.save(model, tmp_path / "shifted.onnx")
    run_cli("enrol", photos, "--embedder", tmp_path / "shifted.onnx", "--out", shifted_bundle)
    expected = read_bundle(bundle).recogniser.calibration.compute_confidence(np.array([0.1]))
    calibration = read_bundle(shifted_bundle).recogniser.calibration
    assert calibration.compute_confidence(np.array([0.3])) == pytest.approx(expected)
