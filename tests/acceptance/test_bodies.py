"""Apes without a usable face, on real clips and photos."""

import json
import shutil

from support import list_tracks, run_cli


def list_bodies(card, *arguments):
    run_cli("run", *arguments, "--keep-unknown", "--card", card)
    lines = run_cli("list", card, "--bodies", "--json").json_lines
    return [line for line in lines if line["subject"] != "face"]


def test_ape_without_face_is_stored_once_as_movement(data, tmp_path):
    (track,) = list_bodies(tmp_path, data / "clips/apes/stream3.mp4")
    assert (track["subject"], track["individual"], track["candidates"]) == ("movement", None, [])
    assert list_tracks(tmp_path) == []


def test_foliage_and_usable_face_give_no_body_track(data, tmp_path):
    names = "tiny/sunlit_trunk.AVI", "tiny/infrared_exposure_swing.AVI", "apes/forest.mp4"
    assert list_bodies(tmp_path, *(data / "clips" / name for name in names)) == []


def test_results_file_filters_photos_and_labels_apes(data, tmp_path):
    for trap, name in (("ridge", "savanna.jpg"), ("river", "rocks.jpg")):
        (tmp_path / "photos" / trap).mkdir(parents=True)
        shutil.copy(data / "scenes/apes" / name, tmp_path / "photos" / trap / "a.jpg")
    boxes = [0.24, 0.48, 0.11, 0.22], [0.55, 0.48, 0.12, 0.24]
    predictions = [
        {"filepath": "river/a.jpg", "detections": []},
        {
            "filepath": "ridge/a.jpg",
            "detections": [{"category": "1", "conf": 0.9, "bbox": box} for box in boxes],
            "prediction": "id;mammalia;primates;hominidae;pan;troglodytes;chimpanzee",
            "prediction_score": 0.95,
        },
    ]
    (results := tmp_path / "results.json").write_text(json.dumps({"predictions": predictions}))
    card, photos = tmp_path / "card", tmp_path / "photos"
    (track,) = list_bodies(card, photos, "--detections", results)
    assert track["subject"] == "ape"
    assert list_tracks(card) == []
    list_bodies(card, photos)  # Without the filter, the skipped photo is processed.
    assert len(list_tracks(card)) == 1
