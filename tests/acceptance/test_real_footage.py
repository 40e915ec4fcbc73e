"""Behaviour and accuracy baselines on real clips and photos."""

import csv
import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap_export.evaluate.detection import compute_recall_and_precision, count_images_with_faces
from support import list_tracks, run_cli, write_video

# Slightly looser than the figures in docs/figures.md.
MIN_TRACK_RANK_1 = 0.75
MIN_IDENTIFICATION_RATE = 0.47
MAX_MISIDENTIFICATION_RATE = 0.03


@pytest.fixture(scope="module")
def ctai_rows(data):
    with (data / "ctai/faces.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def ctai_bundle(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("ctai") / "ctai.bundle"
    run_cli("enrol", data / "ctai/faces.csv", "--cropped", "--where", "split=train", "--out", path)
    return path


def extract_tracks(card, *sources):
    run_cli("run", *sources, "--keep-unknown", "--card", card)
    return list_tracks(card)


@pytest.mark.parametrize("name", ["rocks", "forest"])
def test_run_on_single_ape_clip_stores_one_track(data, tmp_path, name):
    (track,) = extract_tracks(tmp_path, data / f"clips/apes/{name}.mp4")
    assert track["start_s"] < 0.2
    assert track["end_s"] > 3.8
    assert [record.party_size for record in Card(tmp_path).read_track_records(print)] == [1]


def test_run_ends_track_when_face_leaves_and_body_remains(data, tmp_path):
    (track,) = extract_tracks(tmp_path, data / "clips/apes/forest.mp4")
    assert track["end_s"] == pytest.approx(5.2, abs=0.3)


def test_run_merges_tracks_across_occlusion(data, tmp_path):
    """The face is unoccluded at 3.3 s and at 7.2 s."""
    tracks = extract_tracks(tmp_path, data / "clips/apes/leaves.mp4")
    assert len(tracks) <= 3
    assert any(track["start_s"] < 3.3 and track["end_s"] > 7.2 for track in tracks)


def test_run_on_people_and_empty_scenes_stores_no_track(data, tmp_path):
    assert extract_tracks(tmp_path, data / "clips/no_apes", data / "pets09/s2l1.avi") == []


def test_video_reader_decodes_trail_camera_files_completely(data):
    for path in (data / "clips/tiny").iterdir():
        assert list(VideoReader(path))[-1].time_s > 15


def test_detector_on_ape_clips_meets_baseline(data):
    labels_path = Path(__file__).with_name("face_boxes.csv")  # model-labelled
    recall, precision = compute_recall_and_precision(labels_path, data / "clips/apes")
    assert recall >= 0.9
    assert precision >= 0.95


@pytest.mark.parametrize(
    "patterns",
    [
        ["pointing04/Person02/*.jpg"],
        ["scenes/empty/0[125].jpg", "scenes/other_animals_and_empty/?[13579].jpg"],
    ],
)
def test_detector_on_held_out_images_without_apes_has_few_false_positives(data, patterns):
    paths = [path for pattern in patterns for path in data.glob(pattern)]
    assert paths
    assert count_images_with_faces(paths) <= 0.02 * len(paths)


def test_run_names_no_ape_absent_from_bundle(data, ctai_bundle, tmp_path):
    run_cli("run", data / "clips/apes", "--bundle", ctai_bundle, "--card", tmp_path)
    assert {track["status"] for track in list_tracks(tmp_path)} == {"tentative"}


def test_identify_on_ctai_test_tracks_meets_baseline(data, ctai_rows, ctai_bundle, tmp_path):
    test_rows = [row for row in ctai_rows if row["split"] == "test"]
    test_rows.sort(key=lambda row: (row["encounter"], int(row["frame"])))
    expected_names = {}
    for encounter, group in groupby(test_rows, lambda row: row["encounter"]):
        rows = list(group)
        for start in range(0, len(rows) - 2, 10):
            (directory := tmp_path / f"{encounter}-{start}").mkdir()
            expected_names[str(directory)] = rows[0]["individual"]
            for row in rows[start : start + 10]:
                shutil.copy(data / "ctai" / row["path"], directory)
    options = ("--bundle", ctai_bundle, "--cropped", "--track-by-folder", "--json")
    lines = run_cli("identify", tmp_path, *options).json_lines
    assert len(lines) == len(expected_names)
    is_correct = np.array(
        [line["candidates"][0]["individual"] == expected_names[line["path"]] for line in lines]
    )
    is_named = np.array([line["individual"] is not None for line in lines])
    assert is_correct.mean() >= MIN_TRACK_RANK_1
    assert (is_correct & is_named).mean() >= MIN_IDENTIFICATION_RATE
    assert (~is_correct & is_named).mean() <= MAX_MISIDENTIFICATION_RATE


def test_run_names_only_the_ape_enrolled_from_video(data, ctai_rows, tmp_path):
    table, bundle, card = (tmp_path / name for name in ("photos.csv", "site.bundle", "card"))
    images = [frame.image for frame in VideoReader(data / "clips/apes/rocks.mp4")]
    write_video(tmp_path / "gallery.mp4", images[:45], rate=30)
    query_clip = write_video(tmp_path / "query.mp4", images[45:], rate=30)
    rows_by_encounter = {row["encounter"]: row for row in ctai_rows if row["split"] == "train"}
    lines = [f"{data}/ctai/{row['path']},{row['individual']}" for row in rows_by_encounter.values()]
    table.write_text("\n".join(["path,individual", "gallery.mp4,Rocky", *lines]))
    run_cli("enrol", table, "--cropped", "--out", bundle)
    unknown_clips = (data / f"clips/apes/{name}.mp4" for name in ("forest", "leaves"))
    run_cli("run", query_clip, *unknown_clips, "--bundle", bundle, "--card", card)
    (track,) = [track for track in list_tracks(card) if track["individual"]]
    assert (track["individual"], track["source"]) == ("Rocky", str(query_clip))


def test_evaluate_identity_reports_both_recognisers(data, tmp_path):
    neural, classic = run_cli(
        *("evaluate", "identity", data / "ctai/faces.csv", "--cropped", "--split", "split"),
        *("--where", "individual=Alina,Besar,Endora,Garuda,Gogol", "--strangers", "Gogol"),
        *("--report", tmp_path / "report.html", "--json"),
    ).json_lines
    assert (neural["recogniser"], classic["recogniser"]) == ("neural", "classic")
    assert neural["individuals"] == 4
    assert list(classic["ranks"]) == ["first frame", "best frame", "uniform", "weighted"]
    assert neural["image_rank_1"][0] > classic["image_rank_1"][0] > 0.25
    assert not neural["open_set"]["strangers_simulated"]
    assert set(neural["quality"]) == {"default", "paper's"}
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 3
